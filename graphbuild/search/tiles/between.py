"""Tiles between two lists of nodes, whatever their cells."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from graphbuild.backends.protocol import Groups, Space, Tiles
from graphbuild.index.cells import Cells
from graphbuild.index.groups import split_runs
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.tasks import cut
from graphbuild.search.tiles.sweep import joined, part_of
from graphbuild.vectors.stack import Piece, Stack


@dataclass(frozen=True)
class Between:
    tiles: Tiles

    @classmethod
    def lists(
        cls, left: np.ndarray, right: np.ndarray | None, threshold: float, most: int, best: int = 0
    ) -> "Between":
        """Each left node with each right one, or with none on the right, each pair of left ones.

        A group has at most `most` nodes. `best` is as in `Tiles`.
        """

        def grouped(nodes: np.ndarray) -> Groups:
            starts, _ = split_runs(np.array([0, len(nodes)]), most)
            return Groups(np.sort(nodes).astype(np.int64), starts)

        ours = grouped(left)
        theirs, directed = (ours, False) if right is None else (grouped(right), True)
        first, last = np.arange(len(ours)) * (not directed), np.full(len(ours), len(theirs))
        return cls(Tiles(ours, theirs, first, last, threshold, directed=directed, best=best))

    @classmethod
    def parts_of(cls, cells: Cells, mask: np.ndarray, limit: int, threshold: float) -> "Between":
        """The nodes that a mask selects with those that it does not, under the cell bound."""
        is_left = mask[cells.groups.nodes]
        is_left ^= 2 * np.count_nonzero(is_left) > len(is_left)  # The bound costs by left row.
        (left, ours), (right, theirs) = _selected(cells, is_left), _selected(cells, ~is_left)
        first, last = map(theirs.searchsorted, cells.partners(ours))
        return cls(Tiles(left, right, first, last, threshold, cells.rule(-1, limit), directed=True))

    def laid_out(self, index: Space, queries: Queries, collector: Collector) -> Layout:
        tiles, backend = self.tiles, collector.resources.backend
        prices = backend.costs.for_rows(index.rows, index.metric)
        columns = tiles.right.starts[tiles.last] - tiles.right.starts[tiles.first]
        each = columns * prices.pair(index.codes.width) + prices.row(index.rows.width)
        costs = np.diff(tiles.left.starts) * each
        tasks = cut(0, costs, tiles.last - tiles.first, collector.task_cycles(queries, costs.sum()))
        return Layout(tasks, partial(joined, backend, index, partial(part_of, tiles), None), "")


def _selected(cells: Cells, mask: np.ndarray) -> tuple[Groups, np.ndarray]:
    """The cells' groups with only some positions, and the numbers of those that are not empty."""
    groups, table = cells.groups, cells.groups.codes
    assert table
    sizes = np.add.reduceat(mask, groups.starts[:-1], dtype=int)
    used, piece = (
        np.flatnonzero(sizes),
        Piece.of_table(table, np.flatnonzero(mask).astype(np.int32)),
    )
    starts, codes = np.append(0, np.cumsum(sizes[used])), Stack.of([piece], table.width, np.int8)
    return Groups(groups.nodes[mask], starts, cells.cell_of(used), codes), used
