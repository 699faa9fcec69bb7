"""Tiles of cells: each cell meets every other, less the rows that the cell bound rules out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graphbuild.backends.best import kth_scores, top_k
from graphbuild.backends.costs import Costs
from graphbuild.backends.protocol import Backend, CellRule, Groups, KeyRule, Space, Tiles
from graphbuild.graph.edges import Edges
from graphbuild.index.cells import Cells
from graphbuild.index.groups import ranges
from graphbuild.index.index import Index
from graphbuild.search.engine import Collector, Layout, Queries, Rest
from graphbuild.search.ranker import OpenLists
from graphbuild.search.tasks import Tally, Task, cut

Rule = CellRule | KeyRule | None
WHOLE_CELLS = 32  # With this many lists in each cell, meeting the nearest cells first pays.
TILE_ROWS = 32  # A tile's fixed cost is about that of so many more rows on each side.


@dataclass(frozen=True)
class Margins:
    """How much of its exact margins a sweep for lists keeps. The defaults lose nothing."""

    filter: float = 1.0  # The share of a node's limit that its codes' squared distance may have.
    reach: float = 1.0  # The share of that again which a pair's squared gap may have.
    shortlist: int = 0  # If set, only so many pairs are scored: those with the nearest fine codes.

    def narrowed(self, space: Space) -> Space:
        """The space whose filter has these margins."""
        root = self.filter**0.5
        return replace(space, scale=root * space.scale, error=root * space.error)


@dataclass(frozen=True)
class Sweep:
    """With its defaults it is exact: it finds all the pairs that earlier tiles have left."""

    cycles: float = 1.0
    share: float = 1.0  # The share of all pairs that the cell bound is expected to leave.
    reach: int | None = None  # For edges: the greatest squared gap that it looks at.
    margins: Margins = Margins()
    edge_cycles: float = 0.0  # The part of `cycles` that is spent where the edges lie.

    @property
    def is_exact(self) -> bool:
        return self.reach is None and self.margins == Margins()

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Layout:
        cells, space, backend = index.cells, index.space, collector.resources.backend
        if collector.ranker:
            pairs = partial(self.offers, backend, space, cells)
            return Layout(collector.list_tasks(queries, self.cycles), pairs, repr(self.margins))

        threshold, limit, rest = (
            collector.threshold,
            space.limit(collector.threshold),
            collector.rest,
        )
        rule = self._rule(cells, limit, queries, backend.costs, rest and rest.rule)
        if queries.nodes is None:
            meetings = cells.meetings(limit)
            partners, columns = cells.partner_counts(meetings)
            sizes, tiles_of = (
                cells.sizes,
                partial(_triangle, cells.groups, meetings, threshold, rule),
            )
        else:
            tiles = cells.tiles_from(queries.nodes, threshold, rule)
            partners, sizes = tiles.last - tiles.first, np.diff(tiles.left.starts)
            columns = cells.groups.starts[tiles.last] - cells.groups.starts[tiles.first]
            tiles_of = partial(part_of, tiles)
        costs = (sizes + TILE_ROWS) * (columns + TILE_ROWS * partners)
        costs = costs * ((self.cycles - self.edge_cycles) / max(1, costs.sum()))
        if self.edge_cycles and len((edges := queries.sampled).src):
            lower = np.minimum(cells.group_of(edges.src), cells.group_of(edges.dst))
            costs += (
                np.bincount(lower, edges.weight / edges.weight.sum(), len(costs)) * self.edge_cycles
            )
        tasks = cut(0, costs, partners, collector.task_cycles(queries, self.cycles))
        # Where the kernel's rule does not know what earlier tiles have found, NumPy drops that.
        sifts = rest and (rest.rule is None or type(rest.rule) is not type(rule))
        pairs = partial(joined, backend, space, tiles_of, rest.holds if rest and sifts else None)
        key = repr((self.reach, isinstance(rule, CellRule), len(sizes)))
        if self.reach is None or self.reach >= limit:
            return Layout(tasks, pairs, key)
        beyond = partial(cells.beyond, space, self.reach)
        return Layout(tasks, pairs, key, Rest(cells.rule(self.reach, limit), beyond))

    def _rule(
        self,
        cells: Cells,
        limit: int,
        queries: Queries,
        costs: Costs,
        rest: Rule,
    ) -> Rule:
        if isinstance(rest, KeyRule) and queries.nodes is not None:
            return rest
        low = rest.low if isinstance(rest, CellRule) else -1
        high = limit if self.reach is None else min(limit, self.reach)
        pays = self.share <= costs.UNPRUNED
        pays = pays if queries.nodes is None else self._pays(cells, queries.nodes, costs)
        return cells.rule(low, high) if pays or low >= 0 or high < limit else None

    def _pays(self, cells: Cells, nodes: np.ndarray, costs: Costs, always: float = np.inf) -> bool:
        """Whether the cell bound saves more than it costs, or cells have `always` queries each."""
        if len(cells.centroids) == 1:
            return False
        each = len(nodes) / max(1, len(np.unique(cells.group_of(nodes))))
        width = cells.centroids.shape[1]
        saved = each * costs.pair(width) * (1 - self.share)
        return each >= always or saved > costs.row_and_cell(width, self.share)

    def offers(
        self,
        backend: Backend,
        space: Space,
        cells: Cells,
        task: Task | None,
        lists: OpenLists | None,
        tally: Tally,
    ) -> Iterator[Edges]:
        """The kernels raise each node's threshold as its list fills, so one join is enough."""
        assert lists
        nodes, margins, floors, rule = lists.nodes, self.margins, lists.floors(), None

        def tiles(rule: CellRule | None, at_home: bool = False) -> Tiles:
            found = replace(cells.tiles_from(nodes, lists.threshold, rule, at_home), best=lists.k)
            if not lists.targets:
                return found
            groups, before = lists.targets
            return replace(found, right=groups, first=before[found.first], last=before[found.last])

        narrow = margins.narrowed(space)
        if margins.reach < 1 or self._pays(cells, nodes, backend.costs, WHOLE_CELLS):
            rule = cells.rule(-1, int(np.ceil(margins.reach * narrow.limit(lists.threshold))))
        elif floors is None and not margins.shortlist and space.scale and not cells.is_one:
            # Without a rule the cells are met in any order, so a node's own gives its first floor.
            floors = kth_scores(top_k(backend, space, tiles(None, True), tally), nodes, lists.k)
        every = replace(tiles(rule), shortlist=margins.shortlist)
        if floors is not None:
            every = replace(every, floors=floors[nodes.searchsorted(every.left.nodes)])
        return backend.join(narrow, every, tally)


