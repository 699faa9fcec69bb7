"""The nodes sorted by side and cell, which every search but LSH walks."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.codes import margins
from graphbuild.backends.protocol import Backend, CellRule, Groups, KeyRule, Space, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.index.blocks import Blocks, GroupBlocks
from graphbuild.index.centroids import Centroids, squared_gaps, within_reach
from graphbuild.index.groups import group_rows, ranges, size_histogram, size_summary, split_runs
from graphbuild.progress import Progress
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table

SPAN_CYCLES = 4e7  # The cost of one task that finds cells.
CELLS_PER_ROOT = 0.85  # The usual cells for N rows are this many times the square root of N.
MOST_FLAT = 16_384  # The most centroids that the kernel compares a code with.


@dataclass(frozen=True, eq=False)
class Cells:
    groups: Groups  # Every node but the zero rows.
    positions: np.ndarray  # Each node's position in `groups.nodes`.
    of_node: np.ndarray  # Each node's cell.
    levels: Centroids
    margins: np.ndarray  # How far each coarse cell extends towards each other one.
    side_group: int | None  # Under `against`, the first group of side 1.
    nearby: Table | None = None  # Each node's few nearest cells, if they were asked for.
    blocks: GroupBlocks | None = None  # Where labels part the nodes, which then come by block.

    @property
    def centroids(self) -> np.ndarray:
        return self.levels.points

    @property
    def is_one(self) -> bool:
        """Whether neither cells nor labels part the nodes."""
        return len(self.centroids) == 1 and not self.blocks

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
        kinds = self.cell_of(np.arange(len(self.groups)))
        if self.blocks:
            keys = self.blocks.keys % self.blocks.count * len(self.centroids) + kinds
            kinds = np.unique(keys, return_inverse=True)[1]
        sizes = np.bincount(kinds, self.sizes).astype(int)
        return size_summary(size_histogram(sizes[sizes > 0]), int(sizes.max(initial=0)))

    def group_of(self, nodes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.groups.starts, self.positions[nodes], "right") - 1

    def cell_of(self, groups: np.ndarray) -> np.ndarray:
        assert self.groups.cells is not None
        return self.groups.cells[groups]

    def partners(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The range of groups in which each of `groups` can have neighbours."""
        if self.blocks and self.blocks.pure is None:
            return self.blocks.own(groups)
        first, last = np.zeros_like(groups), np.full_like(groups, len(self.groups))
        if self.side_group is not None:
            first[groups < self.side_group] = self.side_group
            last[groups >= self.side_group] = self.side_group
        return first, last

    def meetings(self, limit: int) -> np.ndarray:
        """Rows of (begin, end, first, last): ranges of left and right groups that may hold edges.

        Of two groups the lower is on the left. Coarse cells that lie too far apart are left out.
        """
        if self.blocks:
            return self.blocks.meetings()
        every = np.arange(len(self.groups))
        coarse, (first, last) = self.levels.coarse_of(self.cell_of(every)), self.partners(every)
        heads = np.flatnonzero(np.diff(coarse, prepend=-1) | np.diff(first, prepend=-1))
        near = within_reach(self.margins, self.levels.coarse, limit)
        meets = np.triu(near[np.ix_(coarse[heads], coarse[heads])])
        meets &= (first[heads, None] <= heads) & (heads < last[heads, None])
        left, right = np.nonzero(np.diff(meets, prepend=False, append=False))
        bounds, left = np.append(heads, len(every)), left[::2]
        ends = np.stack([left, left + 1, right[::2], right[1::2]], axis=1)
        return bounds[ends]

    def partner_counts(self, meetings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many groups each group meets, and how many rows they have; its own count half."""
        starts, groups, rows = self.groups.starts, *np.zeros((2, len(self.groups)))
        widths = meetings[:, 1] - meetings[:, 0]
        for some in np.array_split(np.arange(len(meetings)), 1 + widths.sum() // (1 << 18)):
            left = ranges(meetings[some, 0], widths[some])
            begin, _, low, high = meetings[some].repeat(widths[some], axis=0).T
            first = np.maximum(low, left)
            own = (low == begin) * (starts[left + 1] - starts[left]) / 2
            np.add.at(groups, left, (high - first).astype(float))
            np.add.at(rows, left, starts[high] - starts[first] - own)
        return groups, rows

    def rule(self, low: int, high: int) -> CellRule:
        return CellRule(self.centroids, low, high, nearest=self.levels.is_flat)

    def home(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `groups`, a range of at most one partner in its own cell."""
        if self.blocks:
            return self.blocks.home(groups, self.cell_of(np.arange(len(self.groups))))
        if self.side_group is None:
            return groups, groups + 1
        every, count = np.arange(len(self.groups)), len(self.centroids)
        keys = self.cell_of(every) + count * (every >= self.side_group)
        opposite = (keys[groups] + count) % (2 * count)
        first = np.searchsorted(keys, opposite)
        return first, np.minimum(first + 1, np.searchsorted(keys, opposite, "right"))

    def tiles_from(
        self,
        nodes: np.ndarray,
        threshold: float,
        rule: CellRule | KeyRule | None = None,
        at_home: bool = False,
    ) -> Tiles:
        """Directed tiles from `nodes` to all their partners, or only to their own cell."""
        group = self.group_of(nodes)
        # Without a cell rule the cells do not matter, and larger groups are faster.
        kind = group if at_home or isinstance(rule, CellRule) else np.add(*self.partners(group))
        order = np.lexsort((nodes, kind))
        steps = np.diff(kind[order], prepend=-1)
        runs = np.append(np.flatnonzero(steps), len(nodes))
        starts, _ = split_runs(runs, int(self.sizes.max()))
        firsts = order[starts[:-1]]
        heads = group[firsts]
        queries = Groups(nodes[order], starts, self.cell_of(heads))
        partners = self.home(heads) if at_home else self.partners(heads)
        return Tiles(queries, self.groups, *partners, threshold, rule, directed=True)

    def gaps(self, space: Space, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """The least `high` with which a CellRule owns each pair."""
        gaps, step = np.empty(len(src), np.int64), 1 + (1 << 17) // space.codes.width
        for some in (slice(at, at + step) for at in range(0, len(src), step)):
            codes = (space.codes.take(ends[some]) for ends in (src, dst))
            cells = (self.of_node.take(ends[some]) for ends in (src, dst))
            centroids = (self.centroids[own] for own in cells)
            gaps[some] = squared_gaps(*codes, *centroids)
        return gaps

    def beyond(self, space: Space, reach: int, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """Which pairs a CellRule leaves out if its `high` is `reach`."""
        return self.gaps(space, src, dst) > reach


def cell_count(rows: int, per_root: float = CELLS_PER_ROOT) -> int:
    """The usual best number of cells, for searches whose cost is not known beforehand."""
    return max(1, min(int(per_root * rows**0.5), rows // 256, MOST_FLAT))


def sort_into_cells(
    vectors: Vectors,
    space: Space,
    levels: Centroids,
    reserved: int,
    resources: Resources,
    fan: int = 0,
) -> Cells:
    """Maps its copies of the codes only if `reserved` bytes of the budget stay free.

    With a `fan`, it also notes so many nearest cells for each node.
    """
    count, nearby = len(levels.points), None
    if fan:
        nearby = Table.create(
            resources.scratch / "nearby", np.uint16, vectors.count, min(fan, count)
        )
    task = partial(_cells_of, resources.backend, space.codes, levels, nearby)
    width = space.codes.width
    nbytes = width * int(SPAN_CYCLES / (count * resources.backend.costs.pair(width)))
    nbytes = min(max(1 << (20 if fan else 18), nbytes), 8 << 20) if levels.is_flat else 8 << 20
    spans = list(space.codes.spans(nbytes)) if count > 1 or fan else []
    with Progress("Finding cells", len(spans)) as progress:
        found = resources.executor.map(task, spans, progress)
    cells = np.concatenate(found) if found else np.zeros(vectors.count, np.int32)
    del found
    blocks = Blocks.of(vectors.labels, count) if vectors.labels else None
    keys = blocks.keys(cells) if blocks else cells.astype(np.uint32)
    count = int(blocks.runs.sum()) if blocks else count
    keys[vectors.sides.left.stop :] += count
    keys[vectors.zero] = 2 * count

    sizes = np.bincount(keys, minlength=2 * count + 1)
    runs = sizes.cumsum() - sizes
    nodes = resources.backend.bucket(keys[:, None])[0]
    del keys
    positions = np.empty_like(nodes)
    positions[nodes] = np.arange(len(nodes))
    starts, run = split_runs(runs, group_rows(vectors.rows, resources.tuning))
    mapped = space.rows.mapped_bytes + space.codes.mapped_bytes + reserved
    codes = resources.mapped(reordered(space.codes, nodes, positions, resources), mapped)
    fine = None
    if space.fine:
        fine = reordered(space.fine.codes, nodes, positions, resources)
        fine = resources.mapped(fine, mapped + codes.mapped_bytes)
    parted, own = None, (run % count).astype(np.int32)
    if blocks:
        parted, own = blocks.of_runs(run, vectors.sides.are_two)
    groups = Groups(nodes[: starts[-1]], starts, own, codes, fine=fine)
    side_group = int(np.searchsorted(run, count)) if vectors.sides.are_two else None
    least = _coarse_margins(groups, levels, resources)
    return Cells(groups, positions, cells, levels, least, side_group, nearby, parted)


def _cells_of(
    backend: Backend, codes: Table, levels: Centroids, nearby: Table | None, span: tuple[int, int]
) -> np.ndarray:
    if not nearby:
        return levels.assign(codes.read(*span), backend)
    nearby.write(
        span[0], cells := backend.nearest_leaders(codes.read(*span), levels.points, nearby.width)
    )
    return cells[:, 0].astype(np.int32)


def _coarse_margins(groups: Groups, levels: Centroids, resources: Resources) -> np.ndarray:
    if levels.is_flat:
        return np.zeros((1, 1), np.float32)
    assert groups.cells is not None and groups.codes
    table, coarse = groups.codes, levels.coarse_of(groups.cells)

    def of_cell(top: int) -> np.ndarray:
        least = np.full(len(levels.coarse), np.inf, np.float32)
        steps = np.diff(coarse == top, prepend=False, append=False)
        runs = groups.starts[steps]
        for begin, end in runs.reshape(-1, 2):
            for start in range(begin, end, 8192):
                codes = table.read(start, min(start + 8192, end))
                least = np.minimum(least, margins(codes, levels.coarse, top))
                heartbeat()
        return least

    return np.array(resources.threads.map(of_cell, range(len(levels.coarse))))


def reordered(
    table: Table, nodes: np.ndarray | None, positions: np.ndarray, resources: Resources
) -> Table:
    """A copy in the cells' order, of which `nodes` is the inverse.

    A table that is not mapped is read in sequence, and written as one run for each cell.
    """
    if table.file is not table:
        bits = reordered(table.file, nodes, positions, resources)
        return replace(table, path=bits.path, resident=False, token=bits.token)
    path = resources.scratch / f"cell-{table.path.name}"
    copy = Table.create(path, table.dtype, table.count, table.width)

    def move(span: tuple[int, int]) -> None:
        if table.resident and nodes is not None:
            copy.write(span[0], table.take(nodes[slice(*span)]))
        else:
            targets = positions[slice(*span)]
            order = np.argsort(targets)
            copy.put(targets[order], np.take(table.read(*span), order, axis=0))
        heartbeat()

    spans = table.even_spans(min(1 << 18, (24 << 20) // max(1, table.row_bytes)))
    with Progress("Sorting by cell", len(spans)) as progress:
        resources.threads.map(move, spans, progress)
    return copy
