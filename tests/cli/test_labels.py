"""The options for labels and for finished answers."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild import open_graph
from tests import inputs, oracle

ROWS, NUMBERS = inputs.clusters(np.random.default_rng(0), 120, 8), np.arange(120)
COLUMNS = {"Shop": NUMBERS % 2, "city": NUMBERS % 3, "source": NUMBERS % 5, "age": -NUMBERS}
TABLE = pa.table({"id": NUMBERS, "embedding": list(ROWS), **COLUMNS})


@pytest.fixture
def cli(cli):
    pq.write_table(TABLE, "rows.parquet")
    return cli


def test_repeated_options_make_one_key_and_verify_needs_none_of_them(cli):
    line = "build rows.parquet --threshold 0.7 -o g --within shop --within city --across source"
    assert cli(f"{line} --json").json["format_version"] == 3
    apart = NUMBERS[:, None] - NUMBERS
    scores = np.where((apart % 6 == 0) & (apart % 5 != 0), oracle.cosines(ROWS), -np.inf)
    oracle.check(graph := open_graph("g"), scores, scores >= 0.7)
    assert graph.num_edges and cli("verify g --inputs rows.parquet --json").json["recall"] == 1
    assert "within shop and city" in cli("info g").out


def test_dedup_writes_the_kept_rows_by_several_keys(cli):
    line = "dedup rows.parquet --threshold 0.7 -o keep --kept kept --prefer city --prefer age:asc"
    done, kept, scores = cli(f"{line} --json").json, [], oracle.cosines(ROWS)
    for row in np.lexsort((COLUMNS["age"], -COLUMNS["city"])):
        kept += [row] * (not (scores[row, kept] >= 0.7).any())
    assert pq.read_table("kept") == TABLE.take(sorted(kept)) and done["kept"] == len(kept)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("build rows.parquet --k 1 -o out --within shoop", 'no column "shoop"'),
        ("dedup rows.npy --threshold 0.9 -o out --kept kept", "no columns to keep"),
        ("build rows.npy --k 1 -o out --across shop", "holds only vectors"),
    ],
)
def test_what_is_missing_is_named(cli, tmp_path, line, cause):
    np.save("rows.npy", ROWS)
    assert (ran := cli(line)).status == 2 and cause in ran.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rows.npy", "rows.parquet"]
