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
PIECES = 16  # A search is always cut the same way, so threads do not change what it keeps.


def crowding(index: Index, threshold: float, resources: Resources) -> np.ndarray:
    """Counts each node's candidates in its own cell, by position: a cheap sign of its degree."""
    groups, numbers = index.cells.groups, np.arange(len(index.cells.groups))
    first, last = index.cells.home(numbers)
    counts = np.zeros(len(groups.nodes), np.int32)
    step = max(16, len(numbers) // 256)

    def count_some(begin: int) -> None:
        ends = np.where(numbers // step == begin // step, last, 0)
        tiles = Tiles(groups, groups, first, ends, threshold)
        resources.backend.host.count_candidates(index.space, tiles, counts)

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
    """The drawn nodes' edges, by exact search on the CPU whatever the device.

    Only those count that `rule` owns and `sift` keeps.
    """
    nodes, chances, least = drawn
    tiles = index.cells.search(nodes, threshold, rule)
    search = partial(
        _search, resources.backend.host, index.space, tiles, sift, nodes, 0.5 / chances
    )
    with Progress("Sampling", PIECES) as progress:
        found = resources.threads.map(search, list(enumerate(rng.spawn(PIECES))), progress)
    degrees = np.sum([degrees for degrees, _ in found], axis=0)
    src, dst, scores, counts = _thinned([edges for _, edges in found], rng)
    ends = (src.astype(np.int64), dst.astype(np.int64))
    return NodeSample(nodes, chances, least, degrees, *ends, scores, counts)


def sample_near_misses(
    index: Index, drawn: Draw, threshold: float, rng: np.random.Generator, resources: Resources
) -> NodeSample:
    """The drawn nodes' candidates that are not edges."""

    def below(edges: Edges) -> Edges:
        return Edges(*(column[edges.weight < np.float32(threshold)] for column in edges))

    index = replace(index, space=index.space.filtering_at(threshold))
    return sample_nodes(index, drawn, index.space.metric.lowest, rng, resources, sift=below)


Sampled = tuple[np.ndarray, ...]  # src, dst, scores, counts


def _search(
    backend: Backend,
    space: Space,
    tiles: Tiles,
    sift: Callable[[Edges], Edges] | None,
    nodes: np.ndarray,
    counts: np.ndarray,
    task: tuple[int, np.random.Generator],
) -> tuple[np.ndarray, Sampled]:
    piece, rng = task
    tiles = replace(tiles, first=np.minimum(tiles.first + piece, tiles.last), step=PIECES)
    degrees = np.zeros(len(nodes), np.int64)
    kept: Sampled = (nodes[:0], nodes[:0], np.empty(0, np.float32), np.empty(0))
    for batch in backend.join(space, tiles, {}):
        src, dst, weights = sift(batch) if sift else batch
        if not len(src):
            continue
        # Edges come in runs of one source, and all of a run stand for as many.
        starts = np.append(0, np.flatnonzero(src[1:] != src[:-1]) + 1)
        owners, lengths = np.searchsorted(nodes, src[starts]), np.diff(starts, append=len(src))
        np.add.at(degrees, owners, lengths)
        chances = np.minimum(1, counts[owners] * (KEPT_EDGES / 4 / (counts[owners] @ lengths)))
        run = np.repeat(np.arange(len(starts)), _rounded(lengths * chances, rng))
        within = np.arange(len(run)) - np.searchsorted(run, run)
        within = np.where(chances[run] < 1, rng.integers(lengths[run]), within)
        at = starts[run] + within
        some = (src[at], dst[at], weights[at], (counts[owners] / chances)[run])
        kept = _thinned([kept, some], rng)
        heartbeat()
    return degrees, kept


def _rounded(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rounds up or down at random, which keeps the expected sum."""
    return (values + rng.random(len(values))).astype(np.int64)


def _thinned(parts: list[Sampled], rng: np.random.Generator) -> Sampled:
    """Keeps about KEPT_EDGES at most, and raises their counts to stand for the rest."""
    *columns, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
    if len(counts) <= KEPT_EDGES:
        return (*columns, counts)
    chances = np.minimum(1, counts * (KEPT_EDGES / counts.sum()))
    kept = rng.random(len(counts)) < chances
    return (*(column[kept] for column in columns), (counts / chances)[kept])
