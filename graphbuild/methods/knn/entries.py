"""Some nodes' lists of neighbours, as flat arrays."""

from typing import NamedTuple

import numpy as np


class Lists(NamedTuple):
    """Entries by ascending `src`, each node's best first."""

    src: np.ndarray
    dst: np.ndarray
    scores: np.ndarray  # float32

    @property
    def ends(self) -> np.ndarray:
        """The last entry of each list."""
        return np.flatnonzero(np.diff(self.src, append=-1))

    @property
    def ranks(self) -> np.ndarray:
        """Each entry's place on its list, from 0."""
        return np.arange(len(self.src)) - self.src.searchsorted(self.src)

    def only(self, which: np.ndarray) -> "Lists":
        return Lists(*(column[which] for column in self))

    def keys(self, nodes: int) -> np.ndarray:
        """One number for each entry, in a graph of so many nodes."""
        return self.src.astype(np.uint64) * np.uint64(nodes) + self.dst.astype(np.uint64)

    @classmethod
    def joined(cls, parts: "list[Lists]") -> "Lists":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))
