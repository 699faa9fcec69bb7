"""The CPU's kernels that only large tiles, wide codes, short rows or a local join reach."""

import numpy as np
import pytest

from graphbuild.backends.cpu import CpuBackend, instruction_sets
from graphbuild.tuning import Tuning
from graphbuild.vectors.table import Table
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


@pytest.mark.parametrize(("mapped", "dtype"), [(True, np.uint32), (False, np.uint64)])
def test_a_local_join_ranks_every_node_within_two_links(tmp_path, isa, mapped, dtype):
    rng, count = np.random.default_rng(0), 3000
    codes = rng.integers(-63, 64, (count, 128), np.int8)
    links = rng.integers(1, count + 1, (count, 14)) * (rng.random((count, 14)) < 0.9)
    links[:20, 1:], links[1, 0] = 0, 2  # Some have few candidates, and one has only itself.
    tables = []
    for name, values in (("links", links.astype(dtype)), ("fine", codes)):
        tables.append(Table.create(tmp_path / name, values.dtype, *values.shape).held(mapped))
        tables[-1].write(0, values)

    found = CpuBackend(isa).nearest_linked(*tables, np.arange(200), 16)
    for node, own in enumerate(found):
        near = links[node][links[node] > 0] - 1
        others = np.setdiff1d(np.append(near, links[near] - 1), [-1, node])
        squares = ((codes[others].astype(int) - codes[node]) ** 2).sum(axis=1)
        wanted = others[np.argsort(squares, kind="stable")][:16]
        assert sorted(own) == [-1] * (16 - len(wanted)) + sorted(wanted)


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
