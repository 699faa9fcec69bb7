"""Each peer is timed with the cheapest setting that reaches the recall."""

import numpy as np
import pytest

from benchmarks.measure.truth import TrueLists
from benchmarks.peers import lists, queries, thresholds
from tests.benchmarks import toy

pytest.importorskip("faiss")
ROWS = toy.rows(1500) / np.linalg.norm(toy.rows(1500), axis=1, keepdims=True)


def test_ivf_gets_the_fewest_probes_that_reach_the_recall():
    true = np.count_nonzero(ROWS @ ROWS.T >= 0.85) - len(ROWS)
    index = thresholds.ivf_index(ROWS, 100)
    edges = thresholds.sampled_edges(ROWS, 0.85, most=true)
    probes = thresholds.fewest_probes(index, ROWS, edges, 0.99)

    def recall(probes):
        index.nprobe = probes
        return (len(index.range_search(ROWS, 0.85)[1]) - len(ROWS)) / true

    assert recall(probes - 1) < 0.99 <= recall(probes)


def test_hnsw_is_widened_for_a_higher_recall_and_gives_up_at_its_limit():
    edges = thresholds.sampled_edges(ROWS, 0.5, most=500)

    def hnsw(recall, limit):
        return thresholds.faiss_hnsw(ROWS, 0.5, edges, recall, limit, seconds=0)

    assert hnsw(0.1, np.inf)["setting"] == "efSearch 4" != hnsw(0.99, np.inf)["setting"]
    assert hnsw(0.1, limit=0) is None


def test_nn_descent_gets_the_narrowest_lists_that_reach_the_recall():
    def search(width):
        return {"true_recall": width / 100}

    assert lists.narrowest(search, 1000, 0.19) == search(20)
    with pytest.raises(RuntimeError, match="No width"):
        lists.narrowest(search, 1000, 0.95)
    result = lists.faiss_nn_descent(ROWS, TrueLists(ROWS, 100), 0.95)
    assert result["width"] == 16 and result["true_recall"] >= 0.95


def test_a_second_set_is_searched_with_the_least_effort_that_reaches_the_recall():
    first, second = ROWS[::2].copy(), ROWS[1::2].copy()
    truth = TrueLists(first, 100, 5, second)
    true = np.argsort(-first[truth.nodes] @ second.T, axis=1)
    assert (truth.recall(true[:, :5]), truth.recall(true[:, 3:8])) == (1, 0.4)
    low, high = (queries.faiss(first, second, truth, recall, 1) for recall in (0.1, 0.999))
    assert low["effort"] < high["effort"] and high["true_recall"] == 1
