"""The instruments of the benchmark of `dedup`."""

import numpy as np

from benchmarks import dedup
from tests import oracle


def test_the_true_pairs_are_those_of_float64_with_their_ties(monkeypatch):
    monkeypatch.setattr(dedup, "BLOCK", 64)
    rows = np.random.default_rng(0).integers(1, 4, (200, 4)).astype(np.float32)
    due = np.argwhere(np.triu(oracle.reaching(oracle.cosines(rows), 0.9)))
    assert sorted(dedup.true_pairs(rows, 0.9).T.tolist()) == due.tolist()


def test_pairs_that_are_left_and_rows_that_are_lost_are_counted():
    chain, kept = np.array([[0, 1, 2, 3], [1, 2, 3, 4]]), np.array([1, 1, 0, 0, 0], bool)
    assert dedup.judged(kept, chain) == {"kept": 2, "pairs_left": 1, "lost": 2}
