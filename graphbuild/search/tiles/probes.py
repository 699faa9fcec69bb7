"""Tiles in which the owners of poor lists, or of all, meet every node of many nearby cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from graphbuild.backends.meetings import ASKS, FRESH, LISTED, ROLE_BITS
from graphbuild.index.index import Index
from graphbuild.search.engine import Collector, Gathering, Queries
from graphbuild.search.shortlists import Shortlists
from graphbuild.search.tiles.leaves import batched, listed_positions

MOST_ROWS = 2048  # In one tile.
TURN_MEMBERS = 1 << 21
TURN_ROWS = 2048  # Whose codes are read at once.


def lowest(values: np.ndarray, count: int) -> np.ndarray:
    """Where the lowest values are, in ascending order. Of equal ones the first comes first."""
    at = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return at[np.argsort(values[at], kind="stable")[:count]]


@dataclass(frozen=True)
class Probes:
    """The owners are in order of their last entries, the furthest first, and cut into strata."""

    cycles: float
    ends: Sequence[int]  # Where each stratum ends,
    shares: Sequence[float]  # and the share of the cells that its rows meet.
    stamp: int = 0

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Gathering:
        assert collector.ranker
        shortlists, cells = collector.shortlists(index), index.cells
        with collector.resources.clock("leaves"):
            bars = shortlists.bars(collector.ranker.most)[cells.sides[0]]
            strata = np.split(lowest(-bars, min(self.ends[-1], len(bars))), self.ends[:-1])
        fans = np.ceil(np.array(self.shares) * len(cells.centroids)).astype(int).tolist()
        asked = [(np.sort(rows), fan) for rows, fan in zip(strata, fans, strict=True) if fan]
        turns = list(_turns(asked))
        members = sum(len(rows) * fan for rows, fan in asked) + len(turns) * shortlists.count
        tiles = _tiles(shortlists, listed_positions(shortlists, collector), turns)
        return Gathering("Searching leaves", members, batched(tiles), self.stamp)


Asked = list[tuple[np.ndarray, int]]  # Positions, and how many cells each of them meets.


def _turns(asked: Asked) -> Iterator[Asked]:
    """As many rows at a time as fit in memory, once for each of their cells."""
    turn, members = Asked(), 0
    for rows, fan in asked:
        for start in range(0, len(rows), step := min(TURN_ROWS, TURN_MEMBERS // 2 // fan)):
            turn.append((rows[start : start + step], fan))
            if (members := members + len(turn[-1][0]) * fan) >= TURN_MEMBERS // 2:
                yield turn
                turn, members = [], 0
    yield from [turn] * bool(turn)


def _tiles(shortlists: Shortlists, listed: np.ndarray, turns: list[Asked]) -> Iterator[np.ndarray]:
    """Each group of the cells, with the rows that are near its cell."""
    cells, backend = shortlists.index.cells, shortlists.resources.backend
    count, starts = len(cells.centroids), cells.groups.starts

    def nearest(rows: np.ndarray, fan: int) -> np.ndarray:
        if fan == count:
            return np.tile(np.arange(count, dtype=np.uint16), len(rows))
        return backend.nearest_leaders(shortlists.codes.take(rows), cells.centroids, fan).ravel()

    for turn in turns:
        near = np.concatenate([nearest(*some) for some in turn])
        rows = np.concatenate([rows.astype(np.uint32).repeat(fan) for rows, fan in turn])
        rows = rows[np.argsort(near, kind="stable")] << ROLE_BITS | ASKS | FRESH
        bounds = np.append(0, np.cumsum(np.bincount(near, minlength=count)))
        for group in range(cells.side_group or 0, len(cells.groups)):
            own = np.arange(starts[group], starts[group + 1], dtype=np.uint32)
            own, cell = own[listed[own]] << ROLE_BITS | LISTED, cells.cell_of(np.array(group))
            for start in range(bounds[cell], bounds[cell + 1], MOST_ROWS):
                yield np.append(own, rows[start : min(start + MOST_ROWS, bounds[cell + 1])])
