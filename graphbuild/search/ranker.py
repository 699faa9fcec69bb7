"""Turns the pairs that tiles give into lists of neighbours, as many at once as fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from graphbuild.backends.best import Best, kth_scores
from graphbuild.backends.protocol import Space
from graphbuild.execute.cancel import heartbeat, muted
from graphbuild.graph.edges import Edges
from graphbuild.index.copies import Targets
from graphbuild.search.tasks import Tally

MOST_NODES = 1 << 15  # Whose lists are open at once.


class OpenLists(Best):
    """Lists that are being filled, with what a form of tiles may use to skip pairs."""

    def __init__(self, ranker: "Ranker", nodes: np.ndarray, k: int, threshold: float) -> None:
        super().__init__(ranker.space, np.sort(nodes), k)
        self.asked = nodes  # In the order of the queries; `nodes` are ascending.
        self.threshold, self.targets = threshold, ranker.targets

    def floors(self) -> np.ndarray | None:
        """The score that a pair must reach to enter each list; None while all are empty."""
        return kth_scores(self.lists(), self.nodes, self.k) if self.held else None


Offers = Callable[[OpenLists, Tally], Iterator[Edges]]


@dataclass(frozen=True, eq=False)
class Ranker:
    """Finds each node's `most` best pairs that reach the threshold.

    A node that has fewer than `least` gets its `least` best at any score, from the `exact` tiles.
    """

    space: Space
    threshold: float
    most: int
    least: int
    exact: Offers
    targets: Targets | None  # The nodes that a list may hold, if not all.
    entries: int  # The most entries in all the lists that are open at once.
    length: float = 0.0  # The mean length of a list, if that is known.
    known: Callable[[np.ndarray], Edges] | None = None  # What earlier searches found for nodes.

    def lists(self, nodes: np.ndarray, offers: Offers, tally: Tally) -> Iterator[Edges]:
        """Yields the lists of `nodes` as edges. It is fastest if they are sorted by cell."""
        each = min(self.most, 1 + 2 * self.length) if self.length else self.most
        count = -(-len(nodes) // max(1, min(MOST_NODES, int(self.entries // each))))
        for number, some in enumerate(np.array_split(nodes, count), 1):
            yield from self._in_halves(some, offers, tally)
            heartbeat(number / count)

    def _in_halves(self, nodes: np.ndarray, offers: Offers, tally: Tally) -> Iterator[Edges]:
        with muted():  # Each join would report the whole task done.
            found = self._complete(nodes, offers, tally)
        if found is not None:
            yield found
            return
        for half in np.array_split(nodes, 2):
            yield from self._in_halves(half, offers, tally)

    def _complete(self, nodes: np.ndarray, offers: Offers, tally: Tally) -> Edges | None:
        lists = OpenLists(self, nodes, self.most, self.threshold)
        nodes = lists.nodes
        known = self.known(nodes) if self.known else Edges.joined([])
        found = self._filled(lists, known, offers, tally)
        if found is None or not self.least:
            return found
        sizes = np.diff(found.src.searchsorted(nodes), append=len(found.src))
        if not (short := sizes < self.least).any():
            return found
        again = OpenLists(self, nodes[short], self.least, self.space.metric.lowest)
        if (rest := self._filled(again, Edges.joined([]), self.exact, tally)) is None:
            return None
        found = Edges.joined([found.only(~short.repeat(sizes)), rest])
        return found.only(np.argsort(found.src, kind="stable"))

    def _filled(self, lists: OpenLists, known: Edges, offers: Offers, tally: Tally) -> Edges | None:
        """None if the lists outgrow their memory."""
        room = len(known.src) + 3 * (max(self.entries, 2 * self.most) + len(lists.nodes))
        seen = np.sort(known.keys(self.space.rows.count))
        lists.offer(known)
        for pairs in offers(lists, tally):
            if len(seen):
                keys = pairs.keys(self.space.rows.count)
                pairs = pairs.only(seen.take(seen.searchsorted(keys), mode="clip") != keys)
            lists.offer(pairs)
            if lists.held > room:
                return None
            heartbeat()
        return lists.lists()
