import numpy as np
import pyarrow as pa
import pytest

from graphbuild.tuning import Tuning
from tests.sources.staging import names, normal, refusal, staged

ROWS, IDS = normal(40, 6), names(40)
SMALL = Tuning(batch_rows=7)


@pytest.mark.parametrize("rows", [ROWS[::-1], ROWS[::2, ::2], ROWS.T, ROWS[:1], ROWS[:0]])
def test_a_view_is_read_as_it_looks(rows):
    assert staged(rows, tuning=SMALL).rows.tolist() == rows.tolist()


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4", "f2"])
@pytest.mark.parametrize("shape", [(2, 2), (15, 17), (16, 16), (257, 33), (600, 200)])
def test_a_matrix_stored_by_column_gives_the_same_rows(shape, dtype):
    rows = np.asfortranarray(normal(*shape), dtype)
    rows.flags.writeable = False
    record = np.zeros(shape[1], [("odd", "u1"), ("column", dtype, shape[0])])
    record["column"] = rows.T
    views = [rows, rows[1:], rows[:, ::-1], rows[:, ::2], rows[::2], record["column"].T]
    for view in [*views, np.broadcast_to(rows[:, :1], shape)]:
        assert staged(view).rows.tolist() == view.tolist()


@pytest.mark.parametrize(
    "convert", [list, tuple, np.array, pa.array, lambda x: np.array(x, object)]
)
@pytest.mark.parametrize("ids", [IDS, list(range(100, 140)), [name.encode() for name in IDS]])
def test_ids_come_in_any_sequence(ids, convert):
    assert staged((convert(ids), ROWS), tuning=SMALL).ids == ids


def test_a_pandas_column_gives_ids_by_position():
    pandas = pytest.importorskip("pandas")
    assert staged((pandas.Series(IDS, index=range(40, 0, -1)), ROWS), tuning=SMALL).ids == IDS
    holed = pandas.Series([1, None, 3], dtype="Int64")
    assert staged((holed, ROWS[:3]), on_bad_record="skip", tuning=SMALL).ids == [1, 3]


def test_a_mapped_array_keeps_the_callers_changes(tmp_path):
    np.save(tmp_path / "data.npy", ROWS)
    assert np.array_equal(
        staged(np.load(tmp_path / "data.npy", mmap_mode="r"), tuning=SMALL).rows, ROWS
    )
    changed = np.load(tmp_path / "data.npy", mmap_mode="c")
    changed[-1] = 5
    assert staged(changed, tuning=SMALL).rows[-1].tolist() == changed[-1].tolist() == [5] * 6


def test_a_masked_value_or_a_missing_id_is_a_bad_record():
    masked = np.ma.masked_equal(ROWS, ROWS[9, 2])
    assert "the array, record 9: the embedding holds a null" in refusal(masked, tuning=SMALL)
    for null in (None, float("nan")):
        assert "record 1: the ID is null" in refusal((["a", null], ROWS[:2]), tuning=SMALL)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ((IDS[:3], ROWS), "3 IDs for 40 rows"),
        (([1.5, 2.5], ROWS[:2]), "the IDs are of type float"),
        (([True, False], ROWS[:2]), "the IDs are of type bool"),
        ((np.float32([1, 2**24]), ROWS[:2]), "no exact whole number"),
        ((["a", "\ud800"], ROWS[:2]), "surrogate"),
        (ROWS[0], "it must be (rows, dimension)"),
        (ROWS.astype(str), "real numbers"),
        ((IDS[:6], ROWS[0]), "it must be (rows, dimension)"),
        ([[1.0, 2.0], ["a", "b"]], "its rows are not all vectors"),
        ({"a": ROWS[0]}, "is of type dict"),
        (None, "is of type NoneType"),
        ([], "There are no inputs"),
    ],
)
def test_what_is_not_a_matrix_with_ids_is_refused(inputs, cause):
    assert cause in refusal(inputs, tuning=SMALL)
