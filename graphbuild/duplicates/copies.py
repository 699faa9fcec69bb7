"""Vectors that occur many times. Only the first copy of each is searched for.

N copies would make N² / 2 edges, and the answer needs none of them. Every later copy is dropped: as
a duplicate of the first copy, or of the kept row that the first copy is a duplicate of.
"""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.threads import Threads
from graphbuild.metrics.base import Metric
from graphbuild.native import _io
from graphbuild.progress import Progress
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table


@dataclass(frozen=True)
class Copies:
    # For each repeated vector, its nodes in the order in which `dedup` takes them.
    groups: list[np.ndarray] = field(default_factory=list)

    @property
    def later(self) -> np.ndarray:
        """Every copy but the first of its group."""
        return np.concatenate([np.empty(0, np.int64), *(group[1:] for group in self.groups)])

    def of_some(self, nodes: np.ndarray) -> "Copies":
        """The groups whose first copy is one of these nodes."""
        chosen = np.isin(np.array([group[0] for group in self.groups], int), nodes, kind="table")
        return Copies(list(compress(self.groups, chosen)))


def find_copies(
    vectors: Vectors, ranks: np.ndarray, metric: Metric, least: float, many: int, threads: Threads
) -> Copies:
    """Finds the vectors that occur more than `many` times.

    A vector whose score with itself is below `least` is left out: its copies are no duplicates.
    """
    if (labels := vectors.labels) and labels.across:  # Copies with one label are no duplicates.
        return Copies()
    rows, hashes = vectors.rows, np.empty(vectors.count, np.uint64)

    def hash_rows(span: tuple[int, int]) -> None:
        block = rows.read(*span).reshape(-1).view(np.uint8)
        hashes[slice(*span)] = _io.hash_ids(np.arange(0, len(block) + 1, rows.row_bytes), block)
        if labels:
            hashes[slice(*span)] += labels.keys.read(*span)[:, 1]

    spans = list(rows.spans())
    with Progress("Looking for copies", len(spans)) as progress:
        threads.map(hash_rows, spans, progress)
    ordered = np.sort(hashes)
    common = np.unique(ordered[many:][ordered[many:] == ordered[:-many]])
    del ordered
    nodes = np.setdiff1d(np.flatnonzero(np.isin(hashes, common)), vectors.zero, True)
    nodes = nodes[np.lexsort((ranks[nodes], hashes[nodes]))]
    alike = np.split(nodes, np.flatnonzero(np.diff(hashes[nodes])) + 1) if len(nodes) else []
    if labels:
        alike = [group[labels.allow(group[:1], group)] for group in alike]
    linked = (group for group in alike if metric.reach(rows, group[:1], group[:1], least)[0])
    return Copies([_equal_to_first(rows, group) for group in linked])


def _equal_to_first(rows: Table, nodes: np.ndarray) -> np.ndarray:
    """The nodes whose rows equal the first one's. The others share only its hash."""
    first, step, same = rows.take(nodes[:1]), 1 + (1 << 22) // rows.row_bytes, []
    for start in range(0, len(nodes), step):
        same.append((rows.take(nodes[start : start + step]) == first).all(axis=1))
        heartbeat()
    return nodes[np.concatenate(same)]
