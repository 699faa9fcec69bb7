import io

import numpy as np
import pytest

from graphbuild.tuning import Tuning
from tests.sources.staging import normal, refusal, staged, write

ROWS = normal(40, 6)


def saved(array, version=None):
    np.lib.format.write_array(buffer := io.BytesIO(), array, version)
    return buffer.getvalue()


@pytest.fixture(params=["whole", "in spans"])
def cut(request):
    small = Tuning(plain_bytes=100, span_bytes=300, batch_bytes=100)
    return small if request.param == "in spans" else Tuning()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "f2", "f8", ">f8", "i1", "u1", "i8", "?"])
def test_any_real_type_and_order_is_read_exactly(dtype, order, cut, tmp_path):
    array = np.array(np.abs(normal(40, 6, dtype=np.float64)) * 30, dtype, order=order)
    rows = staged(write(tmp_path / "data", saved(array)), tuning=cut).rows
    assert np.array_equal(rows, array)
    assert rows.itemsize == (8 if "f8" in dtype else 4)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_version_of_the_format_is_read(version, tmp_path):
    assert np.array_equal(staged(write(tmp_path / "data", saved(ROWS, version))).rows, ROWS)


def test_row_numbers_run_on_across_inputs_and_past_skipped_rows(cut, tmp_path):
    holed = ROWS.copy()
    holed[[17, 39]] = np.nan
    parts = [ROWS, ROWS[:0], holed, ROWS]
    paths = [write(tmp_path / f"{index}", saved(part)) for index, part in enumerate(parts)]
    assert f"{paths[2]}, record 17" in refusal(paths, tuning=cut)
    result = staged([*paths, ROWS[:2]], on_bad_record="skip", tuning=cut)
    assert result.ids == [row for row in range(122) if row not in (57, 79)]
    assert np.array_equal(result.rows, np.concatenate([*parts, ROWS[:2]])[result.ids])


def test_a_row_number_can_clash_with_a_given_id():
    assert "duplicate ID 45" in refusal([ROWS, ROWS, ([45], ROWS[:1])])


def test_a_truncated_file_is_refused_or_its_whole_rows_kept(cut, tmp_path):
    path = write(tmp_path / "data", saved(ROWS)[:-30])
    assert "record 38: the file is truncated" in refusal(path, tuning=cut)
    assert np.array_equal(staged(path, on_bad_record="skip", tuning=cut).rows, ROWS[:38])
    assert staged([path, ROWS[:2]], on_bad_record="skip", tuning=cut).ids == list(range(40))


def test_a_header_is_not_trusted_for_the_number_of_rows(tmp_path):
    data = saved(ROWS).replace(b"(40, 6), }" + b" " * 12, b"(40000000000000, 6), }")
    assert "record 40: the file is truncated" in refusal(write(tmp_path / "data", data))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (saved(ROWS[0]), "it must be (rows, dimension)"),
        (saved(ROWS.reshape(20, 2, 6)), "it must be (rows, dimension)"),
        (saved(ROWS[:, :0]), "its rows are empty"),
        (saved(ROWS.astype(complex)), "real numbers"),
        (saved(np.array([{"a": 1}])), "its type is object"),
        (saved(np.zeros(2, "i8,4f4")), "real numbers"),
        (saved(ROWS) * 2, "repeated np.save"),
        (saved(ROWS)[:30], "header is corrupt"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "header is corrupt"),
    ],
    ids=range(9),
)
def test_a_file_that_is_not_one_matrix_is_refused(data, cause, tmp_path):
    assert cause in refusal(write(tmp_path / "data", data), on_bad_record="skip")
