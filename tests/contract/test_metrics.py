"""Under every metric, thresholds and lists equal float64's, however the work is cut."""

import numpy as np
import pytest

from tests import inputs, oracle

METRICS = ("cosine", "euclidean", "dot")


def far_away(rng, count, dim):
    return 1e5 + inputs.clusters(rng, count, dim)


def unequal(rng, count, dim):
    return inputs.clusters(rng, count, dim) * 10 ** rng.uniform(-2, 2, (count, 1))


def one_huge(rng, count, dim):
    return inputs.isotropic(rng, count, dim) * np.where(np.arange(count) == 1, 1e9, 1)[:, None]


def copies(rng, count, dim):
    return rng.integers(-3, 4, (4, dim))[rng.integers(4, size=count)]


# Their ties are exact in any order of summing, or they have none.
SHAPES = (inputs.ties, unequal, far_away, copies, inputs.clusters, one_huge, inputs.isotropic)


def case(seed, metric, salt):
    """Rows, the size of the first set if there are two, their scores, and a pair's own score."""
    rng = np.random.default_rng([seed, METRICS.index(metric), salt])
    count, dim = int(rng.integers(12, 260)), int(rng.choice([3, 17, 70]))
    shape = SHAPES[(seed + salt) % len(SHAPES)]
    shape = inputs.clusters if (shape, metric) == (far_away, "cosine") else shape
    rows = shape(rng, count, dim).astype(rng.choice([np.float32, np.float64]))
    rows = rows.astype(np.float16) if shape in (copies, inputs.isotropic) else rows
    middle = int(rng.integers(1, count)) if rng.random() < 0.3 else None
    scores = oracle.scores_of(metric, rows, middle)
    share = rng.choice([0.2, 0.8, 0.98])
    tied = np.quantile(np.append(scores[scores > -np.inf], 0), share, method="lower")
    return rng, rows, middle, scores, float(tied)


def reaching(metric, rows, scores, least):
    lengths = np.linalg.norm(rows.astype(np.float64), axis=1)
    scale = {"cosine": 1, "euclidean": -least, "dot": np.outer(lengths, lengths)}[metric]
    return scores >= least - oracle.TIE * scale


@pytest.fixture
def build(build_rows):
    def build(metric, rows, middle, least, **settings):
        threshold = least if least is None or metric != "euclidean" else -least
        against = None if middle is None else rows[middle:]
        return build_rows(rows[:middle], threshold, metric=metric, against=against, **settings)

    return build


def share_found(graph, metric, rows, scores, due):
    src, dst, weight = oracle.stored(graph)
    oracle.check_weights(metric, rows, scores, src, dst, weight)
    assert due[src, dst].all() and (graph.directed or (src < dst).all())
    assert len(set(zip(src, dst, strict=True))) == len(src) == graph.num_edges
    return len(src) / due.sum() * (2 - graph.directed) if due.any() else 1


@pytest.mark.parametrize("metric", METRICS)
def test_exact_lists_equal_float64s_ties_included(build, seeds, vary, metric):
    for seed in seeds(14):
        rng, rows, middle, scores, tied = case(seed, metric, 0)
        k, least = int(rng.choice([1, 4, 15, 300])), tied if seed % 4 == 3 else None
        graph = build(metric, rows, middle, least, k=k, **vary(rng))
        if least is not None:
            scores = np.where(reaching(metric, rows, scores, least), scores, -np.inf)
        true, (indices, weights) = oracle.lists(scores[:middle], k), graph.to_knn()
        assert np.array_equal(np.where(indices < 0, -1, indices + (middle or 0)), true), seed
        assert np.array_equal(np.isnan(weights), true < 0)
        owners = np.nonzero(true >= 0)[0]
        oracle.check_weights(metric, rows, scores, owners, true[true >= 0], weights[true >= 0])
        assert (graph.manifest["format_version"], graph.recall_low) == (2, 1)


@pytest.mark.parametrize("metric", METRICS[1:])
def test_a_threshold_gives_float64s_edges_in_every_method(build, seeds, vary, metric):
    methods = [{}, {"lsh_splits": 3, "lsh_rounds": 2}]
    methods += [{"recall": 0.8, "method": method} for method in ("cells", "lsh")]
    for seed in seeds(16):
        rng, rows, middle, scores, least = case(seed, metric, 1)
        graph = build(metric, rows, middle, least, **methods[seed % 4], **vary(rng))
        due = reaching(metric, rows, scores, least)
        recall = share_found(graph, metric, rows, scores, due)
        assert graph.recall == pytest.approx(recall) and graph.manifest["format_version"] == 2
        if seed % 4 == 1:
            assert (
                share_found(graph, metric, rows, scores, due & oracle.collide(rows, 3, 2, 0)) == 1
            )
        else:
            assert recall >= methods[seed % 4].get("recall", 1)


@pytest.mark.parametrize("metric", METRICS)
def test_mutual_pairs_caps_and_minimums_follow_the_lists(build, seeds, vary, metric):
    for seed in seeds(9):
        rng, rows, middle, scores, least = case(seed, metric, 3)
        if seed % 3 == 0:
            scores, due = oracle.scores_of(metric, rows), np.zeros((len(rows), len(rows) + 1), bool)
            np.put_along_axis(due, oracle.lists(scores, 4), True, axis=1)
            graph = build(metric, rows, None, None, k=4, mutual=True, **vary(rng))
            due = due[:, :-1] & due[:, :-1].T
        else:
            rule = "max_neighbors" if seed % 3 == 1 else "min_neighbors"
            graph = build(metric, rows, middle, least, **{rule: 4}, **vary(rng))
            both = np.logical_and if seed % 3 == 1 else np.logical_or
            due = both(reaching(metric, rows, scores, least), oracle.best(scores, 4))
        assert share_found(graph, metric, rows, scores, due) == 1 and not graph.directed


@pytest.mark.parametrize("metric", METRICS)
def test_approximate_lists_hold_true_weights_and_report_their_recall(build, seeds, vary, metric):
    for seed in seeds(6):
        rng, rows, middle, scores, _ = case(seed, metric, 4)
        how = {"lsh_splits": 2} if seed % 3 == 2 else {"recall": 0.8, "method": "cells"}
        graph = build(metric, rows, middle, None, k=5, **how, **vary(rng))
        share_found(graph, metric, rows, scores, scores > -np.inf)
        true, found = oracle.lists(scores[:middle], 5), graph.to_knn()[0]
        held = (true[:, :, None] == found[:, None] + (middle or 0)) & (found[:, None] >= 0)
        recall = held.sum() / (true >= 0).sum()
        assert graph.recall == pytest.approx(recall) and recall >= how.get("recall", 0)


def test_center_moves_zero_rows_too_where_they_are_points(build, seeds):
    rows = np.random.default_rng(0).integers(0, 3, (64, 4)).astype(np.float32)
    rows[::8] = 0
    for metric in METRICS[1:]:
        true = oracle.lists(oracle.scores_of(metric, rows - rows.mean(axis=0)), 3)
        assert np.array_equal(build(metric, rows, None, None, k=3, center=True).to_knn()[0], true)
