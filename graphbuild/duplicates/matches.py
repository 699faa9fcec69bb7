"""Finds what each dropped row is a duplicate of: its best row among those kept before it."""

import threading
from itertools import pairwise

import numpy as np

from graphbuild.duplicates.copies import Copies
from graphbuild.duplicates.pairs import Pairs
from graphbuild.graph.edges import Edges

NONE = np.iinfo(np.int32).max


class Matches:
    """Each row's best offer so far. Ties go to the lower node.

    Offers rank in float64 if `pairs` has the vectors, and else by their stored weights.
    """

    def __init__(self, pairs: Pairs, rows: int) -> None:
        self.nodes, self.weights = np.full(rows, NONE, np.int32), np.zeros(rows, np.float32)
        self._scores = np.full(rows, -np.inf)
        self._bars = np.full(rows, -np.inf, np.float32)  # No weight below it can be the best.
        self._pairs, self._lock = pairs, threading.Lock()

    def offer(self, offers: Edges) -> None:
        """Offers each `dst` to its `src`."""
        metric, rows = self._pairs.metric, self._pairs.rows
        offers = self._promising(offers)
        rough = metric.flipped(offers.weight)
        with self._lock:
            np.maximum.at(self._bars, offers.src, rough - 3 * metric.error(rough))
        src, dst, weight = self._promising(offers)
        scores = metric.scores(rows, src, dst) if rows else metric.flipped(weight).astype(float)
        with self._lock:
            self.nodes[src[scores > self._scores[src]]] = NONE
            np.maximum.at(self._scores, src, scores)
            best = scores == self._scores[src]
            np.minimum.at(self.nodes, src[best], dst[best])
            best &= dst == self.nodes[src]
            self.weights[src[best]] = weight[best]

    def pass_on(self, copies: np.ndarray) -> None:
        """Gives each of these identical rows the best match of any before it."""
        best, matched = copies[0], np.flatnonzero(self.nodes[copies] != NONE)
        for start, stop in pairwise([*matched, len(copies)]):
            best = min(best, copies[start], key=lambda row: (-self._scores[row], self.nodes[row]))
            self.nodes[copies[start:stop]] = self.nodes[best]
            self.weights[copies[start:stop]] = self.weights[best]

    def _promising(self, offers: Edges) -> Edges:
        rough = self._pairs.metric.flipped(offers.weight)
        return offers.only(np.flatnonzero(rough >= self._bars.take(offers.src)))


def in_second_set(pairs: Pairs, rows: int, threads: int) -> Matches:
    matches = Matches(pairs, rows)
    pairs.scan(matches.offer, "Matching", threads, weights=True)
    return matches


def among_kept(
    pairs: Pairs, ranks: np.ndarray, kept: np.ndarray, copies: Copies, threads: int
) -> Matches:
    matches = Matches(pairs, len(ranks))
    # The first copy has the edges of them all. One to a later kept row goes to the next copy,
    # which is looked up among the `places`: a group's first node and a member's rank, as one key.
    groups = sorted(copies.groups, key=lambda group: group[0])
    keys = (group[0] << 32 | ranks[group].astype(np.int64) for group in groups)
    places = np.concatenate([*keys, [2**63 - 1]])
    members = np.concatenate([*groups, [NONE]]).astype(np.int32)

    def take(edges: Edges) -> None:
        for way in (edges, Edges(edges.dst, edges.src, edges.weight)):
            offers = way.only(np.flatnonzero(kept.take(way.dst)))
            in_time = ranks[offers.dst] < ranks[offers.src]
            matches.offer(offers.only(in_time))
            if groups:
                src, dst, weight = offers.only(~in_time)
                at = places.searchsorted(src.astype(np.int64) << 32 | ranks[dst])
                matches.offer(Edges(members[at], dst, weight).only(places[at] >> 32 == src))

    pairs.scan(take, "Matching", threads, weights=True)
    for group in groups:
        if kept[group[0]]:
            score = pairs.metric.scores(pairs.rows, group[:1], group[:1])
            weight = pairs.metric.flipped(score).astype(np.float32)
            matches.offer(Edges(group[1:2].astype(np.int32), group[:1].astype(np.int32), weight))
        matches.pass_on(group)
    return matches
