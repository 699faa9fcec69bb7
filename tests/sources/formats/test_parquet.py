import decimal
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild.tuning import Tuning
from tests.sources.staging import names, normal, refusal, staged, write
from tests.sources.writers import SPARK, parquet

ROWS, IDS = normal(50, 4), names(50)
COLUMN = pa.FixedSizeListArray.from_arrays(ROWS.ravel(), 4)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd", "data_page_version": "2.0"},
        {"compression": "gzip", "use_compliant_nested_type": False, "store_schema": False},
        {"row_group_size": 1, "write_page_checksum": True},
        {"use_dictionary": False, "data_page_size": 16, "flavor": "spark"},
    ],
)
def test_the_writers_settings_make_no_difference(options, tmp_path):
    result = staged(parquet(tmp_path / "data", IDS, COLUMN, **options))
    assert (result.ids, result.rows.tobytes()) == (IDS, ROWS.tobytes())


@pytest.mark.parametrize("kind", ["FLOAT[]", "FLOAT[4]", "DOUBLE[]"])
def test_a_file_from_duckdb_is_read(kind, tmp_path):
    connection = pytest.importorskip("duckdb").connect()
    parquet(tmp_path / "a", IDS, COLUMN)
    query = (
        f"SELECT 1 AS other, id, embedding::{kind} AS embedding FROM read_parquet('{tmp_path}/a')"
    )
    connection.execute(f"COPY ({query}) TO '{tmp_path}/b' (FORMAT parquet)")
    result = staged(tmp_path / "b")
    assert (result.ids, result.rows.tolist()) == (IDS, ROWS.tolist())


@pytest.mark.parametrize("column", [ROWS, ROWS.tolist()], ids=["array", "list"])
def test_a_file_from_polars_is_read(column, tmp_path):
    polars = pytest.importorskip("polars")
    polars.DataFrame({"id": IDS, "embedding": column}).write_parquet(tmp_path / "data")
    result = staged(tmp_path / "data")
    assert (result.ids, result.rows.tolist()) == (IDS, ROWS.tolist())


@pytest.mark.parametrize(
    "values",
    [
        np.float16([0.1, -65504, 6e-8, 1]),
        np.int8([-128, 127, 0, 1]),
        np.uint8([255, 0, 3, 1]),
        np.int64([2**24 + 1, 0, -5, 1]),
        np.array([True, False, True, True]),
        [decimal.Decimal(text) for text in ("0.25", "-3.50", "0", "1")],
    ],
)
def test_values_of_any_numeric_type_are_read_exactly(values, tmp_path):
    column = pa.ListArray.from_arrays([0, 2, 4], pa.array(values))
    rows = staged(parquet(tmp_path / "data", ["a", "b"], column)).rows
    assert rows.ravel().tolist() == [float(value) for value in values]


def test_a_tensor_column_is_read(tmp_path):
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(ROWS)
    assert np.array_equal(staged(parquet(tmp_path / "data", IDS, column)).rows, ROWS)


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(["b", "a"]).dictionary_encode(),
        pa.array(["b", "a"], pa.large_string()),
        pa.array([7, 3], pa.uint8()),
        pa.array([2**63 - 1, 0], pa.uint64()),
        pa.array([decimal.Decimal(10**18), decimal.Decimal(-1)], pa.decimal128(38, 0)),
        pa.array([uuid.UUID(int=n).bytes for n in (1, 2)], pa.binary(16)),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_of_any_string_or_integer_type_are_read(ids, tmp_path):
    assert staged(parquet(tmp_path / "data", ids, COLUMN[:2])).ids == ids.to_pylist()


@pytest.mark.parametrize(
    ("ids", "column", "cause"),
    [
        ([1.0, 2.5], COLUMN[:2], 'column "id": the IDs are of type float'),
        (["a", "b"], [b"1234", b"5678"], 'column "embedding": the embeddings are raw bytes'),
        (["a", "b"], [[b"1"], [b"2"]], "not a list of numbers"),
    ],
)
def test_a_column_of_the_wrong_type_is_refused_even_when_skipping(ids, column, cause, tmp_path):
    assert cause in refusal(parquet(tmp_path / "data", ids, column), on_bad_record="skip")


@pytest.mark.parametrize(
    ("ids", "column", "cause"),
    [
        (["a", None, "c"], [[1, 2], [3, 4], [5, 6]], "the ID is null"),
        ([1, None, 3], [[1, 2], [3, 4], [5, 6]], "the ID is null"),
        ([1, 2, 3], [[1, 2], None, [5, 6]], "the embedding is null"),
        ([1, 2, 3], [[1, 2], [None, 4], [5, 6]], "the embedding holds a null"),
    ],
)
def test_a_null_is_refused_or_counted(ids, column, cause, tmp_path):
    path = parquet(tmp_path / "data", ids, column)
    assert f"record 1: {cause}" in refusal(path)
    result = staged(path, on_bad_record="skip")
    assert (result.ids, result.rows.tolist()) == (ids[::2], column[::2])
    assert result.dropped["bad_records"] == 1


