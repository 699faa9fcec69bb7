"""Samples of nodes with all their edges, drawn so that rare crowds are not overlooked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.backends.protocol import Backend, CellRule, KeyRule, Space, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges
from graphbuild.index.build import Index
from graphbuild.index.cells import Cells
from graphbuild.index.interval import Total, edge_total
from graphbuild.progress import Progress

UNIFORM_SHARE = 0.35  # Of every sample, so that no node is left without a chance.
KEPT_EDGES = 16_000
PIECES = 16  # Of a search, for the threads.


def crowding(index: Index, threshold: float, resources: Resources) -> np.ndarray:
    """Counts each node's candidates in its own cell, by position: a cheap sign of its degree."""
    groups, numbers = index.cells.groups, np.arange(len(index.cells.groups))
    first, last = index.cells.home(numbers)
    counts = np.zeros(len(groups.nodes), np.int32)
    step = max(16, len(numbers) // 256)

    def count_some(begin: int) -> None:
        ends = np.where(numbers // step == begin // step, last, 0)
        tiles = Tiles(groups, groups, first, ends, threshold)
        resources.backend.count_candidates(index.space, tiles, counts)

    resources.threads.map(count_some, range(0, len(numbers), step))
    return counts


class Draw(NamedTuple):
    nodes: np.ndarray  # Ascending.
    chances: np.ndarray
    least_chance: float  # That any node had, drawn or not.


def draw(cells: Cells, crowd: np.ndarray, count: int, rng: np.random.Generator) -> Draw:
    """About `count` nodes, each with a chance that grows with its crowding.

    The draw steps evenly through the cells, which stratifies it by cell as well.
    """
    picked, picked_chances, least = [], [], 1.0
    for side in cells.sides:
        chances = np.full(side.stop - side.start, UNIFORM_SHARE / (side.stop - side.start))
        chances += crowd[side] * ((1 - UNIFORM_SHARE) / max(1, crowd[side].sum()))
        others = len(crowd) - len(chances)  # What a small side cannot use goes to the other.
        wanted = max(count / 2, count - others)
        for _ in range(4):  # What certain nodes cannot use goes to the others.
            chances *= wanted / chances.sum() if wanted < len(chances) else np.inf
            np.minimum(chances, 1, out=chances)
        through = np.cumsum(chances)
        found = np.unique(np.searchsorted(through, np.arange(rng.random(), through[-1]), "right"))
        picked.append(cells.groups.nodes[side][found])
        picked_chances.append(chances[found])
        least = min(least, float(chances.min()))
    nodes = np.concatenate(picked)
    order = np.argsort(nodes)
    return Draw(nodes[order], np.concatenate(picked_chances)[order], least)


@dataclass(frozen=True, eq=False)
class NodeSample:
    nodes: np.ndarray
    chances: np.ndarray
    least_chance: float
    degrees: np.ndarray
    # Some of their edges, each standing for `counts` edges of the whole graph.
    src: np.ndarray
    dst: np.ndarray
    scores: np.ndarray
    counts: np.ndarray

    @property
    def total(self) -> Total:
        return edge_total(self.degrees, self.chances, self.least_chance)

    @property
    def effective_edges(self) -> float:
        """The number of equally weighted edges that would be as informative as this sample."""
        return float(self.counts.sum() ** 2 / (self.counts**2).sum()) if len(self.counts) else 0.0

    def thinned(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The ends and scores of at most so many pairs, and the number that each stands for."""
        if len(self.src) <= most:
            return self.src, self.dst, self.scores, self.counts
        through = np.cumsum(self.counts)
        at = np.searchsorted(through, (np.arange(most) + 0.5) * through[-1] / most)
        return self.src[at], self.dst[at], self.scores[at], np.full(most, through[-1] / most)


def sample_nodes(
    index: Index,
    drawn: Draw,
    threshold: float,
    rng: np.random.Generator,
    resources: Resources,
    rule: CellRule | KeyRule | None = None,
    sift: Callable[[Edges], Edges] | None = None,
) -> NodeSample:
    """The drawn nodes' edges, by exact search.

    Only those count that `rule` owns and `sift` keeps.
    """
    tiles = index.cells.search(drawn.nodes, threshold, rule)
    salts = rng.integers(2**32, size=len(drawn.nodes), dtype=np.uint32)
    search = partial(_search, resources.backend, index.space, tiles, sift, drawn, salts)
    with Progress("Sampling", PIECES) as progress:
        found = resources.threads.map(search, range(PIECES), progress)
    degrees = np.sum([degrees for degrees, _ in found], axis=0)
    return NodeSample(*drawn, degrees, *_Kept.of([kept for _, kept in found]).sample())


def sample_near_misses(
    index: Index, drawn: Draw, threshold: float, rng: np.random.Generator, resources: Resources
) -> NodeSample:
    """The drawn nodes' candidates that are not edges."""

    def below(edges: Edges) -> Edges:
        return Edges(*(column[edges.weight < np.float32(threshold)] for column in edges))

    index = replace(index, space=index.space.filtering_at(threshold))
    return sample_nodes(index, drawn, index.space.metric.lowest, rng, resources, sift=below)


class _Kept(NamedTuple):
    """A priority sample: the edges with the lowest `priorities`, whatever order they came in."""

    src: np.ndarray
    dst: np.ndarray
    scores: np.ndarray
    counts: np.ndarray
    priorities: np.ndarray  # A random number from 0 to 1 for each edge, over its count.

    @classmethod
    def of(cls, parts: list["_Kept"]) -> "_Kept":
        """One more than KEPT_EDGES at most, which is the bar that the others have passed."""
        every = cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))
        if len(every.src) <= KEPT_EDGES:
            return every
        bar = np.partition(every.priorities, KEPT_EDGES)[KEPT_EDGES]
        return cls(*(column[every.priorities <= bar] for column in every))

    @property
    def bar(self) -> float:
        return float(self.priorities.max()) if len(self.src) > KEPT_EDGES else np.inf

    def sample(self) -> tuple[np.ndarray, ...]:
        """The edges under the bar in order, with their counts raised to stand for the rest."""
        at = np.flatnonzero(self.priorities < self.bar)
        at = at[np.lexsort((self.dst[at], self.src[at]))]
        return (
            self.src[at],
            self.dst[at],
            self.scores[at],
            np.maximum(self.counts[at], 1 / self.bar),
        )


def _search(
    backend: Backend,
    space: Space,
    tiles: Tiles,
    sift: Callable[[Edges], Edges] | None,
    drawn: Draw,
    salts: np.ndarray,
    piece: int,
) -> tuple[np.ndarray, _Kept]:
    tiles = replace(tiles, first=np.minimum(tiles.first + piece, tiles.last), step=PIECES)
    nodes, counts, degrees = drawn.nodes, 0.5 / drawn.chances, np.zeros(len(salts), np.int64)
    kept = _Kept(nodes[:0], nodes[:0], np.empty(0, np.float32), counts[:0], counts[:0])
    for batch in backend.join(space, tiles, {}):
        src, dst, weights = sift(batch) if sift else batch
        if not len(src):
            continue
        # Edges come in runs of one source, and all of a run stand for as many.
        starts = np.append(0, np.flatnonzero(src[1:] != src[:-1]) + 1)
        owners, lengths = np.searchsorted(nodes, src[starts]), np.diff(starts, append=len(src))
        np.add.at(degrees, owners, lengths)
        priorities = _scrambled(dst, salts[owners].repeat(lengths))
        priorities *= (1 / counts[owners]).astype(np.float32).repeat(lengths)
        bar = kept.bar
        if bar == np.inf and len(src) > KEPT_EDGES:
            bar = np.partition(priorities, KEPT_EDGES)[KEPT_EDGES]
        at = np.flatnonzero(priorities <= bar)
        each = counts[owners[starts.searchsorted(at, "right") - 1]]
        kept = _Kept.of([kept, _Kept(src[at], dst[at], weights[at], each, priorities[at])])
        heartbeat()
    return degrees, kept


def _scrambled(nodes: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """A float32 above 0 and up to 1 for each node, which is uniform over its random salt."""
    bits = nodes.astype(np.uint32)
    bits ^= salts
    bits *= np.uint32(0x9E3779B1)
    bits ^= bits >> np.uint32(15)
    bits *= np.uint32(0x85EBCA77)
    return (bits.astype(np.float32) + np.float32(1)) * np.float32(2.0**-32)
