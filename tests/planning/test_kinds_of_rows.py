"""A recall target holds for what was asked, and no kind of row is left with poor lists."""

import numpy as np
import pytest

import graphbuild
from benchmarks.datasets.synthetic import crowd_and_pairs
from graphbuild.tuning import Tuning
from tests import oracle
from tests.inputs import curved

METHODS = [{}, {"tuning": Tuning(leaves=False), "method": "cells"}, {"method": "lsh"}]
each_method = pytest.mark.parametrize("how", METHODS, ids=["leaves", "sweep", "lsh"])


def recall_of_first(graph, rows, count):
    scores = oracle.scores_from("cosine", rows, np.arange(count))
    return oracle.recall_of_lists(graph.to_knn()[0][:count], scores, 10)


@each_method
def test_a_tight_cluster_keeps_its_true_neighbours(build_rows, how):
    rows = curved(12_000, 48, 8).copy()
    rows[:150] = rows[0] + 0.001 * np.random.default_rng(0).standard_normal((150, 48))
    graph = build_rows(rows, None, k=10, recall=0.95, **how)
    assert graph.method != "exact" and graph.num_edges == 10 * len(rows)
    assert recall_of_first(graph, rows, 150) >= 0.9


@each_method
@pytest.mark.parametrize("isolated", [40, 500])
def test_isolated_rows_keep_most_of_their_true_neighbours(build_rows, how, isolated):
    rng = np.random.default_rng(isolated)
    rows = rng.standard_normal((800, 64))[rng.integers(800, size=20_000)]
    rows += 0.25 * rng.standard_normal(rows.shape)
    rows[:isolated] = rng.standard_normal((isolated, 64))
    graph = build_rows(rows, None, k=10, recall=0.95, **how)
    assert graph.method != "exact" and graph.num_edges == 10 * len(rows)
    assert recall_of_first(graph, rows, isolated) >= 0.6
    assert len(set(zip(*oracle.stored(graph)[:2], strict=True))) == graph.num_edges


@pytest.mark.parametrize("leaves", [False, True])
def test_the_few_rows_that_hold_the_entries_are_audited(build_rows, leaves):
    rows, rule = crowd_and_pairs(np.random.default_rng(0), 16_000, 60, 0.002, 400, 0.3), {"k": 15}
    owners = np.r_[:60, 16_000 - 800 : 16_000]
    scores = oracle.scores_from("cosine", rows, owners)
    scores[scores < 0.9] = -np.inf
    rule |= {"recall": 0.95, "method": "cells", "tuning": Tuning(leaves=leaves)}
    for seed in range(4):
        graph = build_rows(rows, 0.9, random_seed=seed, **rule)
        assert (
            oracle.recall_of_lists(graph.to_knn()[0][owners], scores, 15)
            >= graph.recall_low
            >= 0.95
        )


@pytest.mark.parametrize("method", ["cells", "lsh"])
@pytest.mark.parametrize("two_sets", [False, True])
def test_a_crowd_does_not_use_up_the_recall_of_dedup(method, two_sets):
    rows = crowd_and_pairs(np.random.default_rng(0), 16_000, 700, 0.02, 1500, 0.35)
    first = np.r_[:350, 14_500:16_000] if two_sets else np.arange(16_000)
    against = np.delete(rows, first, axis=0) if two_sets else None
    scores = oracle.scores_from("cosine", rows, np.arange(14_500, 16_000))
    due = np.sum(scores.max(axis=1) >= 0.9)
    table = graphbuild.dedup(
        rows[first], against=against, threshold=0.9, recall=0.97, method=method
    )
    assert due > 1400 and np.sum(~table["keep"].to_numpy()[-1500:]) >= 0.95 * due
