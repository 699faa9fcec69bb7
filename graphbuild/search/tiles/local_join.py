"""The local join, which improves approximate lists: a neighbour's neighbour is often a neighbour.

It reads a frozen copy of the lists so far, so its tasks are independent.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphbuild.backends.protocol import SCORED, Backend, Space
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.index.index import Index
from graphbuild.native import _cpu
from graphbuild.progress import Progress
from graphbuild.search.collectors.stored import ListCollector
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.ranker import OpenLists
from graphbuild.search.tasks import Tally, Task
from graphbuild.vectors.table import Table

LEAST_BAND_BYTES = 24 << 20  # Of links that are gathered at once; an idle thread's budget has room.
PAIRS_TOGETHER = 1 << 21


@dataclass(frozen=True)
class LocalJoin:
    shortlist: int  # The pairs that each node scores: those with the nearest fine codes.
    cycles: float

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Layout:
        assert isinstance(collector, ListCollector) and collector.ranker and index.space.fine
        resources, count, k = collector.resources, index.vectors.count, collector.ranker.most
        # A node's row has its list, and then the first nodes that list it; each plus 1, or 0.
        path = resources.scratch / f"links-{collector.searches}"
        links = Table.create(path, f"u{node_dtype(count).itemsize}", count, 2 * k)
        files, spare = collector.files(), resources.budget.spare - index.mapped_bytes
        bands, tasks = list(links.spans(max(LEAST_BAND_BYTES, spare // 2))), files.tasks()
        with (
            resources.clock("local_join"),
            Progress("Linking", len(bands) * len(tasks)) as progress,
        ):
            for start, stop in bands:
                band = np.zeros((stop - start, 2, k), links.dtype)
                filled = np.zeros((stop - start, 2), np.uint8)
                for task in tasks:
                    for src, dst, _ in files.read(task, weights=False):
                        _cpu.link(src, dst, start, band, filled)
                    progress.advance(1)
                links.write(start, band)
                del band
        fine = resources.mapped(index.space.fine.codes, index.mapped_bytes)
        links = resources.mapped(links, index.mapped_bytes + fine.mapped_bytes)
        pairs = partial(self._offers, resources.backend, index.space, links, fine)
        return Layout(collector.list_tasks(queries, self.cycles), pairs, files.key, refines=True)

    def _offers(
        self,
        backend: Backend,
        space: Space,
        links: Table,
        fine: Table,
        task: Task,
        lists: OpenLists | None,
        tally: Tally,
    ) -> Iterator[Edges]:
        assert lists
        # Nodes of one cell share most of their links, whose codes then stay in the CPU's cache.
        nodes = lists.asked
        for some in np.array_split(nodes, 1 + len(nodes) * links.width**2 // PAIRS_TOGETHER):
            dst = backend.nearest_linked(links, fine, some, self.shortlist).reshape(-1)
            src, dst = some.repeat(self.shortlist)[dst >= 0], dst[dst >= 0]
            scores = space.scores(src, dst)
            tally[SCORED] = tally.get(SCORED, 0) + len(src)
            reached = scores >= space.metric.least(lists.threshold)
            yield Edges(src, dst, scores.astype(np.float32)).only(reached)
