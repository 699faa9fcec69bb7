"""A directed graph's lists as two matrices, as UMAP and Faiss hold neighbours."""

import numpy as np

from graphbuild.errors import InputError
from graphbuild.export.memory import budget_beside
from graphbuild.export.scan import check_edge_count, damaged, opened, stored_edges
from graphbuild.graph.edges import turned
from graphbuild.graph.manifest import list_length
from graphbuild.graph.reader import StoredGraph, part_names, sides_of
from graphbuild.metrics import metric_of


def to_knn(graph: StoredGraph) -> tuple[np.ndarray, np.ndarray]:
    if not opened(graph).directed:
        raise InputError(
            f"{graph.path} is undirected, so it has no lists. Build it with k (--k) and without "
            "mutual, or use to_scipy()."
        )
    sides, metric = sides_of(graph), metric_of(graph.manifest)
    rows, k = len(sides.left), list_length(graph.manifest)
    budget_beside(rows * (12 * k + 8), "csr")
    indices, weights = np.full((rows, k), -1, np.int64), np.full((rows, k), np.nan, np.float32)
    filled = np.zeros(rows, np.int64)
    for edges in stored_edges(graph, part_names(graph)):
        src, dst, weight = turned(edges, metric)
        # A list is stored in one run and in order, but a batch may end inside it.
        starts = np.flatnonzero(np.diff(src, prepend=-1))
        sizes = np.diff(starts, append=len(src))
        try:
            rank = np.arange(len(src)) + np.repeat(filled[src[starts]] - starts, sizes)
            indices[src, rank], weights[src, rank] = dst - sides.right.start, weight
        except IndexError:
            raise damaged(graph, "it holds an impossible list") from None
        filled[src[starts]] += sizes
    check_edge_count(graph, int(filled.sum()))
    return indices, weights
