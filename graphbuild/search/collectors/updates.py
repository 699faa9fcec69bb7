"""Starts a collector from an earlier graph, so that only the changed rows are left to search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock
from typing import NamedTuple

import numpy as np

from graphbuild.backends.protocol import Backend, Groups, Space, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.index.groups import group_rows, split_runs
from graphbuild.index.index import Index
from graphbuild.search.changes import Changes
from graphbuild.search.collectors.stored import EdgeCollector, ListCollector
from graphbuild.search.engine import Collector, Layout, Queries, search
from graphbuild.search.list_table import ListTable
from graphbuild.search.ranker import OpenLists
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.tasks import Tally, Task, task_cost


class EdgeUpdate(NamedTuple):
    """Carries over the edges of two kept rows. The fresh rows are the queries."""

    changes: Changes
    is_stricter: bool  # Whether today's threshold drops some of those edges.

    @property
    def rewrites(self) -> bool:
        """If not, the old parts become today's as they are."""
        return self.is_stricter or not self.changes.only_appends

    def start(self, index: Index, collector: EdgeCollector) -> Queries:
        fresh, nodes = self.changes.fresh, index.cells.groups.nodes
        self.carry(index.space, collector)
        return Queries(nodes[fresh[nodes]], fresh)

    def carry(self, space: Space, collector: EdgeCollector) -> None:
        resources, runner = collector.resources, collector.runner
        old = EdgeFiles.of_graph(self.changes.old, space.metric, resources.scratch)
        if not self.rewrites:
            collector.carried = runner.adopt(old)
            return
        each = resources.backend.costs.CARRY + resources.backend.costs.EDGE
        threshold = collector.threshold if self.is_stricter else None
        carry = partial(_carried, old, self.changes.renumbered, space, threshold)
        tasks = old.tasks(each, task_cost(old.count * each, resources.tuning))
        collector.carried = runner.run("Carrying over", carry, tasks, old.key)


def _carried(
    old: EdgeFiles,
    renumbered: np.ndarray,
    space: Space,
    threshold: float | None,
    task: Task,
    tally: Tally,
) -> Iterator[Edges]:
    for src, dst, scores in old.read(task):
        src, dst = renumbered.take(src), renumbered.take(dst)
        low, high = np.minimum(src, dst), np.maximum(src, dst, out=dst)
        edges = Edges(low, high, scores).only(low >= 0)
        yield edges if threshold is None else edges.only(space.reach(edges, threshold))


@dataclass(frozen=True, eq=False)
class ListUpdate:
    """Extends the old lists that can be extended. The other lists' owners are the queries.

    What is left of an old list is the head of its owner's ranking of the kept rows. If that head
    is long enough, or is the whole ranking, the owner need meet only the fresh rows. So this is
    also a form of tiles: all queries against those rows.
    """

    changes: Changes
    table: ListTable  # The old lists, with today's node numbers.
    extends: np.ndarray  # Whether each of today's nodes has such a list.
    cycles: float = 1.0  # Of extending them.

    @classmethod
    def of(
        cls, changes: Changes, index: Index, k: int, threshold: float, resources: Resources
    ) -> "ListUpdate":
        renumbered, space, lock = changes.renumbered, index.space, Lock()
        sizes, lost = np.zeros((2, len(renumbered)), np.int32)

        def rewrite(old: Edges) -> Edges:
            new, runs = (
                Edges(renumbered.take(old.src), renumbered.take(old.dst), old.weight),
                old.runs(),
            )
            gone = np.add.reduceat(new.dst < 0, runs[:-1], dtype=np.int32)
            owners = old.src.take(runs[:-1])
            with lock:
                sizes[owners] += np.diff(runs)
                lost[owners] += gone
            if threshold > space.metric.lowest:
                kept = np.flatnonzero(np.minimum(new.src, new.dst) >= 0)
                reached = space.reach(new.only(kept), threshold)
                weak = kept[~reached]
                new.dst[weak] = -1
            return new

        files = EdgeFiles.of_graph(changes.old, space.metric, resources.scratch)
        table = ListTable.of(files, index.vectors.count, index.mapped_bytes, resources, rewrite)
        cut_short = sizes == changes.old.manifest["settings"]["k"]
        if changes.old.method != "exact":  # Its short lists may not be whole.
            cut_short |= lost > 0
        extends = np.zeros(index.vectors.count, bool)
        too_short = sizes - lost < k
        too_short &= cut_short
        kept = renumbered[~too_short]
        kept = kept[kept >= 0]
        extends[kept] = True
        return cls(changes, table, extends)

    def start(self, index: Index, collector: EdgeCollector) -> Queries:
        assert collector.ranker
        owners = index.cells.groups.nodes[index.cells.sides[0]]
        ranker = replace(collector.ranker, known=self.table.lists, least=0)
        extended = ListCollector(ranker, index.mapped_bytes, collector.runner)
        extends = self.extends.take(owners)
        search(index, Queries(np.sort(owners[extends])), self, extended)
        collector.carried = extended.done
        return Queries(owners[~extends])

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Layout:
        assert collector.ranker
        nodes = (collector.ranker.targets or index.cells).groups.nodes
        is_fresh = self.changes.fresh.take(nodes)
        nodes = np.sort(nodes[is_fresh])
        most = group_rows(index.space.rows, collector.resources.tuning)
        fresh = _in_groups(nodes[nodes >= index.vectors.sides.right.start], most)
        pairs = partial(_offers, collector.resources.backend, index.space, fresh, most)
        return Layout(collector.list_tasks(queries, self.cycles), pairs, "fresh")


def _in_groups(nodes: np.ndarray, most: int) -> Groups:
    return Groups(nodes, split_runs(np.array([0, len(nodes)]), most)[0])


def _offers(
    backend: Backend,
    space: Space,
    fresh: Groups,
    most: int,
    task: Task,
    lists: OpenLists | None,
    tally: Tally,
) -> Iterator[Edges]:
    assert lists
    left = _in_groups(lists.nodes, most)
    first, last = np.zeros(len(left), np.int64), np.full(len(left), len(fresh), np.int64)
    tiles = Tiles(left, fresh, first, last, lists.threshold, directed=True, best=lists.k)
    return backend.join(space, replace(tiles, floors=lists.floors()), tally)