@pytest.mark.parametrize(
    ("size", "indices", "cause"),
    [
        (2, [2], "indices do not fit"),
        (2, [-1], "indices do not fit"),
        (2, [1, 1], "indices do not fit"),
        (-1, [], "indices do not fit"),
        (2**31 - 1, [0], "has 2147483647 values"),
    ],
)
def test_a_sparse_vector_with_a_wrong_size_or_index_is_a_bad_record(size, indices, cause, tmp_path):
    bad = {"type": 0, "size": size, "indices": indices, "values": [1.0] * len(indices)}
    sound = {"type": 0, "size": 2, "indices": [1], "values": [3.0]}
    path = parquet(tmp_path / "data", [0, 1, 2], pa.array([sound, bad, sound], SPARK))
    assert "record 1" in refusal(path)
    assert cause in refusal(path)
    assert staged(path, on_bad_record="skip").rows.tolist() == [[0, 3], [0, 3]]


def test_only_a_column_that_fits_is_suggested(tmp_path):
    path = tmp_path / "data"
    pq.write_table(pa.table({"emb_model": IDS, "doc id": IDS, "v": COLUMN}), path)
    message = refusal(path, embedding_feature="emb")
    assert message.endswith('it has "emb_model", "doc id", "v". Try --embedding-feature v.')
    assert refusal(path, id_feature="id").endswith("Try --id-feature 'doc id'.")
    assert staged(path, embedding_feature="v", id_feature="doc id").ids == IDS
    pq.write_table(pa.table({"src": [0], "dst": [1]}), path)
    assert "Try" not in refusal(path, embedding_feature="embedding")


def test_an_empty_part_adds_nothing(tmp_path):
    parquet(tmp_path / "a", pa.array([], pa.string()), COLUMN[:0])
    parquet(tmp_path / "b", IDS, COLUMN)
    assert staged(tmp_path).ids == IDS


def test_row_groups_read_apart_keep_their_order_and_numbers(tmp_path):
    tuning = Tuning(span_bytes=500)
    assert staged(parquet(tmp_path / "a", IDS, COLUMN, row_group_size=3), tuning=tuning).ids == IDS
    path = parquet(tmp_path / "b", [*IDS[:49], IDS[20]], COLUMN, row_group_size=3)
    assert f'record 49: duplicate ID "row-20", also in {path}, record 20' in refusal(
        path, tuning=tuning
    )


def test_a_truncated_file_is_refused(tmp_path):
    data = parquet(tmp_path / "data", IDS, COLUMN).read_bytes()
    for size in (4, 100, len(data) - 1):
        assert "truncated or corrupt" in refusal(write(tmp_path / "data", data[:size]))


def test_a_corrupt_page_is_refused_and_skipping_counts_its_row_group(tmp_path):
    options = {"row_group_size": 10, "write_page_checksum": True, "compression": "none"}
    data = parquet(tmp_path / "data", IDS, COLUMN, **options).read_bytes()
    path = write(tmp_path / "data", data.replace(ROWS[25].tobytes(), bytes(16)))
    assert "record 20: the Parquet data is corrupt" in refusal(path)
    result = staged(path, on_bad_record="skip")
    assert (result.ids, result.dropped["bad_records"]) == (IDS[:20] + IDS[30:], 10)


def test_a_matrix_flattened_into_one_row_is_refused_before_it_is_read(tmp_path):
    """Its page is damaged too, so reading it would give another message."""
    column = pa.FixedSizeListArray.from_arrays(normal(1, 300_000).ravel(), 300_000)
    data = parquet(tmp_path / "data", ["all"], column, write_page_checksum=True).read_bytes()
    path = write(tmp_path / "data", data[:5000] + bytes(16) + data[5016:])
    assert "average 300,000 values, and the limit is 65,536" in refusal(path)


def test_pandas_range_index_is_read_from_the_metadata_unless_the_table_was_cut(tmp_path):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"v": list(ROWS)}, pandas.RangeIndex(200, 100, -2, name="id"))
    frame.to_parquet(tmp_path / "a", row_group_size=7)
    assert staged(tmp_path / "a", tuning=Tuning(span_bytes=500)).ids == list(frame.index)
    pq.write_table(pq.read_table(tmp_path / "a")[10:], tmp_path / "b")
    assert staged(tmp_path / "b").ids == list(range(40))


def test_pandas_stored_index_is_never_a_dimension(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(ROWS, np.arange(50) ** 2, list("abcd"))
    for name in (None, "position"):
        frame.rename_axis(name).to_parquet(tmp_path / "a")
        assert staged(tmp_path / "a").rows.tolist() == ROWS.tolist()


def test_uuids_from_duckdb_are_their_usual_text(tmp_path):
    ids = [str(uuid.UUID(int=row << 100)) for row in range(50)]
    parquet(tmp_path / "a", ids, COLUMN)
    query = f"SELECT id::UUID AS id, embedding FROM read_parquet('{tmp_path}/a')"
    pytest.importorskip("duckdb").execute(f"COPY ({query}) TO '{tmp_path}/b' (FORMAT parquet)")
    assert staged(tmp_path / "b").ids == ids


@pytest.mark.parametrize("wrap", [lambda values: {"list": values}, list])
def test_bigquerys_nested_lists_are_read(wrap, tmp_path):
    column = [wrap([{"element": value} for value in row]) for row in ROWS.tolist()]
    result = staged(parquet(tmp_path / "a", IDS, [None, *column[1:]]), on_bad_record="skip")
    assert (result.ids, result.rows.tolist()) == (IDS[1:], ROWS[1:].tolist())


def test_the_pages_of_many_columns_count_against_the_budget_together(tmp_path):
    columns = {f"d{at}": np.arange(20_000.0) for at in range(128)}
    pq.write_table(pa.table(columns), tmp_path / "a", use_dictionary=False, compression="none")
    assert "Try --memory" in refusal(tmp_path / "a", memory=80 << 20)
