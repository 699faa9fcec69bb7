"""Sorts the nodes into blocks by their labels, so that few tiles hold pairs that are not allowed.

This only saves work: the kernels look at the labels of every candidate. Under `within`, a block is
one label or several rare ones, and meets only itself. Under `across` alone, each common label is a
block, which meets only the others.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphbuild.vectors.labels import Labels

PACKED_ROWS = 64  # Rarer labels share blocks of about this size.
CELL_ROWS = 48  # A block is divided into cells only if each then gets about so many rows.
COMMON = 0.1  # The share of the rows from which a label of `across` is a block.


def block_rows(labels: Labels) -> int:
    """The mean, over the nodes, of the rows in a node's block."""
    sizes = np.bincount(labels.numbers).astype(float)
    if not labels.within:
        is_common = sizes >= COMMON * sizes.sum()
        sizes = np.append(sizes[is_common], sizes[~is_common].sum())
    return int(sizes @ sizes / max(1, sizes.sum()))


class Blocks(NamedTuple):
    of_node: np.ndarray
    runs: np.ndarray  # Each block's cells: all, or 1 if its nodes all count as in the first.
    pure: int | None  # Under `across` alone, the first so many blocks have one label each.

    @classmethod
    def of(cls, labels: Labels, cells: int) -> "Blocks | None":
        sizes = np.bincount(labels.numbers)
        large = max(PACKED_ROWS, CELL_ROWS * cells)
        alone = sizes >= (PACKED_ROWS if labels.within else max(large, COMMON * sizes.sum()))
        packed = np.cumsum(sizes * ~alone) // PACKED_ROWS if labels.within else 0
        blocks = np.where(alone, np.cumsum(alone) - 1, alone.sum() + packed).astype(np.int32)
        if (count := blocks.max(initial=0) + 1) < 2:
            return None
        runs = np.full(count, cells)
        if labels.within:
            runs[np.bincount(blocks, sizes) < large] = 1
        return cls(blocks[labels.numbers], runs, None if labels.within else int(alone.sum()))

    def keys(self, cells: np.ndarray) -> np.ndarray:
        """Each node's run, as uint32. It sets `cells` to 0 in the blocks that are not divided."""
        cells *= (self.runs > 1)[self.of_node]
        keys = (np.cumsum(self.runs) - self.runs).astype(np.uint32)[self.of_node]
        keys += cells.view(np.uint32)
        return keys

    def of_runs(self, runs: np.ndarray, two_sets: bool) -> tuple["GroupBlocks", np.ndarray]:
        """The groups' blocks and cells, given their runs. The second set's runs come last."""
        count, firsts = len(self.runs), np.cumsum(self.runs) - self.runs
        sides, runs = np.divmod(runs, self.runs.sum())
        blocks = firsts.searchsorted(runs, "right") - 1
        found = GroupBlocks(sides * count + blocks, count, two_sets, self.pure)
        return found, (runs - firsts[blocks]).astype(np.int32)


@dataclass(frozen=True, eq=False)
class GroupBlocks:
    keys: np.ndarray  # Each group's block, plus `count` in the second set. They ascend.
    count: int
    two_sets: bool
    pure: int | None

    def _opposite(self, keys: np.ndarray) -> np.ndarray:
        return (keys + self.count * self.two_sets) % (2 * self.count)

    def own(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The range of groups in each one's block, in the other set if there are two."""
        keys = self._opposite(self.keys[groups])
        return self.keys.searchsorted(keys), self.keys.searchsorted(keys, "right")

    def meetings(self) -> np.ndarray:
        """As `Cells.meetings`."""
        bounds = np.flatnonzero(np.diff(self.keys, prepend=-1, append=-1))
        bounds = bounds[: 1 + np.count_nonzero(self.keys[bounds[:-1]] < self.count)]
        begin, end = bounds[:-1], bounds[1:]
        first, last = self.own(begin)
        ranges = [(first, last)]
        if self.pure is not None:
            start = np.full_like(begin, bounds[-1]) if self.two_sets else begin
            after = np.where(self.keys[begin] < self.pure, last, first)
            ranges = [(start, first), (after, np.full_like(begin, len(self.keys)))]
        rows = np.stack([np.column_stack([begin, end, *own]) for own in ranges], axis=1)
        return rows[rows[..., 2] < rows[..., 3]]

    def home(self, groups: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Cells.home`. `cells` has the cell of every group."""
        keys, most = self.keys[groups], int(cells.max(initial=0)) + 1
        blocks = keys % self.count
        moves = blocks < (self.pure or 0)
        mates = self._opposite(keys - blocks + (blocks + moves) % self.count)
        places, wanted = self.keys * most + cells, mates * most + cells[groups]
        first = np.where(mates == keys, groups, places.searchsorted(wanted))
        return first, np.minimum(first + 1, places.searchsorted(wanted, "right"))
