"""Tiles of a kept index: the queries, encoded as each segment was, against its stored codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.backends.best import kth_scores, top_k
from graphbuild.backends.codes import Encoded, Projection
from graphbuild.backends.protocol import Backend, CellRule, Groups, Space, Tiles
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges
from graphbuild.index.groups import split_runs
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.ranker import OpenLists
from graphbuild.search.tasks import LARGEST_TASK, Tally, Task, cut, even_tasks
from graphbuild.search.tiles.sweep import TILE_ROWS, joined, part_of
from graphbuild.tuning import Tuning
from graphbuild.vectors.stack import Stack

HOME_GROUPS = 4  # Of a query's own cell, which give its list a first floor.
LONGEST_SHORTLIST = 512
LIST_QUERIES = 256  # The fewest in a task. The threads that are left over share the segment.
THREAD_CYCLES = 2e6  # Less work is not worth a thread.
ENCODED_BYTES = 2 << 20  # Of queries' rows, at once.


class _Asked(NamedTuple):
    """Some ascending queries, with their codes for one segment."""

    space: Space
    nodes: np.ndarray
    codes: list[np.ndarray]  # And then any fine ones.
    cells: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Target:
    """A segment with the codes that one search uses. Its `space` has the rows of all the nodes."""

    key: str
    space: Space  # Its codes are by position, as in `groups`, and are never read by node.
    groups: Groups
    projection: Projection
    centroids: np.ndarray
    nearest: bool  # Whether the cells were fitted to these codes.
    prunes: bool  # Whether the cell bound pays.
    seeks_home: bool  # Whether a list's first floor should come from the query's own cell.
    longest: float
    group_rows: int
    cycles: float  # For each query.

    def asked(self, nodes: np.ndarray, backend: Backend, threads: Threads) -> _Asked:
        space, host = self.space, backend.host

        def encoded(some: np.ndarray) -> tuple[list[Encoded], float]:
            rows = space.rows.take(some)
            found = host.encode(Stack.of_array(rows), (0, len(rows)), self.projection)
            return found, space.metric.longest(rows)

        step = 1 + ENCODED_BYTES // space.rows.row_bytes
        found = threads.map(encoded, [nodes[at : at + step] for at in range(0, len(nodes), step)])
        tables = list(zip(*(own for own, _ in found), strict=True))
        codes = [np.concatenate([part.codes for part in parts]) for parts in tables]
        errors = [max(part.error for part in parts) for parts in tables]
        metric = space.metric.beside(max(self.longest, *(longest for _, longest in found)))
        fine = space.fine and space.fine._replace(error=max(space.fine.error, errors[1]))
        space = replace(space, error=max(space.error, errors[0]), metric=metric, fine=fine)
        by_cell = self.prunes or self.seeks_home
        cells = host.assign_cells(codes[0], self.centroids) if by_cell else None
        return _Asked(space, nodes, codes, cells)

    def tiles(self, asked: _Asked, threshold: float, at_home: bool = False) -> Tiles:
        """Against all the segment's rows, or only those in each query's own cell."""
        nodes, codes, runs, cells = asked.nodes, asked.codes, np.array([0, len(asked.nodes)]), None
        if asked.cells is not None and (at_home or self.prunes):
            cells = asked.cells[order := np.argsort(asked.cells, kind="stable")]
            nodes, codes = nodes[order], [own[order] for own in codes]
            runs = np.flatnonzero(np.diff(cells, prepend=-1, append=-1))
        starts, _ = split_runs(runs, self.group_rows)
        coarse, *fine = map(Stack.of_array, codes)
        cells = None if cells is None else cells[starts[:-1]]
        left, rule = Groups(nodes, starts, cells, coarse, fine=fine[0] if fine else None), None
        first, last = np.zeros(len(left), np.int64), np.full(len(left), len(self.groups), np.int64)
        if at_home:
            assert self.groups.cells is not None and cells is not None
            first = self.groups.cells.searchsorted(cells)
            last = np.minimum(first + HOME_GROUPS, self.groups.cells.searchsorted(cells, "right"))
        elif self.prunes:
            rule = CellRule(self.centroids, -1, asked.space.limit(threshold), self.nearest)
        return Tiles(left, self.groups, first, last, threshold, rule, directed=True)


class SegmentPairs:
    """All the pairs with one segment that reach the threshold."""

    def laid_out(self, index: Target, queries: Queries, collector: Collector) -> Layout:
        assert queries.nodes is not None
        resources, cycles = collector.resources, index.cycles * len(queries.nodes)
        asked = index.asked(queries.nodes, resources.backend, resources.threads)
        tiles = index.tiles(asked, collector.threshold)
        costs = np.diff(tiles.left.starts) + TILE_ROWS
        costs = costs * (cycles / costs.sum())
        tasks = cut(0, costs, tiles.last, _task_cycles(cycles, resources.tuning))
        pairs = partial(joined, resources.backend, asked.space, partial(part_of, tiles), None)
        # Another machine may round a query's code into another cell, and so into another task.
        return Layout(tasks, pairs, index.key + Queries(tiles.left.nodes).key)


class SegmentLists:
    """Each query's best pairs among all the segments."""

    def laid_out(self, index: Sequence[Target], queries: Queries, collector: Collector) -> Layout:
        assert queries.nodes is not None
        resources, count = collector.resources, len(queries.nodes)
        each = sum(target.cycles for target in index)
        cycles = max(collector.task_cycles(queries, each * count), 2 * LIST_QUERIES * each)
        tasks = even_tasks(count, each * count, cycles)
        threads = max(1, resources.executor.threads // len(tasks))
        # The largest segment gives floors that let few pairs of the others through.
        targets = sorted(index, key=lambda target: -len(target.groups.nodes))
        return Layout(tasks, partial(_offers, resources.backend, targets, threads), "segments")


def _task_cycles(cycles: float, tuning: Tuning) -> float:
    """Unlike a build's, a short search is shared out too, and a long one leaves few parts."""
    least = min(max(cycles / 8, tuning.smallest_task / 16), 10 * tuning.smallest_task)
    return min(max(cycles / tuning.tasks, least), LARGEST_TASK)


def _offers(
    backend: Backend,
    targets: Sequence[Target],
    threads: int,
    task: Task,
    lists: OpenLists | None,
    tally: Tally,
) -> Iterator[Edges]:
    assert lists
    nodes, tallies = lists.nodes, [dict[str, float]() for _ in range(threads)]
    for target in targets:
        floors = lists.floors()
        target = target if floors is None else replace(target, seeks_home=False)
        asked = target.asked(nodes, backend, Threads(1))
        if target.seeks_home:
            floors = _home_floors(backend, target, asked, lists, tally)
        tiles = replace(target.tiles(asked, lists.threshold), best=lists.k)
        if floors is not None:
            tiles = replace(tiles, floors=floors[nodes.searchsorted(tiles.left.nodes)])
        shares = min(threads, len(target.groups), int(target.cycles * len(nodes) / THREAD_CYCLES))
        if shares <= 1:
            yield from backend.join(asked.space, tiles, tally)
            continue
        parts = [replace(tiles, first=tiles.first + at, step=shares) for at in range(shares)]
        best = partial(_best_of, backend, asked.space)
        yield from Threads(shares).map(best, list(zip(parts, tallies, strict=False)))
    for name, value in (item for own in tallies for item in own.items()):
        tally[name] = tally.get(name, 0) + value


def _home_floors(
    backend: Backend, target: Target, asked: _Asked, lists: OpenLists, tally: Tally
) -> np.ndarray:
    """Any K scores give a floor, so only the rows with the nearest fine codes need be read."""
    home, metric = target.tiles(asked, lists.threshold, True), asked.space.metric
    ranks = asked.space.fine and metric.has_kernel and metric.ranks_by_distance
    shortlist = lists.k + 2 if ranks and lists.k <= LONGEST_SHORTLIST else 0
    home = replace(home, best=lists.k, shortlist=shortlist)
    return kth_scores(top_k(backend, asked.space, home, tally), lists.nodes, lists.k)


def _best_of(backend: Backend, space: Space, share: tuple[Tiles, Tally]) -> Edges:
    return top_k(backend, space, *share)
