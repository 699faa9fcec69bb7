"""Decides among crowded rows, whose edges with each other are never written.

A run of them, in the order of preference, is cut in two. The first half is decided, the second half
is searched against the rows that the first has kept, and then it is decided too. So each row meets
each row that was kept before it once, and meets other rows only in a small block of undecided ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.protocol import Space
from graphbuild.backends.resources import Resources
from graphbuild.duplicates.matches import Matches
from graphbuild.execute.budget import Budget
from graphbuild.export.scan import SCAN_BYTES
from graphbuild.graph.edges import Edges
from graphbuild.index.groups import group_rows
from graphbuild.native import _export
from graphbuild.progress import Progress
from graphbuild.search.collectors.passing import PassingCollector
from graphbuild.search.engine import Queries, search
from graphbuild.search.tiles.between import Between

JOIN_BYTES = 48_000_000  # What a thread holds for a join.
NO_CUT = 2**64 - 1


@dataclass(frozen=True, eq=False)
class Crowds:
    nodes: np.ndarray  # int32
    space: Space
    threshold: float
    resources: Resources

    def within(self, budget: Budget) -> tuple["Crowds", Budget]:
        """With the tables mapped that fit in half of the budget, and what is left of that."""
        budget = replace(budget, threads=budget.threads_for(JOIN_BYTES + 2 * SCAN_BYTES))
        budget = budget.take(min(budget.threads * JOIN_BYTES, budget.spare // 2))
        resources = replace(self.resources, budget=budget, backend=self.resources.backend.host)
        codes = resources.mapped(self.space.codes, budget.spare // 2)
        rows = resources.mapped(self.space.rows, budget.spare // 2 + codes.mapped_bytes)
        held = replace(self, space=replace(self.space, rows=rows, codes=codes), resources=resources)
        return held, budget.take(codes.mapped_bytes + rows.mapped_bytes)

    def join(
        self, left: np.ndarray, right: np.ndarray | None, take: Callable[[Edges], None], best: int
    ) -> None:
        most = group_rows(self.space.rows, self.resources.tuning)
        tiles = Between.lists(left, right, self.threshold, most, best)
        search(self.space, Queries(), tiles, PassingCollector(self.threshold, take, self.resources))


class CrowdOrder:
    """The crowded rows by rank. It sets their `fates`, and offers them their `matches`."""

    def __init__(self, crowds: Crowds, ranks: np.ndarray, fates: np.ndarray, matches: Matches):
        self._crowds, self._ranks, self._fates, self._matches = crowds, ranks, fates, matches
        self._nodes = crowds.nodes[np.argsort(ranks[crowds.nodes])]
        self._places, self._decided = ranks[self._nodes], 0
        self._keys = np.empty(0, np.uint64)

    def decide(self, keys: np.ndarray, cut: int) -> np.ndarray:
        """Decides the crowded rows before a pass's cut, along with the rows between them.

        `keys` are the pass's, ascending. Those that it has not come to are returned.
        """
        start, stop = self._decided, int(self._places.searchsorted(cut >> 32))
        self._keys, self._decided = keys, stop
        with Progress("Choosing among crowds", stop - start) as progress:
            self._match(stop, len(self._nodes), self._kept(start, stop, progress))
        later = self._places[stop:]
        self._fates[later[self._fates[later] != _export.DROPPED]] = _export.WAITING
        keys, self._keys = self._keys, keys[:0].copy()
        return keys

    def _kept(self, start: int, stop: int, progress: Progress) -> np.ndarray:
        """The nodes that are kept of a run, which has met all that were kept before it."""
        undecided = np.flatnonzero(self._fates[self._places[start:stop]] != _export.DROPPED)
        if len(undecided) > self._crowds.resources.tuning.dedup_block:
            middle = start + int(undecided[len(undecided) // 2])
            del undecided
            self._match(middle, stop, first := self._kept(start, middle, progress))
            return np.append(first, self._kept(middle, stop, progress))
        progress.advance(stop - start)
        if not len(undecided):
            return self._nodes[:0]
        kept, run = self._kept_of_block(self._nodes[start + undecided]), self._nodes[start:stop]
        dropped = run[self._fates[self._places[start:stop]] == _export.DROPPED]
        if len(kept) and len(dropped):
            self._crowds.join(dropped, kept, self._offer_earlier, 0)
        return kept

    def _kept_of_block(self, nodes: np.ndarray) -> np.ndarray:
        fates, places, found = self._fates, self._ranks[nodes], list[Edges]()
        self._crowds.join(nodes, None, found.append, 0)
        src, dst, _ = Edges.joined(found)
        own = np.empty(len(src), np.uint64)
        own = own[: _export.hold_undecided(fates, self._ranks, src, dst, NO_CUT, own)]
        own.sort()
        due = self._keys.searchsorted(np.uint64(int(places[-1]) + 1 << 32))
        _export.drop_followers(fates, own, self._keys[:due])
        self._keys, is_kept = self._keys[due:], fates[places] != _export.DROPPED
        fates[places[is_kept]] = _export.KEPT
        return nodes[is_kept]

    def _match(self, start: int, stop: int, kept: np.ndarray) -> None:
        """Drops the rows of a run that reach one of these earlier rows."""

        def take(edges: Edges) -> None:
            self._fates[self._ranks[edges.src]] = _export.DROPPED
            self._matches.offer(edges)

        if len(kept) and start < stop:
            self._crowds.join(self._nodes[start:stop], kept, take, 1)

    def _offer_earlier(self, edges: Edges) -> None:
        self._matches.offer(edges.only(self._ranks[edges.dst] < self._ranks[edges.src]))
