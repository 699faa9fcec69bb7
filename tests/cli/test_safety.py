"""With its default settings, no command loses stored data, leaks it, or mixes rows up."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuild
from graphbuild import InputError, nsl

RNG = np.random.default_rng(0)
# Rows 2i and 2i + 1 are near-duplicates, and no others are.
TWINS = RNG.standard_normal((20, 32)).repeat(2, 0) + 0.02 * RNG.standard_normal((40, 32))
IDS = [f"doc{at:02}" for at in range(40)]


def save(path, rows=slice(None), **columns):
    table = pa.table({"id": IDS, "embedding": list(TWINS)} | columns)
    table = table.drop_columns([name for name in table.column_names if table[name].null_count])
    pq.write_table(table.take(np.arange(40)[rows]), path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(cli, line, cause):
    before, ran = contents(), cli(line)
    assert ran.status == 2 and cause in ran.err, ran
    assert contents() == before
    return True


NO_IDS = {"id": [None] * 40}


@pytest.mark.parametrize("columns", [{}, NO_IDS], ids=["IDs", "row numbers"])
@pytest.mark.parametrize(
    "rule", ["--threshold 0.9", "--threshold 0.5", "--k 2", "--threshold 0.9 --center"]
)
def test_an_update_in_place_keeps_most_rows_or_is_refused(cli, rule, columns):
    save("old", slice(20), **columns)
    save("batch", slice(20, 40), **columns)
    center = "--center" * ("--center" in rule)
    assert cli(f"build old -o g --threshold 0.9 {center}").status == 0
    assert refused(cli, f"build batch --from ./g/ -o g --overwrite {rule}", "leave --from out")
    assert cli(f"build batch --from g -o elsewhere {rule}").status == 0
    ran = cli(f"build old batch --from g -o g --overwrite {rule}")
    assert ran.status == 2 * bool(center and columns)  # Then nothing says which rows are the old.


def test_an_update_in_place_keeps_most_of_each_set_whatever_the_type_of_its_ids(cli):
    for name, rows in {"monday": slice(4), "tuesday": slice(4, 8), "corpus": slice(8, 40)}.items():
        save(name, rows, id=list(range(40)))
    save("named", slice(1))
    line = "--against corpus -o g --threshold 0.9 --overwrite"
    assert cli(f"build monday {line}").status == 0
    assert refused(cli, f"build tuesday {line} --from g", "4 of 4 rows")
    assert cli(f"build monday named {line} --from g --json").json["update"]["kept"] == 36


@pytest.mark.parametrize(
    "line",
    [
        "dedup x.npy --ids meta --threshold 0.9 -o meta",
        "dedup x.npy --ids meta --threshold 0.9 -o link",
        "build x.npy --ids ids.tsv --threshold 0.9 -o ids.tsv",
        "build x.npy --against x.tsv --threshold 0.9 -o x.tsv",
        "build x.npy --ids g/nodes.parquet --threshold 0.9 -o g",
        "export g --format pyg --inputs x.npy --ids meta.pt -o meta.pt",
        "report g --inputs meta --ids ids.tsv --show id -o ids.tsv",
        "groups g -o g/fingerprints.bin",
        "demo -o .",
    ],
)
def test_no_output_replaces_an_input(cli, line):
    np.save("x.npy", TWINS)
    save("meta"), save("meta.pt"), os.symlink("meta", "link")
    Path("ids.tsv").write_text("\n".join(IDS))
    Path("x.tsv").write_text("".join(f"{at}\t{row}\n" for at, row in enumerate(TWINS.tolist())))
    Path("shards").mkdir(), Path("shards/part-00000.tfrecord").write_text("mine")
    assert cli("build x.npy --ids meta -o g --threshold 0.9").status == 0
    assert refused(cli, f"{line} --overwrite", "Choose another")


@pytest.mark.parametrize(
    "text", ["id,v\na,0.5 1.5\nb,1.5 2.5\n", "a\t0.5\t1.5\nb\t1.5\t2.5\n", '{"v": [1, 2]}\n' * 2]
)
def test_nsls_call_replaces_a_graph_but_no_embeddings(cli, text):
    save("a")
    Path("b").write_text(text)
    for inputs in (["a"], ["a", "b"]):
        with pytest.raises(InputError, match="left alone"):
            nsl.build_graph(inputs, "b")
        nsl.build_graph(["a"], "graph")
    assert Path("b").read_text() == text


@pytest.mark.parametrize(
    "line", ["build x --threshold 0.9", "dedup g", "groups g", "report g", "export g --format csr"]
)
def test_permissions_survive_a_replacement(cli, line):
    save("x")
    assert cli("build x -o g --threshold 0.9").status == cli(f"{line} -o out").status == 0
    modes = {
        path: 0o710 if path.is_dir() else 0o640 for path in (Path("out"), *Path("out").rglob("*"))
    }
    for path, mode in modes.items():
        path.chmod(mode)
    assert cli(f"{line} -o out --overwrite").status == 0
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes


WATCHED = """import os, sys, graphbuild.cli
os.umask(0o022)
def hook(event, args):
    if event == "open" and str(args[0]).endswith("nodes.parquet"):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
