"""A directed graph's lists as two matrices, as UMAP and Faiss hold neighbours."""

from collections.abc import Callable

import numpy as np

from graphbuild.errors import InputError
from graphbuild.export.memory import budget_beside, check_mode
from graphbuild.export.scan import check_edge_count, damaged, opened, stored_edges
from graphbuild.graph.edges import turned
from graphbuild.graph.manifest import list_length
from graphbuild.graph.reader import StoredGraph, part_names, sides_of
from graphbuild.metrics import metric_named, metric_of

Lists = tuple[np.ndarray, np.ndarray]


def shaped(
    lists: Callable[[], Lists], metric: str, two_sets: bool, mode: str, include_self: bool
) -> Lists:
    """What `lists` gives, as distances and with each row itself if those are asked for."""
    check_mode(mode, metric)
    if include_self and (two_sets or metric == "dot"):
        cause = "With two sets" if two_sets else "Under the inner product"
        raise InputError(f"{cause} a row is not its own best neighbour. Leave out include_self.")
    (indices, weights), is_distance = lists(), metric_named(metric).is_distance
    if include_self:
        indices = np.column_stack([np.arange(len(indices)), indices])
        weights = np.insert(weights, 0, 0 if is_distance else 1, axis=1)
    if mode == "distance" and not is_distance:
        np.subtract(1, weights, out=weights)
    return indices, weights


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
