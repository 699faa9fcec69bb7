"""The commands that make, change and take an index."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild import open_graph
from tests import inputs, oracle

ROWS = inputs.clusters(np.random.default_rng(0), 300, 16).astype(np.float32)


def write(name, start, stop):
    ids = [f"r{n}" for n in range(start, stop)]
    pq.write_table(pa.table({"key": ids, "embedding": list(ROWS[start:stop])}), name)


@pytest.fixture
def corpus(cli):
    write("first.parquet", 0, 200)
    write("later.parquet", 195, 220)
    assert cli("index first.parquet -o corpus --id-feature key --json").json["rows"] == 200


def test_an_index_is_added_to_and_removed_from(cli, corpus):
    assert "Added 25 rows, of which 5 replace others" in cli("add corpus later.parquet").out
    Path("gone.txt").write_text("r1\nr219\nnobody\n")
    assert "Removed 2 rows. Unknown IDs: 1." in cli("remove corpus --ids gone.txt").out
    found = cli("remove corpus --ids later.parquet --json").json
    assert (found["removed"], found["unknown"], found["rows"]) == (24, 1, 194)
    assert "still hold 6 removed rows" in cli("info corpus").out
    assert cli("merge corpus").status == 0 and cli("info corpus --json").json["removed"] == 0
    assert cli("verify corpus --json").json == {"ok": True, "rows": 194}


def test_every_command_that_takes_inputs_takes_an_index(cli, corpus):
    np.save("queries.npy", ROWS[200:])
    for line in (
        "build corpus --threshold 0.9 -o graph",
        "build corpus --threshold 0.9 -o graph --from graph --overwrite",
        "build queries.npy --against corpus --threshold 0.9 -o two",
        "build queries.npy --against corpus --k 2 -o two.tsv",
        "plan corpus",
        "plan queries.npy --against corpus --k 3",
        "plan corpus --from graph --threshold 0.9",
        "verify graph --inputs corpus",
        "verify two --inputs queries.npy --against corpus",
        "report two -o two.html",
        "export graph --format pyg --inputs corpus -o pyg",
        "dedup corpus --threshold 0.9 -o all.parquet",
        "dedup graph --threshold 0.95 --inputs corpus -o strict.parquet",
        "dedup queries.npy --against corpus --threshold 0.9 -o leaks.parquet",
        "dedup queries.npy --against corpus --threshold 0.9 --recall 0.9 -o some.parquet",
    ):
        assert (ran := cli(line)).status == 0, (line, ran.err)
    scores = oracle.cosines(ROWS[:200])
    oracle.check(open_graph("graph"), scores, oracle.reaching(scores, 0.9))
    due = oracle.scores_from("cosine", ROWS[200:], slice(None), ROWS[:200]).max(axis=1) < 0.9
    for name in ("leaks", "some"):
        assert pq.read_table(f"{name}.parquet")["keep"].to_pylist() == due.tolist()


def test_a_daily_dedup_is_one_command_and_needs_no_output(cli, corpus):
    assert cli("index -o days --metric euclidean --id-feature key --json").json["rows"] == 0
    line = "dedup first.parquet --against days --threshold 2.5 --add --json"
    whole = cli(
        "dedup first.parquet --threshold 2.5 --metric euclidean -o keep.parquet --json"
    ).json
    for found in (cli(line).json, cli(f"{line} -o day.parquet").json):
        assert found["index_rows"] == found["kept"] == whole["kept"] < 200


def test_an_index_beside_its_inputs_is_not_taken_for_one(cli, corpus):
    Path("later.parquet").unlink()
    assert cli("build . --threshold 0.9 -o graph --json").json["nodes"] == 200


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("index first.parquet -o corpus", "already holds an index"),
        ("add nowhere later.parquet", "does not exist"),
        ("add corpus later.parquet --metric dot", "is cosine, and not dot"),
        ("build corpus --threshold 5 -o graph", "must be a cosine"),
        ("groups corpus -o groups.parquet", "is an index"),
        ("dedup corpus --threshold 0.9 -o corpus/graphbuild-index.json --overwrite", "Parquet"),
        ("dedup later.parquet --against corpus --threshold 0.9", "-o/--output"),
        ("dedup later.parquet --against corpus --threshold 0.9 --add --center", "--center"),
    ],
)
def test_misuse_is_explained_and_changes_nothing(cli, corpus, line, message):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    ran = cli(line)
    assert ran.status == 2 and message in ran.err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
    assert not Path("nowhere").exists()
