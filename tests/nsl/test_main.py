import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from graphbuild import nsl
from graphbuild.nsl.__main__ import main
from graphbuild.sources.formats.example_writer import write_examples
from tests.export import records

SEEDS = {name: records.features(name) for name in "abc"}
LINES = [("a", "b", 0.5), ("a", "c", 0.75)]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records.write(tmp_path / "seeds", SEEDS.values())
    Path("graph").write_text("".join(f"{a}\t{b}\t{w}\n" for a, b, w in LINES))
    Path("flags").write_text("# Packing\n--max_nbrs=1\n\n--add_undirected_edges\n")


@pytest.mark.parametrize(
    ("flags", "limit", "both_ways"),
    [
        ("", None, False),
        ("--max_nbrs 1 --add_undirected_edges", 1, True),
        ("-max_nbrs=1 --add_undirected_edges=False --alsologtostderr -v 1", 1, False),
        ("--flagfile=flags --noadd_undirected_edges", 1, False),
        ("--flagfile flags --", 1, True),
    ],
)
def test_pack_nbrs_takes_flags_as_absl_spells_them(here, flags, limit, both_ways):
    assert main(["pack_nbrs", *flags.split(), "seeds", "", "graph", "out"]) == 0
    assert records.read(Path("out")) == records.packed(SEEDS, {}, LINES, limit, both_ways)


def test_build_graph_takes_flags_among_its_paths(here):
    vectors = np.random.default_rng(0).normal(size=(60, 3))
    write_examples("a", range(30), vectors[:30], "key", "v")
    write_examples("b", range(30, 60), vectors[30:], "key", "v")
    line = (
        "build_graph --id_feature_name=key a --embedding_feature_name v b --random_seed=4 "
        "--similarity_threshold -0.25 --lsh_splits=3 out --lsh_rounds=3"
    )
    assert main(line.split()) == 0
    nsl.build_graph(["a", "b"], "wanted", -0.25, "key", "v", 3, 3, 4)
    assert nsl.read_tsv_graph("out") == nsl.read_tsv_graph("wanted") != {}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "usage:"),
        ("build_graph seeds", "and then the output"),
        ("build_graph --lsh_splits=-1 seeds out", "lsh_splits"),
        ("pack_nbrs seeds graph out", "give 4 paths, not 3"),
        ("pack_nbrs absent seeds graph out", "absent: no such file"),
        ("pack_nbrs --flagfile=absent", "absent"),
        ("pack_nbrs --flagfile=seeds", "seeds"),
    ],
)
def test_bad_usage_exits_with_2_and_one_message(here, capsys, line, message):
    try:
        status = main(line.split())
    except SystemExit as stop:
        status = stop.code
    assert status == 2 and message in capsys.readouterr().err


def test_the_module_runs_as_a_program():
    command = [sys.executable, "-m", "graphbuild.nsl", "build_graph", "--help"]
    assert "--lsh_rounds" in subprocess.check_output(command, text=True)
