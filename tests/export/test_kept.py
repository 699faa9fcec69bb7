"""`kept` holds the rows that `dedup` keeps, with all their columns."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from graphbuild import InputError, build, build_index, dedup
from tests.staging.test_labels import example

ROWS = np.eye(3, dtype=np.float32)[[0, 1, 0, 2, 1, 0]]
KEPT = [0, 1, 3]
TABLE = pa.table(
    {
        "id": [*"abcdef"],
        "embedding": ROWS.tolist(),
        "zip": ["007", "1", "2", "3", "4", "5"],
        "score": [1.5, None, 3, 4, 5, 6],
        "about": [{"n": n} for n in range(6)],
    }
)
RECORDS = [example(id=b"%d" % n, embedding=row, text=b"x" * n) for n, row in enumerate(ROWS)]


def kept(data, path, **how):
    dedup(data, threshold=0.9, kept=path, progress=False, **how)
    return pq.read_table(path).to_pylist()


def lines(table):
    return "\n".join(map(json.dumps, table.to_pylist()))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: pq.write_table(TABLE, path, row_group_size=2),
        lambda path: pa.feather.write_feather(TABLE, path, chunksize=4),
        lambda path: path.write_text(lines(TABLE)),
        lambda path: path.write_text(json.dumps(TABLE.to_pylist())),
    ],
    ids=["parquet", "arrow", "jsonl", "json"],
)
def test_a_table_keeps_all_its_columns(tmp_path, write):
    write(tmp_path / "data")
    assert kept(tmp_path / "data", tmp_path / "kept.parquet") == TABLE.take(KEPT).to_pylist()


@pytest.mark.parametrize("library", ["pyarrow", "pandas", "polars"])
def test_a_frame_keeps_all_its_columns(tmp_path, library):
    module = pytest.importorskip(library)
    frame = TABLE.to_pandas() if library == "pandas" else TABLE
    frame = module.from_arrow(TABLE) if library == "polars" else frame
    assert kept(frame, tmp_path / "kept.parquet") == TABLE.take(KEPT).to_pylist()


def test_named_arrays_are_columns(tmp_path):
    np.savez(tmp_path / "a.npz", embedding=ROWS, id=np.arange(6))
    due = [{"embedding": ROWS[row].tolist(), "id": row} for row in KEPT]
    assert kept(tmp_path / "a.npz", tmp_path / "kept.parquet") == due


def test_csv_cells_become_numbers_only_where_that_loses_nothing(tmp_path):
    text = "id;zip;n;price;embedding\n1;007;5;1,5;[1,0]\n2;8;;2;[0,1]\n3;9;7;3;[1,0]\n"
    (tmp_path / "a.csv").write_text(text)
    assert kept(tmp_path / "a.csv", tmp_path / "kept.parquet") == [
        {"id": 1, "zip": "007", "n": 5, "price": 1.5, "embedding": "[1,0]"},
        {"id": 2, "zip": "8", "n": None, "price": 2.0, "embedding": "[0,1]"},
    ]
    assert build(tmp_path / "kept.parquet", threshold=0).num_edges == 1


def test_shards_with_other_columns_are_joined_by_name(tmp_path):
    for part in ("year=2023", "year=2024"):
        (tmp_path / "data" / part).mkdir(parents=True)
    pq.write_table(TABLE[:2].drop_columns("about"), tmp_path / "data/year=2023/a.parquet")
    rows = [{"ZIP": 3, "embedding": [0, 0, 1], "id": "d", "late": True}]
    (tmp_path / "data/year=2024/b.jsonl").write_text(lines(pa.Table.from_pylist(rows * 2)))
    found = kept(tmp_path / "data", tmp_path / "kept.parquet", on_duplicate_id="last")
    assert [(row["zip"], row["year"], row["late"]) for row in found] == [
        ("007", "2023", None),
        ("1", "2023", None),
        ("3", "2024", True),
    ]


def test_bad_records_and_the_order_of_preference_pick_the_right_rows(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(f"{lines(TABLE[:2])}\n{{broken\n{lines(TABLE[2:])}")
    found = kept(path, tmp_path / "kept.parquet", on_bad_record="skip", prefer="score")
    assert found == TABLE[3:].to_pylist()


def test_every_kind_of_dedup_can_write_its_rows(tmp_path):
    due, index = TABLE.take(KEPT).to_pylist(), build_index()
    assert kept(build(TABLE, threshold=0.9), tmp_path / "1.parquet", inputs=TABLE) == due
    assert kept(TABLE, tmp_path / "2.parquet", against=ROWS[:2]) == due[2:]
    assert kept(TABLE, tmp_path / "3.parquet", against=index, add=True) == due
    assert kept(TABLE, tmp_path / "4.parquet", against=ROWS) == []
    assert pq.read_schema(tmp_path / "4.parquet").names == TABLE.column_names


@pytest.mark.parametrize("name", ["kept.tfrecord", "kept.tfrecord.gz"])
def test_tfrecords_are_kept_byte_for_byte(tmp_path, name):
    (shards := tmp_path / "shards").mkdir()
    (shards / "a").write_bytes(b"".join(RECORDS[:3]))
    (shards / "b").touch()
    (shards / "c").write_bytes(gzip.compress(b"".join(RECORDS[3:])))
    dedup(shards, threshold=0.9, kept=tmp_path / name)
    data = (tmp_path / name).read_bytes()
    assert (gzip.decompress(data) if "gz" in name else data) == b"".join(RECORDS[n] for n in KEPT)


def test_tensorflow_reads_back_the_same_records(tmp_path):
    tf = pytest.importorskip("tensorflow")
    payloads = [record[12:-4] for record in RECORDS]
    with tf.io.TFRecordWriter(str(tmp_path / "data"), "GZIP") as writer:
        list(map(writer.write, payloads))
    for name, kind in (("kept.tfrecord", ""), ("kept.gz", "GZIP")):
        dedup(tmp_path / "data", threshold=0.9, kept=tmp_path / name)
        found = tf.data.TFRecordDataset(str(tmp_path / name), kind).as_numpy_iterator()
        assert list(found) == [payloads[row] for row in KEPT]


def test_what_cannot_be_kept_is_refused_and_nothing_is_written(tmp_path):
    (records := tmp_path / "a.tfrecord").write_bytes(b"".join(RECORDS))
    pq.write_table(TABLE, table := tmp_path / "a.parquet")
    for data, name, message in (
        (ROWS, "kept.parquet", "no columns to keep"),
        (build_index(TABLE), "kept.parquet", "no columns to keep"),
        (build(TABLE, threshold=0.9), "kept.parquet", "Give the build's inputs"),
        (TABLE.to_reader(), "kept.parquet", "only once"),
        ([records, table], "kept.parquet", "cannot keep both"),
        (records, "kept.parquet", "such as kept.tfrecord"),
        (table, "kept.csv", "such as kept.parquet"),
        (table, "a.parquet", "input"),
    ):
        with pytest.raises(InputError, match=message):
            dedup(data, threshold=0.9, kept=tmp_path / name, overwrite=True)
    assert {*tmp_path.iterdir()} == {records, table} and pq.read_table(table).num_rows == 6


def test_later_keys_of_prefer_break_ties_and_asc_takes_the_lowest():
    rng = np.random.default_rng(0)
    a, b = rng.integers(3, size=(2, 200)).astype(float)
    b[::7] = np.nan
    kinds = rng.integers(9, size=200)
    data = pa.table({"embedding": list(np.eye(9)[kinds]), "a": a, "b": b})
    for prefer, keys in ((["a", "b:asc"], (b, -a)), (["b:DESC", -a], (a, -b)), ("a:asc", (a,))):
        order = np.lexsort(keys)
        due = np.sort(order[np.unique(kinds[order], return_index=True)[1]])
        assert (np.flatnonzero(dedup(data, threshold=0.9, prefer=prefer)["keep"]) == due).all()
