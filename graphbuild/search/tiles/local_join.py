"""Tiles of a local join: two neighbours of one node are often neighbours of each other.

A tile has the nodes that its centre lists, and those that list it. All tiles are made before any
is searched, so their order does not matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from graphbuild.backends.meetings import Links, Meetings
from graphbuild.execute.cancel import heartbeat
from graphbuild.index.index import Index
from graphbuild.native import _cpu
from graphbuild.progress import Progress
from graphbuild.search.engine import Collector, Gathering, Queries
from graphbuild.search.shortlists import Shortlists
from graphbuild.vectors.table import Table

LOTS = _cpu.LOTS
LINK_BYTES = 16  # For each link of a band: itself reversed, and both its ends as members.
LEAST_BAND_BYTES = 40 << 20  # A thread's part of the budget has room for this.
BATCH_MEMBERS = 1 << 21


@dataclass(frozen=True)
class LocalJoin:
    cycles: float
    links: int  # The entries of each shortlist that it follows.
    round: int = 0  # A pair meets only if one of its links is from this round or the one before.
    # The centres are the nodes whose position, modulo LOTS, is in this range.
    begin: int = 0
    end: int = LOTS

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Gathering:
        shortlists, resources = collector.shortlists(index), collector.resources
        if shortlists.device:
            return Gathering("Joining locally", 0, self._rule(shortlists), 0)
        centres, spans = _cpu.Centres(self.begin, self.end), shortlists.spans()

        def count(half: int) -> np.ndarray:
            counts = np.zeros(shortlists.count, np.int32)
            for span in spans[half::2]:
                _cpu.count_links(shortlists.read(*span), self.links, centres, counts)
                heartbeat()
            return counts

        with resources.clock("local_join"):
            counts = np.add(*resources.threads.map(count, [0, 1]))
            bands = self._bands(shortlists, counts)
            with Progress("Linking", len(bands)) as progress:
                linked = resources.threads.map(
                    partial(self._link, shortlists, counts), bands, progress
                )
        stored = [tiles for band in linked for tiles in band]
        members = sum(table.count for table, _ in stored)
        return Gathering("Joining locally", members, _read(stored), self.round + 1)

    def _rule(self, shortlists: Shortlists) -> Links:
        listed, first = -(-2 * self.links // 16) * 16, shortlists.index.cells.sides[-1].start
        return Links(self.links, listed, first, self.begin, self.end)

    def _bands(self, shortlists: Shortlists, counts: np.ndarray) -> list[tuple[int, int]]:
        """Runs of centres whose links fit in memory. Each reads all the shortlists once."""
        threads = shortlists.resources.budget.threads
        room = max(LEAST_BAND_BYTES, min(shortlists.spare // threads, 2**32)) // LINK_BYTES
        through = np.cumsum(counts + 1, dtype=np.int64)
        count = threads * -(-int(through[-1]) // (threads * room))
        ends = through.searchsorted(through[-1] * np.arange(1, count) // count)
        return list(pairwise(np.unique([0, *ends.tolist(), len(counts)]).tolist()))

    def _link(
        self, shortlists: Shortlists, counts: np.ndarray, band: tuple[int, int]
    ) -> list[tuple[Table, np.ndarray]]:
        (first, last), centres = band, _cpu.Centres(self.begin, self.end)
        ends = np.cumsum(counts[first:last], dtype=np.uint32)
        reverse = np.empty(ends[-1], np.int64)
        ends -= counts[first:last].view(np.uint32)
        for start, stop in shortlists.spans():
            keys = shortlists.read(start, stop)
            _cpu.reverse_links(keys, start, self.links, centres, first, ends, reverse)
            heartbeat()

        # A later part of a round also follows the links that its earlier parts have found.
        fresh = 0b1111 if shortlists.whole else 1 << self.round % 4 | 1 << (self.round + 1) % 4
        rule, stored = (*self._rule(shortlists)[1:3], fresh), []
        step = BATCH_MEMBERS // (2 * self.links) * LOTS // (self.end - self.begin)
        step = min(step, (4 << 20) // (8 * shortlists.size))
        for start in range(first, last, step):
            stop, before = min(start + step, last), ends[start - first - 1] * (start > first)
            own = ends[start - first : stop - first] - before, reverse[before:]
            keys = shortlists.read(start, stop)
            members, starts, tiles = _cpu.link_tiles(keys, start, self.links, centres, *own, *rule)
            path = shortlists.resources.scratch / f"tiles-{start}"
            table = Table.create(path, np.uint32, starts[tiles], 1)
            table.write(0, members[: table.count])
            stored.append((table, starts[: tiles + 1].copy()))
        return stored


def _read(stored: list[tuple[Table, np.ndarray]]) -> Iterator[Meetings]:
    while stored:
        table, starts = stored.pop(0)
        yield Meetings(table.read(0, table.count)[:, 0], starts)
        table.path.unlink()
