"""Finds what each dropped row is a duplicate of: the most similar row kept before it."""

import threading

import numpy as np

from graphbuild.duplicates.copies import Copies
from graphbuild.duplicates.pairs import Pairs
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import sides_of
from graphbuild.metrics.base import Metric
from graphbuild.vectors.table import Table

NONE = np.iinfo(np.int32).max  # The match of a row that has none, and so is kept.


class Matches:
    """Each row's best match so far, in `nodes`, and its float32 score. Ties go to the lower node.

    Candidates are ranked in float64 if it has the `vectors`, and else by their stored scores.
    """

    def __init__(self, metric: Metric, vectors: Table | None, rows: int) -> None:
        self.nodes, self.scores = np.full(rows, NONE, np.int32), np.full(rows, -np.inf, np.float32)
        self.metric, self._vectors, self._lock = metric, vectors, threading.Lock()

    def offer(self, offers: Edges) -> None:
        """Makes each `dst` the match of its `src`, if it is better than the match so far."""
        offers = self._best(self._near(offers, self.scores.take(offers.src)))
        with self._lock:
            so_far = self._of(offers.src)
            if (matched := so_far.dst != NONE).any():
                offers = self._best(Edges.joined([offers, so_far.only(matched)]))
            self.nodes[offers.src], self.scores[offers.src] = offers.dst, offers.weight

    def overrule(self, earlier: Edges, exact: np.ndarray) -> None:
        """Takes one match for some rows, with its float64 score, from rows that win every tie."""
        wins = self.nodes[earlier.src] == NONE
        wins[~wins] = exact[~wins] >= self._exact(self._of(earlier.src[~wins]))
        src, dst, scores = earlier.only(wins)
        self.nodes[src], self.scores[src] = dst, scores

    def share_among(self, copies: np.ndarray) -> None:
        """Gives each of these identical rows the best match that it or an earlier one has."""
        matched = np.flatnonzero(self.nodes[copies] != NONE)
        if len(matched):
            own = self._of(copies[matched])
            order = np.lexsort((own.dst, -self._exact(own)))
            best = order[np.minimum.accumulate(np.argsort(order))]
            best, sharing = best.repeat(np.diff(matched, append=len(copies))), copies[matched[0] :]
            self.nodes[sharing], self.scores[sharing] = own.dst[best], own.weight[best]

    def edges(self, start: int, stop: int) -> Edges:
        """An edge from each row in that range to its match, which may be NONE."""
        nodes, scores = self.nodes[start:stop], self.scores[start:stop]
        return Edges(np.arange(start, start + len(nodes)), nodes, scores)

    def _of(self, rows: np.ndarray) -> Edges:
        return Edges(rows, self.nodes[rows], self.scores[rows])

    def _exact(self, pairs: Edges) -> np.ndarray:
        if self._vectors and len(pairs.src):
            return self.metric.scores(self._vectors, pairs.src, pairs.dst)
        return pairs.weight.astype(float)

    def _near(self, offers: Edges, tops: np.ndarray) -> Edges:
        """The offers that float32 cannot tell to be worse than their counterparts in `tops`."""
        return offers.only(
            np.flatnonzero(offers.weight + 3 * self.metric.error(offers.weight) >= tops)
        )

    def _best(self, offers: Edges) -> Edges:
        """The best offer for each row. Only near ties are scored again."""
        offers = offers.only(np.argsort(offers.src, kind="stable"))
        if len(runs := offers.runs()) > len(offers.src):
            return offers
        offers = self._near(
            offers, np.maximum.reduceat(offers.weight, runs[:-1]).repeat(np.diff(runs))
        )
        sizes = np.diff(runs := offers.runs())
        tied = np.flatnonzero((sizes > 1).repeat(sizes))
        ties, order = offers.only(tied), np.arange(len(offers.src))
        order[tied] = tied[np.lexsort((ties.dst, -self._exact(ties), ties.src))]
        return offers.only(order[runs[:-1]])


def in_second_set(pairs: Pairs, threads: int) -> Matches:
    """Matches each row of the first set with the most similar row of the second."""
    matches = Matches(pairs.metric, pairs.rows, len(sides_of(pairs.graph).left))
    pairs.scan(matches.offer, "Matching", threads, weights=True)
    return matches


def among_kept(
    matches: Matches,
    pairs: Pairs,
    ranks: np.ndarray,
    kept: np.ndarray,
    copies: Copies,
    threads: int,
) -> None:
    """Offers each dropped row the rows that were kept before it, and are paired with it."""
    # Only the first copy of a vector has edges. If one leads to a row that is kept after that copy,
    # the row is offered to the first copy that comes after it. That copy is found in `places`,
    # which has a sorted key for each copy: its group's first node, and then its own rank.
    groups = sorted(copies.groups, key=lambda group: group[0])
    keys = (group[0] << 32 | ranks[group].astype(np.int64) for group in groups)
    places = np.concatenate([*keys, [2**63 - 1]])
    members = np.concatenate([*groups, [NONE]]).astype(np.int32)

    def take(edges: Edges) -> None:
        for way in (edges, Edges(edges.dst, edges.src, edges.weight)):
            offers = way.only(np.flatnonzero(kept.take(way.dst)))
            earlier = ranks[offers.dst] < ranks[offers.src]
            matches.offer(offers.only(earlier))
            if groups:
                src, dst, score = offers.only(~earlier)
                at = places.searchsorted(src.astype(np.int64) << 32 | ranks[dst])
                matches.offer(Edges(members[at], dst, score).only(places[at] >> 32 == src))

    pairs.scan(take, "Matching", threads, weights=True)
    for group in groups:
        if kept[group[0]]:
            score = pairs.metric.scores(pairs.rows, group[:1], group[:1]).astype(np.float32)
            matches.offer(Edges(group[1:2].astype(np.int32), group[:1].astype(np.int32), score))
        matches.share_among(group)
