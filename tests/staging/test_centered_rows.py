from functools import partial

import numpy as np
import pytest

from graphbuild.tuning import Tuning
from tests.sources import staging
from tests.sources.staging import normal

staged = partial(staging.staged, tuning=Tuning(sum_values=64))


def test_the_mean_of_the_non_zero_rows_of_both_sides_is_taken_out():
    rows = normal(500, 5) + 3
    rows[[0, 77, 499]] = 0
    live = rows.any(axis=1)
    expected = np.where(live[:, None], rows - rows[live].mean(axis=0, dtype=np.float64), 0)
    result = staged(rows[:100], rows[100:], center=True)
    assert result.rows.dtype == np.float64
    assert np.abs(result.rows - expected).max() < 1e-14
    assert result.vectors.zero.tolist() == [0, 77, 499]


def test_dropped_records_are_not_in_the_mean():
    rows = np.float32([[100, 100], [1, 2], [np.nan, 0], [3, 6]])
    result = staged((list("aabc"), rows), center=True, on_duplicate_id="last", on_bad_record="skip")
    assert result.rows.tolist() == [[-1, -2], [1, 2]]


def test_the_bits_are_the_same_at_any_thread_count_budget_and_split():
    rows = normal(500, 5, dtype=np.float64) * 10.0 ** (np.arange(500) % 9)[:, None]
    one = staged(rows, center=True, threads=1).rows
    assert np.array_equal(staged(np.split(rows, [7, 300]), center=True, threads=5).rows, one)
    assert np.array_equal(staged(rows, center=True, memory=1).rows, one)


@pytest.mark.parametrize("row", [[0.1, 0.7, 1e300], [0.0, 0.0, 0.0]])
def test_rows_that_all_equal_their_mean_become_zero(row):
    assert not staged(np.tile(row, (333, 1)), center=True).rows.any()


def test_values_near_the_largest_float_keep_their_directions():
    small = np.array([[1.7, 1], [1.7, -1], [1.7, 0.5], [-1.7, 0.1]])
    rows, expected = staged(small * 1e308, center=True).rows / 1e308, small - small.mean(axis=0)
    assert np.allclose(np.arctan2(*rows.T), np.arctan2(*expected.T), rtol=1e-12, atol=0)
