"""Joins and top-k for a metric that the kernels cannot score: they filter, and NumPy scores."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from graphbuild.backends.protocol import Space, Tiles
from graphbuild.graph.edges import Edges


def join(
    kernels: Callable[[Space, Tiles], Iterator[Edges]], space: Space, tiles: Tiles
) -> Iterator[Edges]:
    # Every cosine reaches -1, so the kernels return all the pairs that pass the filter.
    filtering = space.filtering_at(tiles.threshold)
    for src, dst, _ in kernels(filtering, replace(tiles, threshold=-1.0, best=0)):
        scores = space.scores(src, dst)
        kept = scores >= space.metric.least(tiles.threshold)
        yield Edges(src[kept], dst[kept], scores[kept].astype(np.float32))


class Best:
    """Keeps each node's `k` best pairs, with the interface of the native `Best`."""

    def __init__(self, space: Space, nodes: np.ndarray, k: int) -> None:
        self._space, self._nodes, self._k, self.held = space, nodes, k, 0
        self._kept: tuple[np.ndarray, ...] = (nodes[:0], nodes[:0], np.empty(0))

    def offer(self, src: np.ndarray, dst: np.ndarray, weights: np.ndarray) -> None:
        new = self._nodes.searchsorted(src), dst, self._space.scores(src, dst)
        owners, dst, scores = map(np.append, self._kept, new)
        order = np.lexsort((dst, -scores, owners))
        order = order[_ranks(owners[order]) < self._k]
        self._kept, self.held = (owners[order], dst[order], scores[order]), len(order)

    def read(self, sizes: np.ndarray, dst: np.ndarray, scores: np.ndarray) -> None:
        owners, dst[:], scores[:] = self._kept
        sizes[:] = np.bincount(owners, minlength=len(sizes))


def _ranks(ascending: np.ndarray) -> np.ndarray:
    return np.arange(len(ascending)) - ascending.searchsorted(ascending)
