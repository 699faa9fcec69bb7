"""A list is the head of its node's ranking, so its last entry, the cut, tells what is on it.

With every node's cut in a table, each task decides alone, and nothing has to be sorted.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.methods.knn.lists import Lister
from graphbuild.vectors.table import Table

CUT_BYTES = 16  # For each node.


@dataclass(frozen=True, eq=False)
class Cuts:
    lister: Lister  # Its lists must be exact.
    table: Table  # Of each node: the score of its last entry, and that neighbour + 1, or 0.

    @classmethod
    def create(cls, lister: Lister, path: Path) -> "Cuts":
        return cls(lister, Table.create(path, np.float64, lister.space.rows.count, 2))

    def note(self, src: np.ndarray, dst: np.ndarray) -> None:
        """Takes entries in the lists' order. The rest of a list may follow in a later call."""
        ends = np.flatnonzero(np.diff(src, append=-1))
        last = self.lister.space.scores(src[ends], dst[ends])
        self.table.put(src[ends].astype(np.int64), np.stack([last, dst[ends] + 1], axis=1))

    def holds(self, owner: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Whether each `other` is on its `owner`'s list. `weights` are the pairs' rough scores."""
        last, past = self.table.take(owner).T
        scores, space = weights.astype(np.float64), self.lister.space
        near = np.flatnonzero(np.abs(scores - last) <= space.metric.error(scores))
        scores[near] = space.scores(owner[near], other[near])
        ranked = (scores > last) | ((scores == last) & (other < past))
        return (past > 0) & ranked & self.lister.admits(owner, other)

    def either_holds(self, edges: Edges) -> np.ndarray:
        src, dst, weights = edges
        return self.holds(src, dst, weights) | self.holds(dst, src, weights)
