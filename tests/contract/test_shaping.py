"""Limits on neighbours equal a ranking in float64."""

import numpy as np

from tests import inputs, oracle


def case(seed):
    """Rows whose ties are exact in any order of summing, or that have none."""
    rng = np.random.default_rng(seed)
    count, dim = int(rng.integers(3, 260)), int(rng.choice([3, 17, 70]))
    rows = (inputs.clusters, inputs.ties, inputs.isotropic)[seed % 3](rng, count, dim)
    if seed % 6 == 0:
        rows = np.round(rows * 4)[rng.integers(1 + count // 8, size=count)]  # Copies.
    threshold = float(rng.choice([-1, 0, 0.5, 0.9, 1]))
    middle = int(rng.integers(1, count)) if rng.random() < 0.3 else None
    return rng, rows.astype(np.float32), threshold, middle


def shaped(build_rows, rows, threshold, middle, **settings):
    against = None if middle is None else rows[middle:]
    return build_rows(rows[:middle], threshold, against=against, **settings)


def test_a_cap_keeps_an_edge_that_is_among_the_best_of_either_end(build_rows, seeds, vary):
    for seed in seeds(18):
        rng, rows, threshold, middle = case(seed)
        k, scores = int(rng.choice([1, 2, 10, 1000])), oracle.cosines(rows, middle)
        graph = shaped(build_rows, rows, threshold, middle, max_neighbors=k, **vary(rng))
        oracle.check(graph, scores, oracle.reaching(scores, threshold) & oracle.best(scores, k))


def test_a_minimum_adds_each_nodes_best_below_the_threshold(build_rows, seeds, vary):
    for seed in seeds(18):
        rng, rows, threshold, middle = case(100 + seed)
        k, scores = int(rng.choice([1, 3, 40])), oracle.cosines(rows, middle)
        most = [None, k, k + 4][rng.integers(3)]
        settings = {"min_neighbors": k, "max_neighbors": most, **vary(rng)}
        graph = shaped(build_rows, rows, threshold, middle, **settings)
        due = oracle.reaching(scores, threshold) & oracle.best(scores, most or len(rows))
        oracle.check(graph, scores, due | oracle.best(scores, k))


def test_under_lsh_the_cap_ranks_what_it_finds_and_the_minimum_is_exact(build_rows, seeds, vary):
    for seed in seeds(9):
        rng, rows, threshold, middle = case(200 + seed)
        least, most = [(None, 3), (2, None), (2, 5)][(seed + seed // 3) % 3]
        settings = {"min_neighbors": least, "max_neighbors": most, **vary(rng)}
        graph = shaped(build_rows, rows, threshold, middle, lsh_splits=4, lsh_rounds=2, **settings)
        scores = oracle.cosines(rows, middle)
        found = oracle.reaching(scores, threshold) & oracle.collide(rows, 4, 2, 0)
        due = oracle.best(np.where(found, scores, -np.inf), most or len(rows))
        oracle.check(graph, scores, due | oracle.best(scores, least or 0))
