"""Decides which rows are kept, in a few passes over the edges and with no copy of them on disk.

A row is kept if no kept row before it is linked to it. Each pass holds the edges among the first
undecided rows, as many as fit, and so decides those rows. It also drops each row that follows a
kept neighbour, and keeps each whose earlier neighbours are all dropped. Where edges are many, the
first rows drop most of the others, and the edges that are left fit in the next pass.
"""

import threading
from dataclasses import replace
from itertools import count

import numpy as np

from graphbuild.duplicates.copies import Copies
from graphbuild.duplicates.crowds import NO_CUT, CrowdOrder, Crowds
from graphbuild.duplicates.matches import Matches, among_kept
from graphbuild.duplicates.pairs import Pairs
from graphbuild.execute.budget import Budget
from graphbuild.export.scan import SCAN_BYTES
from graphbuild.graph.edges import Edges
from graphbuild.native import _export

LEAST_KEYS = 2_000_000
LEAST_BYTES = SCAN_BYTES + 8 * LEAST_KEYS  # With one reader.
GROWTH = 4  # Of the edges held, from one pass to the next.


def matches_of(
    pairs: Pairs,
    ranks: np.ndarray,
    copies: Copies,
    crowds: Crowds | None,
    budget: Budget,
    first_edges: int,
    dropped: np.ndarray | None = None,
) -> Matches:
    """What each row is a duplicate of. The first pass holds `first_edges`, if the budget allows.

    The `dropped` nodes are known to be duplicates of other rows than these.
    """
    fates, order = np.zeros(len(ranks), np.uint8), None
    for nodes in (copies.later, dropped):
        if nodes is not None:
            fates[ranks[nodes]] = _export.DROPPED
    if crowds:
        crowds, budget = crowds.within(budget)
    matches = Matches(pairs.metric, crowds.space.rows if crowds else pairs.rows, len(ranks))
    if crowds:  # A later copy may match a row that is kept after the first.
        nodes = np.append(crowds.nodes, copies.of_some(crowds.nodes).later.astype(np.int32))
        order = CrowdOrder(replace(crowds, nodes=nodes), ranks, fates, matches)
    threads = budget.threads_for(2 * SCAN_BYTES)
    most = min(max(LEAST_KEYS, (budget.spare - threads * SCAN_BYTES) // 8), 2 * pairs.count + 2)
    for number in count():
        held = _Pass(fates, ranks, min(first_edges * GROWTH**number, most))
        pairs.scan(held.take, f"Choosing rows, pass {number + 1}", threads, weights=False)
        undecided = held.decide(order)
        del held
        if not undecided:
            break
    kept = (fates == _export.KEPT)[ranks]
    among_kept(matches, pairs, ranks, kept, copies, budget.threads_for(SCAN_BYTES))
    return matches


class _Pass:
    """One pass over the edges. It holds those between undecided rows, each as a 64-bit key.

    Keys sort by the rank of the edge's later row. When the buffer is full, the pass lowers its cut,
    and from then on holds only the keys below it.
    """

    def __init__(self, fates: np.ndarray, ranks: np.ndarray, room: int) -> None:
        self._fates, self._ranks, self._lock = fates, ranks, threading.Lock()
        self._keys, self._count, self._cut = np.empty(room, np.uint64), 0, NO_CUT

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

    def decide(self, crowds: CrowdOrder | None) -> int:
        """Keeps or drops every row that it can, and returns how many are still undecided."""
        keys = self._keys[: self._count]
        keys.sort()
        if crowds:
            keys = crowds.decide(keys, self._cut)
        return _export.decide(self._fates, keys, self._cut)

    def _shrink(self, most: int) -> None:
        """Makes room, by leaving at most this many keys."""
        self._count = _export.discard_decided(self._fates, self._keys[: self._count])
        if self._count > most:
            self._keys[: self._count].partition(most)
            self._count, self._cut = most, int(self._keys[most])
