"""The CPU's kernels that only large tiles, wide codes or short rows reach."""

import numpy as np
import pytest

from graphbuild.backends.cpu import CpuBackend, instruction_sets
from graphbuild.tuning import Tuning
from tests import oracle

pytestmark = pytest.mark.parametrize("isa", instruction_sets())


@pytest.mark.parametrize(("width", "cells"), [(64, 1), (80, 40), (144, 5), (208, 20)])
def test_codes_of_any_width_lose_no_edge(build_rows, isa, width, cells):
    rng = np.random.default_rng(width)
    rows = rng.standard_normal((1100, 6)) @ rng.standard_normal((6, 200))
    rows += rng.standard_normal(rows.shape)
    tuning = Tuning(code_width=width, cells=cells)
    graph = build_rows(rows, 0.7, backend=CpuBackend(isa), tuning=tuning)
    scores = oracle.cosines(rows)
    assert graph.manifest["plan"]["code_width"] == width and graph.num_edges > 1000
    oracle.check(graph, scores, oracle.reaching(scores, 0.7))


@pytest.mark.parametrize("cells", [1, 12])
def test_short_rows_keep_their_inner_products_and_are_seldom_scored(build_rows, isa, cells):
    rng = np.random.default_rng(cells)
    rows = rng.standard_normal((1500, 4))
    rows *= rng.uniform(0.6, 1, (1500, 1)) / np.linalg.norm(rows, axis=1, keepdims=True)
    scores = oracle.scores_of("dot", rows)
    settings = {"metric": "dot", "backend": CpuBackend(isa), "tuning": Tuning(cells=cells)}
    graph = build_rows(rows, 0.8, **settings)
    oracle.check(graph, scores, scores >= 0.8)
    assert graph.manifest["candidates"] < np.sum(oracle.cosines(rows) >= 0.8) / 2 / 2
    lists = build_rows(rows, None, k=20, **settings).to_knn()[0]
    assert np.array_equal(lists, oracle.lists(scores, 20))
