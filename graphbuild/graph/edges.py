"""A batch of edges, as it passes from a back end to a writer."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from graphbuild.metrics.base import Metric


class Edges(NamedTuple):
    src: np.ndarray
    dst: np.ndarray
    weight: np.ndarray  # float32

    def only(self, which: np.ndarray | slice) -> "Edges":
        return Edges(*(column[which] for column in self))

    def keys(self, nodes: int) -> np.ndarray:
        """One number for each ordered pair, in a graph of so many nodes."""
        return self.src.astype(np.uint64) * np.uint64(nodes) + self.dst.astype(np.uint64)

    def runs(self) -> np.ndarray:
        """Where each run of edges with one `src` starts, and then the end."""
        changes = np.flatnonzero(self.src[1:] != self.src[:-1]) + 1
        return (
            np.concatenate([[0], changes, [len(self.src)]]) if len(self.src) else np.zeros(1, int)
        )

    def ranks(self) -> np.ndarray:
        """Each edge's place in its run, from 0."""
        runs = self.runs()
        return np.arange(len(self.src)) - runs[:-1].repeat(np.diff(runs))

    @classmethod
    def joined(cls, batches: Iterable["Edges"]) -> "Edges":
        none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)
        return cls(*map(np.concatenate, zip(none, *batches, strict=True)))


def node_dtype(nodes: int) -> np.dtype:
    """The type of `src` and `dst` in a graph of this many nodes."""
    return np.dtype(np.int32 if nodes <= 2**31 else np.int64)


def turned(edges: Edges, metric: "Metric") -> Edges:
    """The edges with scores in place of weights, or the reverse. A distance changes its sign.

    A search knows only scores. They are turned as they are written to a file, and as they are read.
    """
    return edges._replace(weight=metric.flipped(edges.weight))
