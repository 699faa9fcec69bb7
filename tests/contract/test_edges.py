"""The graph is float64's, whatever the input and however the work is cut."""

import numpy as np
import pytest

from graphbuild.tuning import Tuning
from tests import inputs, oracle

THRESHOLDS = (-1, -0.5, 0, 0.3, 0.5, 0.8, 0.95, 0.999, 0.9999999, 1)


def case(seed, salt):
    rng = np.random.default_rng([seed, salt])
    count, dim = int(rng.integers(3, 330)), int(rng.choice([1, 2, 3, 7, 16, 17, 50, 129, 301]))
    rows = inputs.SHAPES[seed % len(inputs.SHAPES)](rng, count, dim)
    return rng, rows.astype(rng.choice([np.float32, np.float64])), float(rng.choice(THRESHOLDS))


def test_a_complete_graph_equals_float64s(build_rows, seeds, vary):
    for seed in seeds(42):
        rng, rows, threshold = case(seed, 0)
        scores = oracle.cosines(rows)
        graph = build_rows(rows, threshold, **vary(rng))
        oracle.check(graph, scores, oracle.reaching(scores, threshold))
        assert (graph.method, graph.recall_low) == ("exact", 1)


def test_hand_set_lsh_gives_the_edges_that_nsls_hash_brings_together(build_rows, seeds, vary):
    for seed in seeds(21):
        rng, rows, threshold = case(seed, 1)
        splits, rounds = int(rng.choice([1, 4, 32, 33, 256])), int(rng.choice([1, 3, 11]))
        settings = {"lsh_splits": splits, "lsh_rounds": rounds, "random_seed": seed}
        graph = build_rows(rows, threshold, **settings, **vary(rng))
        scores = oracle.cosines(rows)
        due = oracle.reaching(scores, threshold)
        oracle.check(graph, scores, due & oracle.collide(rows, splits, rounds, seed))
        # So few nodes are all audited, which makes the reported recall exact.
        assert graph.recall == pytest.approx(oracle.check_subset(graph, scores, due))


@pytest.mark.parametrize("method", ["lsh", "cells"])
def test_a_recall_target_is_reached_with_no_false_edge(build_rows, seeds, vary, method):
    for seed in seeds(14):
        rng, rows, threshold = case(seed, 2)
        graph = build_rows(rows, threshold, recall=0.9, method=method, **vary(rng))
        scores = oracle.cosines(rows)
        recall = oracle.check_subset(graph, scores, oracle.reaching(scores, threshold))
        assert recall >= 0.9 and graph.recall == pytest.approx(recall)


def test_far_coarse_cells_are_skipped_and_no_edge_is_lost(build_rows, seeds):
    for seed in seeds(4):
        rng = np.random.default_rng(seed)
        rows, middle = rng.standard_normal((900, 3)), (None, 400)[seed % 2]
        tuning = Tuning(cells=150, coarse=True, group_rows=20, smallest_task=2e5, tasks=9)
        against = {"against": rows[middle:]} if middle else {}
        graph = build_rows(rows[:middle], 0.97, tuning=tuning, **against)
        scores = oracle.cosines(rows, middle)
        oracle.check(graph, scores, oracle.reaching(scores, 0.97))
        assert graph.manifest["plan"]["coarse_cells"] == 12


def test_against_links_only_pairs_between_the_sets(build_rows, seeds, vary):
    for seed in seeds(14):
        rng, rows, threshold = case(seed, 3)
        middle, splits = int(rng.integers(1, len(rows))), seed % 2 * 3
        settings = {"against": rows[middle:], "lsh_splits": splits, "lsh_rounds": 2}
        graph = build_rows(rows[:middle], threshold, **settings, **vary(rng))
        scores = oracle.cosines(rows, middle)
        due = oracle.reaching(scores, threshold)
        oracle.check(graph, scores, due & oracle.collide(rows, splits, 2, 0) if splits else due)


def test_center_builds_the_graph_of_the_rows_less_their_mean(build_rows, seeds, vary):
    for seed in seeds(3):
        rng = np.random.default_rng(seed)
        rows = inputs.cone(rng, 200, 20).astype(np.float32)
        rows[::50] = 0
        live = rows.any(axis=1, keepdims=True)
        scores = oracle.cosines((rows - rows.sum(axis=0, dtype=np.float64) / live.sum()) * live)
        graph = build_rows(rows, 0.7, center=True, **vary(rng))
        oracle.check(graph, scores, oracle.reaching(scores, 0.7))


@pytest.mark.parametrize("count", [0, 1, 2])
def test_no_row_one_row_and_two_rows_make_graphs(build_rows, seeds, count):
    rows = np.ones((count, 5), np.float32)
    for settings in ({}, {"lsh_splits": 4}, {"recall": 0.9, "method": "lsh"}, {"min_neighbors": 2}):
        scores = oracle.cosines(rows)
        oracle.check(build_rows(rows, 1, **settings), scores, oracle.reaching(scores, 1))


def test_zero_vectors_and_orthogonal_rows_give_no_edge(build_rows, seeds):
    assert build_rows(np.zeros((40, 8)), -1).num_edges == 0
    assert build_rows(np.zeros((40, 8)), -1, lsh_splits=2, min_neighbors=1).num_edges == 0
    graph = build_rows(np.eye(70), 1e-9)
    assert (graph.num_nodes, len(oracle.stored(graph)[0])) == (70, 0)


def test_pairs_a_hair_from_the_threshold_are_settled_in_float64(build_rows, seeds):
    rng = np.random.default_rng(0)
    for threshold, dim in ((0.95, 200), (0.1, 33), (-0.7, 768), (0.999999, 64)):
        a, b = np.linalg.qr(rng.standard_normal((dim, 2)))[0].T
        near = threshold + np.array([0, 1e-13, -1e-13, -1e-11, 1e-11, -1e-9, 1e-9, -1e-7, 1e-7])
        rows = np.outer(near, a) + np.outer(np.sqrt(1 - near**2), b)
        _, dst, _ = oracle.stored(build_rows(a[None], threshold, against=rows))
        assert dst.tolist() == [1, 2, 3, 5, 7, 9]


def test_one_giant_bucket_is_just_more_tiles(build_rows, seeds, vary):
    rng = np.random.default_rng(0)
    rows = 1 + 1e-3 * rng.standard_normal((500, 12))
    scores = oracle.cosines(rows)
    graph = build_rows(rows, 0.999999, lsh_splits=2, lsh_rounds=2, **vary(rng))
    assert graph.manifest["buckets"]["largest"] == len(rows)
    oracle.check(graph, scores, oracle.reaching(scores, 0.999999))


def test_rows_whose_squares_leave_float64_still_have_a_cosine(build_rows, seeds):
    rng = np.random.default_rng(0)
    rows = inputs.clusters(rng, 80, 9) * 10.0 ** rng.choice([-300, -170, 0, 170, 300], (80, 1))
    scores = oracle.cosines(rows)
    oracle.check(build_rows(rows, 0.9), scores, oracle.reaching(scores, 0.9))
