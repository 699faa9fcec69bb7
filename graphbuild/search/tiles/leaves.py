"""Tiles of overlapping leaves: each node is in several small clusters, whose members all meet.

A node goes to its few nearest cells, and the kernel splits each cell into leaves in the same way.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphbuild.backends.meetings import ASKS, FRESH, LISTED, ROLE_BITS, Meetings
from graphbuild.index.cells import MOST_FLAT
from graphbuild.index.centroids import ROWS_PER_CELL
from graphbuild.index.index import Index
from graphbuild.native import _cpu
from graphbuild.search.engine import Collector, Gathering, Queries
from graphbuild.search.shortlists import Shortlists
from graphbuild.search.working_set import most_members

LEAF_FAN = 2  # The leaves of one cell that a member is in.
BATCH_MEMBERS = 1 << 21
STRIP = 512  # In a leaf of all nodes, so many at a time meet those after them.


@dataclass(frozen=True)
class Leaves:
    cycles: float
    cells: int = 1  # With one, every pair meets. With 0, they are the index's own.
    fan: int = 1  # The cells that a node is in.
    leaf: int = 0  # About the listed members of a leaf.
    longest: float = 1.0  # Under the inner product: the share of the rows, by length, to list.
    both_ask: bool = True  # Whether a second set gets shortlists too, which local joins need.
    stamp: int = 0
    seed: int = 0

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Gathering:
        shortlists = collector.shortlists(index)
        roles = listed_positions(shortlists, collector, self.longest) * np.uint8(LISTED)
        roles[slice(None) if self.both_ask else index.cells.sides[0]] |= ASKS
        most = most_members(shortlists.codes.width, shortlists.size)
        if self.cells == 1:
            total = sum(map(len, _all_pairs(roles, most)))
            return Gathering("Comparing codes", total, batched(_all_pairs(roles, most)), self.stamp)
        with collector.resources.clock("leaves"):
            count, nearest = self._routed(shortlists, roles)
            starts, members = np.empty(count + 1, np.int64), np.empty(nearest.size, np.uint32)
            _cpu.group_members(nearest, roles, starts, members)
        batches = _capped(Meetings(members, starts, self.leaf, LEAF_FAN), most)
        return Gathering("Searching leaves", int(starts[-1]), batches, self.stamp)

    def _routed(self, shortlists: Shortlists, roles: np.ndarray) -> tuple[int, np.ndarray]:
        """The number of cells, and each position's nearest ones."""
        cells, resources, codes = shortlists.index.cells, shortlists.resources, shortlists.codes
        if not self.cells:
            assert cells.nearby
            nearby = cells.nearby.read(0, cells.nearby.count)[:, : self.fan]
            return len(cells.centroids), nearby.take(cells.groups.nodes, axis=0)
        listed = np.flatnonzero(roles & LISTED)
        count = min(self.cells, len(listed), MOST_FLAT)
        drawn = min(len(listed), count * ROWS_PER_CELL)
        sample = np.random.default_rng([self.seed, 6]).choice(listed, drawn, replace=False)
        leaders = resources.backend.find_centroids(codes.take(sample), count, resources.threads)
        nearest = np.empty((shortlists.count, fan := min(self.fan, count)), np.uint16)

        def route(span: tuple[int, int]) -> None:
            nearest[slice(*span)] = resources.backend.nearest_leaders(
                codes.read(*span), leaders, fan
            )

        resources.threads.map(route, list(codes.spans(1 << 20, 0, shortlists.count)))
        return count, nearest


def listed_positions(
    shortlists: Shortlists, collector: Collector, longest: float = 1.0
) -> np.ndarray:
    """Which positions a list may hold; under the inner product, only the `longest` share."""
    assert collector.ranker
    cells, targets = shortlists.index.cells, collector.ranker.targets
    listed = np.zeros(shortlists.count, bool)
    listed[cells.positions[targets.groups.nodes] if targets else slice(None)] = True
    listed[: cells.sides[-1].start] = False
    if longest < 1 and (lengths := shortlists.lengths) is not None:
        listed &= lengths >= np.quantile(lengths[listed], 1 - longest, method="lower")
    return listed


def _capped(tiles: Meetings, most: int) -> Iterator[Meetings]:
    """A tile of more than `most` members is dealt out. Those that only ask do not thin the rest."""
    sizes, done = np.diff(tiles.starts), 0
    for tile in np.flatnonzero(sizes > most).tolist():
        yield tiles._replace(starts=tiles.starts[done : tile + 1])
        own, done = tiles.members[tiles.starts[tile] : tiles.starts[tile + 1]], tile + 1
        listed, rows = own[own & LISTED > 0], own[own & LISTED == 0]
        for hand in range(hands := -(-len(listed) // (most // 2 if len(rows) else most))):
            columns, asking = listed[hand::hands], rows[hand::hands]
            for start in range(0, max(1, len(asking)), step := max(1, most - len(columns))):
                members = np.append(columns, asking[start : start + step])
                yield tiles._replace(members=members, starts=np.array([0, len(members)]))
                columns = columns & ~np.uint32(ASKS)
    yield tiles._replace(starts=tiles.starts[done:])


def _all_pairs(roles: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Tiles in which each pair meets once: a fresh strip, and a run of the members after it."""
    members = np.arange(len(roles), dtype=np.uint32) << ROLE_BITS | roles
    listed, rows = members[roles & LISTED > 0], members[roles == ASKS]
    for start in range(0, len(listed), most - STRIP):
        run = listed[start : start + most - STRIP]
        for first in range(0, start, STRIP) if run[0] & ASKS else ():
            yield np.append(listed[first : min(first + STRIP, start)] | FRESH, run)
        for first in range(0, len(run), STRIP) if run[0] & ASKS else ():
            yield np.append(run[first : first + STRIP] | FRESH, run[first + STRIP :])
        for first in range(0, len(rows), STRIP):
            yield np.append(rows[first : first + STRIP] | FRESH, run)


def batched(tiles: Iterator[np.ndarray]) -> Iterator[Meetings]:
    batch, starts = [], [0]
    for tile in tiles:
        batch.append(tile)
        starts.append(starts[-1] + len(tile))
        if starts[-1] >= BATCH_MEMBERS:
            yield Meetings(np.concatenate(batch), np.array(starts))
            batch, starts = [], [0]
    if batch:
        yield Meetings(np.concatenate(batch), np.array(starts))
