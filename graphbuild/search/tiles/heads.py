"""The last tiles of approximate lists: each node with the first entries of its shortlist."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphbuild.backends.protocol import SCORED, Space
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges
from graphbuild.index.index import Index
from graphbuild.native._io import crc32c
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.ranker import OpenLists
from graphbuild.search.shortlists import Shortlists, positions_of
from graphbuild.search.tasks import Tally, Task
from graphbuild.vectors.table import Table


@dataclass(frozen=True, eq=False)
class Heads:
    space: Space
    table: Table  # By position; padded with -1.
    positions: np.ndarray
    key: str
    cycles: float

    @classmethod
    def of(cls, shortlists: Shortlists, length: int, cycles: float) -> "Heads":
        index, resources = shortlists.index, shortlists.resources
        nodes = np.append(index.cells.groups.nodes, -1).astype(np.int32)
        table = Table.create(resources.scratch / "heads", np.int32, shortlists.count, length)

        def copy(span: tuple[int, int]) -> int:
            listed = nodes.take(positions_of(shortlists.read(*span))[:, :length], mode="clip")
            table.write(span[0], listed)
            return crc32c(listed.reshape(-1).view("u1").data, 0)

        key = repr(resources.threads.map(copy, shortlists.spans()))
        return cls(index.space, table, index.cells.positions, key, cycles)

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Layout:
        tasks = collector.list_tasks(queries, self.cycles)
        return Layout(tasks, self.offers, self.key)

    def offers(self, task: Task, lists: OpenLists | None, tally: Tally) -> Iterator[Edges]:
        assert lists
        # Nodes of one cell share most of their neighbours, whose rows then stay in the CPU's cache.
        dst = self.table.take(self.positions[lists.asked]).reshape(-1)
        src = lists.asked.astype(np.int32).repeat(self.table.width)
        if dst.min() < 0:
            src, dst = src[dst >= 0], dst[dst >= 0]
        scores = self.space.scores(src, dst)
        tally[SCORED] = tally.get(SCORED, 0) + len(src)
        heartbeat()
        pairs = Edges(src, dst, scores.astype(np.float32))
        if lists.threshold > self.space.metric.lowest:
            pairs = pairs.only(self.space.reach(pairs, lists.threshold))
        yield pairs
