"""The instruments of the benchmark of lists."""

import numpy as np
import pytest

from benchmarks.neighbors import K, TrueLists
from benchmarks.neighbors_page import seconds_at
from tests import oracle


def test_recall_counts_each_true_neighbour_once_and_skips_the_row_itself():
    rows = np.random.default_rng(0).standard_normal((500, 8))
    truth = TrueLists(rows, 50)
    ranked = oracle.lists(oracle.cosines(rows), K + 3)[truth.nodes]
    assert truth.recall(np.column_stack([truth.nodes, ranked])) == 1
    assert truth.recall(ranked[:, 3:]) == (K - 3) / K
    assert truth.recall(ranked[:, [0] * K]) == 1 / K


def test_a_peer_gets_the_time_between_its_runs_and_none_beyond_them():
    runs = {"a": {"recall": 0.9, "seconds": 10}, "b": {"recall": 0.98, "seconds": 18}}
    assert [seconds_at(runs, recall) for recall in (0.5, 0.95, 0.99)] == [
        10,
        pytest.approx(15),
        None,
    ]