def joined(
    backend: Backend,
    space: Space,
    tiles_of: Callable[[Task], Iterable[Tiles]],
    sift: Callable[[np.ndarray, np.ndarray], np.ndarray] | None,
    task: Task,
    lists: OpenLists | None,
    tally: Tally,
) -> Iterator[Edges]:
    """The pairs in a task's tiles that reach their threshold."""
    for tiles in tiles_of(task):
        found = backend.join(space, tiles, tally)
        yield from (edges.only(sift(edges.src, edges.dst)) for edges in found) if sift else found


def _triangle(
    groups: Groups, meetings: np.ndarray, threshold: float, rule: Rule, task: Task
) -> Iterator[Tiles]:
    ours = meetings[(meetings[:, 0] < task.end) & (meetings[:, 1] > task.begin)]
    # A left group has one range of partners in a Tiles, so its n-th range goes in the n-th.
    turns = np.arange(len(ours)) - np.searchsorted(ours[:, 0], ours[:, 0])
    for turn in range(turns.max(initial=-1) + 1):
        first, last = np.zeros((2, len(groups)), np.int64)
        begin, end, low, high = ours[turns == turn].T
        begin = np.maximum(begin, task.begin)
        left = ranges(begin, sizes := np.minimum(end, task.end) - begin)
        last[left] = high = high.repeat(sizes)
        first[left] = np.minimum(np.maximum(low.repeat(sizes), left) + task.piece, high)
        yield Tiles(groups, groups, first, last, threshold, rule, task.pieces)


def part_of(tiles: Tiles, task: Task) -> Iterator[Tiles]:
    own, last = slice(task.begin, task.end), np.zeros_like(tiles.last)
    last[own] = tiles.last[own]
    first = np.minimum(tiles.first + task.piece, last)
    yield replace(tiles, first=first, last=last, step=task.pieces)
