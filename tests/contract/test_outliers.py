"""Long rows, zero rows and near-copies change no result."""

import numpy as np
import pyarrow as pa
import pytest

from graphbuild.tuning import Tuning
from tests import inputs, oracle


def with_outliers(rng, count):
    rows = inputs.clusters(rng, count, 20).astype(np.float32)
    rows *= rng.uniform(0.9, 1, (count, 1)) / np.linalg.norm(rows, axis=1, keepdims=True)
    rows[rng.integers(count, size=count // 5)] = 0
    rows[rng.integers(count, size=2)] = rng.standard_normal((2, 20)) * rng.choice([0.4, 20], (2, 1))
    return rows


def dot_case(seed):
    rng = np.random.default_rng(seed)
    rows, middle = with_outliers(rng, 560), int(rng.integers(1, 560)) if seed % 3 == 1 else None
    scores, columns = oracle.scores_of("dot", rows, middle), {"embedding": list(rows)}
    settings = {"metric": "dot"}
    if seed % 3 == 2:
        columns["label"] = labels = rng.integers(3, size=len(rows))
        scores[labels[:, None] == labels], settings["across"] = -np.inf, "label"
    table = pa.table(columns)
    against = table[middle:] if middle else None
    return rng, table[:middle], middle, scores, settings | {"against": against}


def test_lists_under_dot_equal_float64s_beside_long_and_zero_rows(build_rows, seeds, vary):
    for seed in seeds(12):
        rng, table, middle, scores, settings = dot_case(seed)
        k, least = int(rng.choice([1, 7, 60])), [None, None, -0.1, 0.5][seed % 4]
        found = build_rows(table, least, k=k, **settings, **vary(rng)).to_knn()[0]
        true = oracle.lists(np.where(scores >= (least or -1e9), scores, -np.inf)[:middle], k)
        assert np.array_equal(np.where(found < 0, -1, found + (middle or 0)), true), seed


def test_thresholds_under_dot_keep_the_edges_of_long_rows_in_every_method(build_rows, seeds, vary):
    methods = [{}, {"recall": 0.9, "method": "cells"}, {"recall": 0.9, "method": "lsh"}, {}]
    for seed in seeds(12):
        rng, table, _, scores, settings = dot_case(seed)
        graph = build_rows(table, 0.6, **settings, **methods[seed % 4], **vary(rng))
        src, dst, _ = oracle.stored(graph)
        assert (scores[src, dst] >= 0.6).all() and len(np.unique(src * 560 + dst)) == len(src)
        recall = 2 * len(src) / (scores >= 0.6).sum()
        assert recall == pytest.approx(graph.recall) and recall >= (0.9 if methods[seed % 4] else 1)


def test_a_top_up_finds_the_edges_of_long_rows_once(build_rows):
    rows, careless = (
        with_outliers(np.random.default_rng(3), 560),
        Tuning(aim=50, top_ups=0, cells=9),
    )
    graph = build_rows(rows, 0.3, metric="dot", recall=0.99, method="cells", tuning=careless)
    assert graph.manifest["plan"]["top_ups"] == 1
    due = np.nonzero(np.triu(oracle.scores_of("dot", rows) >= 0.3))
    assert np.array_equal(oracle.stored(graph)[:2], due)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_the_lists_of_near_copies_equal_float64s(build_rows, seeds, vary, metric):
    for seed in seeds(6):
        rng = np.random.default_rng(seed)
        rows = inputs.isotropic(rng, 400, dim := int(rng.choice([5, 64, 300])))
        rows[::2] = rows[0] + 10.0 ** -(2 + seed % 3) * inputs.isotropic(rng, 200, dim)
        rows = (rows * 10.0 ** rng.choice([0, -22, 19])).astype(np.float32)
        found = build_rows(rows, None, k=5, metric=metric, **vary(rng)).to_knn()[0]
        assert np.array_equal(found, oracle.lists(oracle.scores_of(metric, rows), 5)), seed