graphbuild.cli.main(sys.argv[1:])"""


@pytest.mark.parametrize("line", ["plan x", "dedup x -o out"])
def test_scratch_is_private_and_the_next_command_removes_a_killed_ones(cli, line):
    save("x")
    words = f"{line} --threshold 0.9 --scratch tmp".split()
    assert subprocess.run([sys.executable, "-c", WATCHED, *words]).returncode == -signal.SIGKILL
    (left,) = Path("tmp").iterdir()
    for folder in (left, *Path().glob("*/_work")):
        assert any(folder.iterdir()) and folder.stat().st_mode & 0o777 == 0o700
    living = graphbuild.build("x", threshold=0.9, scratch="tmp")
    assert cli("plan x --scratch tmp").status == 0
    assert not left.exists() and len(living.to_arrow()) == 20


URL = "memory://ann:hunter2@bucket/x.parquet?token=sesame"


@pytest.mark.parametrize(
    "line",
    [
        *("{}", "info g {}", "info {}", "build {} -o g --k 1", "build x -o g --threshold {}"),
        *(f"build x -o g --k 1 --{name} {{}}" for name in ("device", "scratch", "memory", "ids")),
        "build x -o g --k 1 --id-feature={}",
    ],
)
def test_no_message_shows_a_urls_secret(cli, line):
    save("x")
    ran = cli(line.format(URL))
    assert ran.status == 2 and "bucket" in ran.err
    assert "hunter2" not in ran.err and "sesame" not in ran.err


def test_a_url_that_path_has_mangled_keeps_its_secret_too():
    with pytest.raises(InputError, match=r"^memory:/bucket/x.parquet: no file"):
        graphbuild.build(Path(URL), k=1)


def test_dedup_refuses_an_input_on_both_sides(cli):
    Path("data").mkdir()
    save("data/test", slice(4)), save("data/train", slice(4, 40))
    assert refused(cli, "dedup data/test --against data --threshold 0.9 -o out", "test is on both")
    with pytest.raises(InputError, match="on both sides"):
        graphbuild.dedup(TWINS, against=TWINS, threshold=0.9)


def test_dedup_tells_of_zero_vectors_and_does_not_count_copies_among_them(cli, caplog):
    np.save("x.npy", np.vstack([np.ones((50, 32)), TWINS, np.zeros((3, 32))]))
    finding = "3 of the vectors are zero, the first being node 90"
    assert finding in cli("dedup x.npy --threshold 0.9 -o out").out
    graphbuild.dedup("x.npy", threshold=0.9, progress=False)
    assert finding in caplog.text


def test_scores_to_prefer_by_follow_their_index_and_are_no_dimension():
    pandas = pytest.importorskip("pandas")
    names = [chr(0x3B1 + at) * 2 for at in range(32)]
    frame = pandas.DataFrame(TWINS, columns=names).assign(id=IDS, quality=500.0 + np.arange(40))
    best_first = frame["quality"].sort_values(ascending=False)
    for data, prefer in [
        (frame, "quality"),
        (frame, best_first),
        ((IDS, TWINS), best_first.set_axis(IDS[::-1])),
    ]:
        result = graphbuild.dedup(data, threshold=0.9, prefer=prefer)
        assert result.filter(result["keep"])["id"].to_pylist() == IDS[1::2]
    for data, prefer in [(frame, best_first[1:]), (TWINS, best_first)]:
        with pytest.raises(InputError, match="index of prefer"):
            graphbuild.dedup(data, threshold=0.9, prefer=prefer)


@pytest.mark.parametrize("columns", [NO_IDS, {"id": list(range(40))}], ids=["no IDs", "numbers"])
@pytest.mark.parametrize("how", ["", "--center", "--against other"])
def test_pairs_never_shows_the_text_of_another_row(cli, how, columns):
    columns = columns | {"text": [str(at // 2) for at in range(40)]}
    save("x", **columns), save("shuffled", RNG.permutation(40), **columns)
    save("other", text=columns["text"])
    assert cli(f"build x -o g --threshold 0.9 {how}").status == 0
    line = f"pairs g --show text --json {how.removeprefix('--center')} --inputs"
    assert all(pair["src_text"] == pair["dst_text"] for pair in cli(f"{line} x").json["pairs"])
    assert refused(cli, f"{line} shuffled", "Give the inputs of the build")
