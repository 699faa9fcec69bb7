"""A batch of edges, as it passes from a back end to a writer."""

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


def node_dtype(nodes: int) -> np.dtype:
    """The type of `src` and `dst` in a graph of this many nodes."""
    return np.dtype(np.int32 if nodes <= 2**31 else np.int64)


def turned(edges: Edges, metric: "Metric") -> Edges:
    """The edges with scores in place of weights, or the reverse. A distance changes its sign.

    A search knows only scores. They are turned as they are written to a file, and as they are read.
    """
    return edges._replace(weight=metric.flipped(edges.weight))
