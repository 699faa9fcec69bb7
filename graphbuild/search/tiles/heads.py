"""The last tiles of approximate lists: each node with the first entries of its shortlist.

Where those end in a crowd, the node also meets the cells that hold the crowd.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphbuild.backends.protocol import SCORED, Backend, Groups, Space, Tiles
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges
from graphbuild.index.cells import Cells
from graphbuild.index.groups import split_runs
from graphbuild.index.index import Index
from graphbuild.native._io import crc32c
from graphbuild.search.doubts import Doubts
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.ranker import OpenLists
from graphbuild.search.shortlists import Shortlists
from graphbuild.search.tasks import Tally, Task
from graphbuild.vectors.table import Table


@dataclass(frozen=True, eq=False)
class Heads:
    table: Table  # Nodes, by position; padded with -1.
    scores: Table | None  # Those that a device has given them, and else NaN.
    doubts: Doubts
    key: str
    cycles: float

    @classmethod
    def of(
        cls, shortlists: Shortlists, length: int, k: int, doubts: Doubts, cycles: float
    ) -> "Heads":
        """A device that has the rows leaves only the `k` best of each list, unless more tie."""
        index, resources, device = shortlists.index, shortlists.resources, shortlists.device
        nodes = np.append(index.cells.groups.nodes, -1).astype(np.int32)
        shape = shortlists.count, length
        table = Table.create(resources.scratch / "heads", np.int32, *shape)
        path = resources.scratch / "head-scores"
        scores = Table.create(path, np.float32, *shape) if device else None

        def copy(span: tuple[int, int]) -> int:
            halves, every = shortlists.halves(span), list(range(0, 2 * length, 2))
            known = np.full((span[1] - span[0], length if scores else 0), np.nan, np.float32)
            if best := device and device.scored(span, length, k):
                listed, tied = np.full(known.shape, shortlists.count), np.flatnonzero(best.tied)
                listed[:, :k], known[:, :k] = best.positions, best.scores
                listed[tied], known[tied] = halves(every, tied) >> 2, np.nan
            else:
                listed = halves(every) >> 2
            table.write(span[0], listed := nodes.take(listed, mode="clip"))
            if scores:
                scores.write(span[0], known)
            return crc32c(listed.reshape(-1).view("u1").data, 0)

        key = repr((resources.threads.map(copy, shortlists.spans()), len(doubts.vague)))
        return cls(table, scores, doubts, key, cycles)

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Layout:
        offers = partial(self._offers, collector.resources.backend, index.space, index.cells)
        return Layout(collector.list_tasks(queries, self.cycles), offers, self.key)

    def _offers(
        self,
        backend: Backend,
        space: Space,
        cells: Cells,
        task: Task,
        lists: OpenLists | None,
        tally: Tally,
    ) -> Iterator[Edges]:
        assert lists
        # Nodes of one cell share most of their neighbours, whose rows then stay in the CPU's cache.
        nodes, positions = lists.asked, cells.positions[lists.asked]
        heads, crowds = self.table.take(positions), self.doubts.cells_of(positions)
        vague = np.flatnonzero(crowds[:, 0] >= 0)
        later = (cells.of_node[heads[vague], None] == crowds[vague, None]).any(axis=2)
        heads[vague] = np.where(later, -1, heads[vague])
        src, dst = nodes.astype(np.int32).repeat(self.table.width), heads.reshape(-1)
        used = dst >= 0 if dst.min() < 0 else slice(None)
        src, dst = src[used], dst[used]
        if self.scores:
            scores = self.scores.take(positions).reshape(-1)[used]
            unknown = np.flatnonzero(np.isnan(scores))
            scores[unknown] = space.scores(src[unknown], dst[unknown])
        else:
            scores = space.scores(src, dst).astype(np.float32)
        pairs = Edges(src, dst, scores)
        tally[SCORED] = tally.get(SCORED, 0) + len(src)
        heartbeat()
        if lists.threshold > space.metric.lowest:
            pairs = pairs.only(space.reach(pairs, lists.threshold))
        yield pairs
        for turn, crowd in enumerate(crowds[vague].T):
            if (new := (crowd[:, None] != crowds[vague, :turn]).all(axis=1)).any():
                yield from backend.join(
                    space, _in_cells(cells, lists, nodes[vague[new]], crowd[new]), tally
                )


def _in_cells(cells: Cells, lists: OpenLists, nodes: np.ndarray, own: np.ndarray) -> Tiles:
    """Each node against the rows of its `own` cell that a list may hold."""
    order = np.lexsort((nodes, own))
    runs = np.flatnonzero(np.diff(own[order], prepend=-1, append=-1))
    left = Groups(nodes[order], split_runs(runs, int(cells.sizes.max()))[0])
    start, wanted = cells.side_group or 0, own[order][left.starts[:-1]]
    of_group = cells.cell_of(np.arange(start, len(cells.groups)))
    first, last = (start + of_group.searchsorted(wanted, side) for side in ("left", "right"))
    right, before = lists.targets or (cells.groups, np.arange(len(cells.groups) + 1))
    return Tiles(
        left, right, before[first], before[last], lists.threshold, directed=True, best=lists.k
    )
