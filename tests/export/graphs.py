"""Seeded random graphs, stored without a build, beside their matrices from SciPy."""

import numpy as np
import scipy.sparse

from graphbuild.graph.edges import Edges
from tests.graph.stored import store


def random_edges(seed, nodes, count, hubs=0):
    """At most `count` distinct pairs in no order, and `hubs` nodes that are linked to all."""
    rng = np.random.default_rng(seed)
    ends = rng.integers(0, max(1, nodes), (2, count))
    for hub in rng.choice(nodes, hubs, replace=False):
        ends = np.hstack([ends, [np.full(nodes, hub), np.arange(nodes)]])
    src, dst = np.sort(ends[:, ends[0] != ends[1]], axis=0)
    pairs = rng.permutation(np.unique(src * nodes + dst))
    src, dst = np.array(np.divmod(pairs, max(1, nodes)), np.int32)
    return Edges(src, dst, rng.uniform(0.1, 1, len(src)).astype(np.float32))


def stored(path, edges, ids, parts=3, **options):
    pieces = zip(*(np.array_split(column, parts) for column in edges), strict=True)
    return store(path, {f"t{n}": [Edges(*p)] for n, p in enumerate(pieces)}, ids, **options)


def symmetric(edges, nodes):
    upper = scipy.sparse.coo_array((edges.weight, (edges.src, edges.dst)), (nodes, nodes))
    matrix = (upper + upper.T).tocsr()
    matrix.sort_indices()
    return matrix


def normalized(matrix):
    looped = matrix.astype(np.float64) + scipy.sparse.eye_array(matrix.shape[0])
    scale = scipy.sparse.diags_array(looped.sum(axis=1) ** -0.5)
    result = (scale @ looped @ scale).tocsr()
    result.sort_indices()
    return result


def assert_same_matrix(found, wanted, tolerance=0):
    np.testing.assert_array_equal(found.indptr, wanted.indptr)
    np.testing.assert_array_equal(found.indices, wanted.indices)
    np.testing.assert_allclose(found.data, wanted.data, rtol=tolerance, equal_nan=False)
