"""Decides which rows are kept, in a few passes over the edges and with no copy of them on disk.

A row is kept if no kept row before it is linked to it. Each pass holds the edges among the first
undecided rows, as many as fit, and so decides those rows. It also drops each row that follows a
kept neighbour, and keeps each whose earlier neighbours are all dropped. Where edges are many, the
first rows drop most of the others, and the edges that are left fit in the next pass.
"""

import threading
from itertools import count

import numpy as np

from graphbuild.duplicates.pairs import Pairs
from graphbuild.execute.budget import Budget
from graphbuild.export.scan import SCAN_BYTES
from graphbuild.graph.edges import Edges
from graphbuild.native import _export

LEAST_BYTES = SCAN_BYTES + 16_000_000  # One reader, and two million edges.
GROWTH = 4  # Of the edges held, from one pass to the next.


def kept_rows(
    pairs: Pairs,
    ranks: np.ndarray,
    budget: Budget,
    first_edges: int,
    dropped: np.ndarray | None = None,
) -> np.ndarray:
    """Whether each node is kept. The first pass holds `first_edges`, if the budget allows.

    The `dropped` nodes are known to be duplicates of other rows than these.
    """
    threads = budget.threads_for(2 * SCAN_BYTES)
    most = min((budget.spare - threads * SCAN_BYTES) // 8, 2 * pairs.graph.num_edges + 2)
    fates, room = np.zeros(len(ranks), np.uint8), first_edges
    if dropped is not None:
        fates[ranks[dropped]] = _export.DROPPED
    for number in count(1):
        held = _Pass(fates, ranks, min(room, most))
        pairs.scan(held.take, f"Choosing rows, pass {number}", threads, weights=False)
        if not held.decide():
            break
        room = min(GROWTH * room, most)
        del held
    return (fates == _export.KEPT)[ranks]


class _Pass:
    """One pass over the edges. It holds those between undecided rows, each as a 64-bit key.

    Keys sort by the rank of the edge's later row. When the buffer is full, the pass lowers its cut,
    and from then on holds only the keys below it.
    """

    def __init__(self, fates: np.ndarray, ranks: np.ndarray, room: int) -> None:
        self._fates, self._ranks, self._lock = fates, ranks, threading.Lock()
        self._keys, self._count, self._cut = np.empty(room, np.uint64), 0, 2**64 - 1

    def take(self, edges: Edges) -> None:
        step = len(self._keys) // 2
        for start in range(0, len(edges.src), step):
            src, dst, _ = edges.only(slice(start, start + step))
            with self._lock:
                if self._count + len(src) > len(self._keys):
                    self._shrink(step)
                self._count += _export.hold_undecided(
                    self._fates, self._ranks, src, dst, self._cut, self._keys[self._count :]
                )

    def decide(self) -> int:
        """Keeps or drops every row that it can, and returns how many are still undecided."""
        keys = self._keys[: self._count]
        keys.sort()
        return _export.decide(self._fates, keys, self._cut)

    def _shrink(self, most: int) -> None:
        """Makes room, by leaving at most this many keys."""
        self._count = _export.discard_decided(self._fates, self._keys[: self._count])
        if self._count > most:
            self._keys[: self._count].partition(most)
            self._count, self._cut = most, int(self._keys[most])
