"""A batch of edges, as it passes from a back end to a writer."""

from typing import NamedTuple

import numpy as np


class Edges(NamedTuple):
    src: np.ndarray
    dst: np.ndarray
    weight: np.ndarray  # float32

    def only(self, which: np.ndarray | slice) -> "Edges":
        return Edges(*(column[which] for column in self))


def node_dtype(nodes: int) -> np.dtype:
    """The type of `src` and `dst` in a graph of this many nodes."""
    return np.dtype(np.int32 if nodes <= 2**31 else np.int64)
