"""Files with no magic number, and what `--dtype` and `--dim` do."""

import numpy as np
import pyarrow as pa
import pytest

from tests.sources import make_cases as wire
from tests.sources.staging import normal, refusal, staged, write
from tests.sources.writers import frame, parquet

ROWS = np.rint(np.abs(normal(20, 12)) * 30)  # Every type holds these.
PACKED = np.packbits(ROWS > 20, axis=1)
SIGNS = np.where(ROWS > 20, 1, -1).tolist()


def raw(dtype):
    return ROWS.view(np.uint16)[:, 1::2] if dtype == "bfloat16" else ROWS.astype(dtype)


def vecs(rows):
    return b"".join(np.int32(len(row)).tobytes() + row.tobytes() for row in rows)


PLACES = {
    "file": lambda path, rows: write(path, rows.tobytes()),
    "counted": lambda path, rows: write(path, np.uint32(rows.shape).tobytes() + rows.tobytes()),
    "feature": lambda path, rows: write(
        path, frame(wire.row(f"{at}", wire.blob(row.tobytes())) for at, row in enumerate(rows))
    ),
    "column": lambda path, rows: parquet(path, range(20), [row.tobytes() for row in rows]),
    "memory": lambda path, rows: pa.table({"v": [row.tobytes() for row in rows]}),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64", "int8", "uint8"])
def test_raw_bytes_are_read_by_their_stated_type_and_never_without(place, dtype, tmp_path):
    inputs = PLACES[place](tmp_path / "data", raw(dtype))
    assert staged(inputs, dtype=dtype, dim=12).rows.tolist() == ROWS.tolist()
    assert "--dtype" in refusal(inputs)


@pytest.mark.parametrize("place", PLACES)
def test_bits_are_unpacked_to_the_stated_dimension(place, tmp_path):
    inputs = PLACES[place](tmp_path / "data", PACKED)
    assert staged(inputs, dtype="bits", dim=12).rows.tolist() == SIGNS


@pytest.mark.parametrize("rows", [PACKED, PACKED.view(np.int8), PACKED.tolist()])
def test_bits_are_unpacked_from_integers(rows):
    assert staged(rows, dtype="bits").rows.tolist() == [row + [-1] * 4 for row in SIGNS]


def test_floats_are_not_taken_for_bits(tmp_path):
    np.save(tmp_path / "a.npy", normal(3, 4))
    assert "record 0: the embedding holds a value that is no byte" in refusal(
        tmp_path, dtype="bits"
    )


@pytest.mark.parametrize("place", ["file", "feature", "column"])
def test_a_type_that_does_not_fit_the_dimension_is_refused(place, tmp_path):
    inputs = PLACES[place](tmp_path / "data", raw("float32")[:, :7])
    assert "Check --d" in refusal(inputs, dtype="float32", dim=12)
    assert "no whole number of" in refusal(inputs, dtype="float64", dim=12)


def test_a_raw_file_may_have_any_name_but_a_table_beside_it_stays_one(tmp_path):
    write(tmp_path / "a.fvecs", ROWS.tobytes())
    write(tmp_path / "b.csv", ROWS.tobytes())
    np.savetxt(tmp_path / "c.bin", ROWS)
    assert staged(tmp_path, dtype="float32", dim=12).rows.tolist() == ROWS.tolist() * 3


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("a.fvecs", "f4"),
        ("a.BVECS", "u1"),
        ("a.ivecs", "i4"),
        ("a.fbin", "f4"),
        ("a.u8bin", "u1"),
        ("a.i8bin", "i1"),
    ],
)
def test_the_benchmark_formats_are_read_by_their_names(name, dtype, tmp_path):
    rows = ROWS.astype(dtype)
    path = (
        PLACES["counted"](tmp_path / name, rows)
        if "bin" in name
        else write(tmp_path / name, vecs(rows))
    )
    assert staged(path).rows.tolist() == ROWS.tolist()
    assert "record 19: the file is truncated" in refusal(write(path, path.read_bytes()[:-1]))


def test_a_row_of_another_dimension_in_fvecs_is_named(tmp_path):
    path = write(tmp_path / "a.fvecs", vecs([*ROWS[:5], ROWS[5, :7], *ROWS[6:]]))
    assert "record 5: the embedding has 7 values, but the first has 12" in refusal(path)


def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path):
    for name in ("a.fvecs", "a.fbin"):
        assert "give --dtype and --dim" in refusal(write(tmp_path / name, ROWS.tobytes()))
