"""Rows that are read, scored or rewritten in sweeps are the same as one by one."""

import numpy as np
import pytest

from graphbuild.metrics.cosine import COSINE
from graphbuild.vectors.table import Table

ROWS = np.random.default_rng(0).standard_normal((15_000, 300), np.float32)  # Three windows.


@pytest.fixture(params=[False, True], ids=["read", "mapped"])
def table(request, tmp_path):
    (table := Table.create(tmp_path / "rows", ROWS.dtype, *ROWS.shape)).write(0, ROWS)
    return table.held(request.param)


@pytest.mark.parametrize("count", [3, 1100, 14_000])
def test_ascending_rows_are_taken_and_updated(table, count):
    some = np.sort(np.random.default_rng(count).choice(len(ROWS), count, replace=False))
    assert np.array_equal(table.take(some.repeat(2)), ROWS[some.repeat(2)])
    table.update(some, -ROWS[some])
    signs = np.where(np.isin(np.arange(len(ROWS)), some), -1, 1)
    assert np.array_equal(table.read(0, len(ROWS)), ROWS * signs[:, None])


@pytest.mark.parametrize("run", [1, 20])
def test_a_pair_has_the_same_score_among_many_as_alone(table, run):
    rng = np.random.default_rng(run)
    src, dst = rng.integers(len(ROWS), size=(2, 40_000))
    src = src[::run].repeat(run)
    alone = [COSINE.scores(table, *some) for some in np.split(np.stack([src, dst]), 40, axis=1)]
    assert np.array_equal(scores := COSINE.scores(table, src, dst), np.concatenate(alone))
    units = ROWS / np.linalg.norm(ROWS.astype(np.float64), axis=1, keepdims=True)
    assert np.allclose(scores[:999], (units[src[:999]] * units[dst[:999]]).sum(axis=1), 0, 1e-14)


def test_a_file_that_was_cut_short_is_an_error_and_no_crash(tmp_path):
    (table := Table.create(tmp_path / "rows", ROWS.dtype, *ROWS.shape)).write(0, ROWS)
    with open(table.path, "r+b") as file:
        file.truncate(table.nbytes // 2)
    with pytest.raises(OSError, match="scratch file"):
        table.take(np.arange(0, len(ROWS), 2))
