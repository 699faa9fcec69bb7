"""What graphbuild has written among its inputs is not read as one of them."""

import glob
import os
from pathlib import Path

import pytest

from graphbuild.sources.formats.example_writer import write_examples
from tests.execute.builds import clustered


@pytest.fixture(autouse=True)
def data(cli):
    os.mkdir("data")
    write_examples("data/rows.tfrecord", [f"n{row}" for row in range(200)], clustered(200))
    cli("build data --threshold 0.9 -o graph")


@pytest.mark.parametrize("inputs", ["data", "data/*", "data/**/*", "as the shell expands it"])
@pytest.mark.parametrize(
    "line",
    [
        "build {} --threshold 0.9 -o data/graph --scratch data/tmp",
        "build {} --threshold 0.9 -o data/graph.tsv",
        "export graph --format pyg --inputs {} -o data/pyg",
        "export graph --format pyg --inputs {} -o data/graph.pt",
        "pack-nbrs {} --graph graph -o data/packed",
        "pack-nbrs {} --graph graph --shards 2 -o data/packed",
    ],
)
def test_a_command_gives_the_same_with_its_output_among_its_inputs(cli, line, inputs):
    def run():
        words = " ".join(glob.glob("data/*")) if " " in inputs else inputs
        result = cli(f"{line.format(words)} --overwrite --json").json
        return {key: result.get(key) for key in ("nodes", "edges", "examples", "neighbors")}

    assert run() == run()


def test_any_graph_among_the_inputs_is_left_out_but_not_what_lies_beside_its_files(cli):
    cli("build data --threshold 0.9 -o data/first")
    write_examples("data/first/more.tfrecord", ["extra"], clustered(1))
    ran = cli("plan data --threshold 0.9 --json")
    assert ran.json["nodes"] == 201 and "Leaving out data/first/" in ran.err


def test_an_input_that_is_named_as_the_output_by_mistake_is_not_dropped(cli):
    write_examples("data/more.tfrecord", ["extra"], clustered(1))
    before = Path("data/more.tfrecord").read_bytes()
    ran = cli("pack-nbrs data --graph graph -o data/more.tfrecord --overwrite")
    assert ran.status == 2 and Path("data/more.tfrecord").read_bytes() == before


def test_a_table_of_vectors_that_is_named_as_the_tsv_output_is_not_replaced(cli):
    Path("data/vectors.tsv").write_text(before := "a\t0.5\t1\t2\nb\t1\t2\t3\n")
    ran = cli("build data --threshold 0.9 -o data/vectors.tsv --overwrite")
    assert "is or holds an input" in ran.err
    assert Path("data/vectors.tsv").read_text() == before
