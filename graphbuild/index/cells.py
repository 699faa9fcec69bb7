"""The nodes sorted by side and cell, which every search but LSH walks."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.protocol import Backend, CellRule, Groups, KeyRule, Space, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges
from graphbuild.index.goal import Goal
from graphbuild.index.groups import group_rows, size_histogram, size_summary, split_runs
from graphbuild.index.pairs import random_nodes
from graphbuild.progress import Progress
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table

MOST_CELLS = 16_384  # The limit of the kernel that finds the nearest centroid.
ROWS_PER_CELL = 24  # Sampled for k-means.


@dataclass(frozen=True, eq=False)
class Cells:
    groups: Groups  # Every node but the zero rows.
    positions: np.ndarray  # Of each node in `groups.nodes`.
    of_node: np.ndarray  # Each node's cell.
    centroids: np.ndarray
    side_group: int | None  # Under `against`, the first group of side 1.

    @property
    def sizes(self) -> np.ndarray:
        """The number of nodes in each group."""
        return np.diff(self.groups.starts)

    @property
    def sides(self) -> list[slice]:
        """The positions of each side; one side without `against`."""
        count = len(self.groups.nodes)
        if self.side_group is None:
            return [slice(0, count)]
        middle = int(self.groups.starts[self.side_group])
        return [slice(0, middle), slice(middle, count)]

    def size_summary(self) -> dict[str, Any]:
        sizes = np.bincount(self.cell_of(np.arange(len(self.groups))), self.sizes).astype(int)
        return size_summary(size_histogram(sizes[sizes > 0]), int(sizes.max(initial=0)))

    def group_of(self, nodes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.groups.starts, self.positions[nodes], "right") - 1

    def cell_of(self, groups: np.ndarray) -> np.ndarray:
        assert self.groups.cells is not None
        return self.groups.cells[groups]

    def partners(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The range of groups in which each of `groups` can have neighbours."""
        first, last = np.zeros_like(groups), np.full_like(groups, len(self.groups))
        if self.side_group is not None:
            first[groups < self.side_group] = self.side_group
            last[groups >= self.side_group] = self.side_group
        return first, last

    def rule(self, low: int, high: int) -> CellRule:
        return CellRule(self.centroids, low, high, nearest=True)

    def home(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `groups`, a range of at most one partner in its own cell."""
        if self.side_group is None:
            return groups, groups + 1
        every, count = np.arange(len(self.groups)), len(self.centroids)
        keys = self.cell_of(every) + count * (every >= self.side_group)
        opposite = (keys[groups] + count) % (2 * count)
        first = np.searchsorted(keys, opposite)
        return first, np.minimum(first + 1, np.searchsorted(keys, opposite, "right"))

    def search(
        self,
        nodes: np.ndarray,
        threshold: float,
        rule: CellRule | KeyRule | None = None,
        at_home: bool = False,
    ) -> Tiles:
        """Directed tiles from `nodes` to all their partners, or only to their own cell."""
        group = self.group_of(nodes)
        # Without a cell rule the cells do not matter, and larger groups are faster.
        kind = group if at_home or isinstance(rule, CellRule) else self.partners(group)[0]
        order = np.lexsort((nodes, kind))
        runs = np.flatnonzero(np.diff(kind[order], prepend=-1, append=-1))
        starts, _ = split_runs(runs, int(self.sizes.max()))
        heads = group[order[starts[:-1]]]
        queries = Groups(nodes[order], starts, self.cell_of(heads))
        partners = self.home(heads) if at_home else self.partners(heads)
        return Tiles(queries, self.groups, *partners, threshold, rule, directed=True)

    def gaps(self, space: Space, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """The least `high` with which a CellRule owns each pair."""
        a, b = (self.centroids[self.of_node[ends]] for ends in (src, dst))
        line = a.astype(np.int32) - b
        apart = space.codes.take(src).astype(np.int32) - space.codes.take(dst)
        along = np.maximum(0, np.einsum("ij,ij->i", apart, line)).astype(np.int64)
        return -(-(along**2) // np.maximum(1, np.einsum("ij,ij->i", line, line)))

    def owned(self, space: Space, rule: CellRule, edges: Edges) -> Edges:
        """Those of the edges that the rule owns."""
        step = (1 << 19) // space.codes.width
        spans = (slice(at, at + step) for at in range(0, len(edges.src), step))
        gaps = np.concatenate([self.gaps(space, edges.src[at], edges.dst[at]) for at in spans])
        return Edges(*(column[(gaps > rule.low) & (gaps <= rule.high)] for column in edges))


def cell_count(rows: int) -> int:
    """How many cells to make. More skip more pairs, but every row meets every centroid."""
    return max(1, min(int(0.85 * rows**0.5), rows // 256, MOST_CELLS))


def find_centroids(vectors: Vectors, space: Space, goal: Goal, resources: Resources) -> np.ndarray:
    rows = vectors.count - len(vectors.zero)
    count = min(goal.tuning.cells, rows) or cell_count(rows)
    if count == 1:
        return np.zeros((1, space.codes.width), np.int8)
    sample = space.codes.take(random_nodes(vectors, count * ROWS_PER_CELL, goal.rng("cells")))
    with Progress("Finding centroids"):
        return resources.backend.find_centroids(sample, count, resources.threads)


def sort_into_cells(
    vectors: Vectors, space: Space, centroids: np.ndarray, goal: Goal, resources: Resources
) -> Cells:
    count, task = len(centroids), partial(_cells_of, resources.backend, space.codes, centroids)
    spans = list(space.codes.spans(max(1 << 18, (1 << 31) // count)))
    with Progress("Finding cells", len(spans)) as progress:
        found = resources.executor.map(task, spans, progress)
    keys = np.concatenate([np.empty(0, np.uint16), *found])
    cells = keys.copy()
    if vectors.side_start is not None:
        keys[vectors.side_start :] += count
    keys[vectors.zero] = 2 * count

    nodes = np.argsort(keys, kind="stable")
    positions = np.empty_like(nodes)
    positions[nodes] = np.arange(len(nodes))
    runs = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=2 * count + 1)[:-1])])
    starts, run = split_runs(runs, group_rows(vectors.dim, goal.tuning))
    codes = reordered(space.codes, positions, "cell-codes", resources)
    codes = resources.mapped(codes, space.rows.mapped_bytes + space.codes.mapped_bytes)
    groups = Groups(nodes[: starts[-1]], starts, (run % count).astype(np.int32), codes)
    side_group = None if vectors.side_start is None else int(np.searchsorted(run, count))
    return Cells(groups, positions, cells, centroids, side_group)


def _cells_of(
    backend: Backend, codes: Table, centroids: np.ndarray, span: tuple[int, int]
) -> np.ndarray:
    return backend.assign_cells(codes.read(*span), centroids).astype(np.uint16)


def reordered(table: Table, positions: np.ndarray, name: str, resources: Resources) -> Table:
    """A copy in the cells' order. It reads in sequence, and writes one run for each cell."""
    copy = Table.create(resources.scratch / name, table.dtype, table.count, table.width)

    def move(span: tuple[int, int]) -> None:
        targets = positions[slice(*span)]
        order = np.argsort(targets)
        copy.put(targets[order], np.take(table.read(*span), order, axis=0))
        heartbeat()

    spans = list(table.spans(min(24 << 20, table.row_bytes << 18)))
    with Progress("Sorting by cell", len(spans)) as progress:
        resources.threads.map(move, spans, progress)
    return copy
