"""Chooses how many cells to make, from what two small sets of cells prune."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphbuild.backends.codes import margins
from graphbuild.backends.costs import Costs
from graphbuild.backends.resources import Resources
from graphbuild.index.cells import MOST_FLAT
from graphbuild.index.centroids import ROWS_PER_CELL, squared_gaps, within_reach
from graphbuild.planning.guess import Guess
from graphbuild.planning.prices import Prices

TRIAL_CELLS = 128
MOST_CELLS = 1 << 20
SMALLEST_CELL = 192  # Rows. In smaller cells a tile's fixed cost is on top.
COARSE_LOSS = 1.2  # Cells that are found through a coarse level leave this many more pairs.


class CellCount(NamedTuple):
    cells: int
    coarse: int  # 1 for no coarse level.
    share: float  # The share of the pairs of rows that the cell bound leaves.
    met: float = 1.0  # The share of the pairs of cells that the coarse level leaves.

    def walking(self, guess: Guess, width: int, costs: Costs) -> float:
        """The cycles that a walk over these cells takes to filter codes of this width."""
        prices, tiles = Prices(costs, guess.live, guess.dim, width), self.cells**2 / 2
        if self.share > costs.UNPRUNED:
            return prices(pairs=guess.total, tiles=tiles)
        share = self.share / max(self.met, self.share)  # Among the cells that meet.
        placings = guess.live * self.cells
        return self.met * prices(pairs=guess.total, share=share, tiles=tiles, placings=placings)


@dataclass(frozen=True)
class Pruning:
    """Shares that were measured with two numbers of cells, and are taken to fall as a power."""

    cells: tuple[int, int]
    pairs: tuple[float, float]  # The share of the pairs that the cell bound leaves.
    cell_pairs: tuple[float, float]  # The share of the pairs of cells that hold any such pair.

    @classmethod
    def measure(
        cls, fitting: np.ndarray, judging: np.ndarray, limit: int, reach: int, resources: Resources
    ) -> "Pruning":
        """Fits cells to some codes, and judges them on others. Both are in random order."""
        backend, most = resources.backend.host, len(fitting) // ROWS_PER_CELL
        pairs, cell_pairs, counts = [], [], (max(1, most // 4), max(2, most))
        left = np.arange(4 * len(judging)) % len(judging)
        right = (left + 1 + np.arange(len(left)) // len(judging)) % len(judging)
        for count in counts:
            some = fitting[: count * ROWS_PER_CELL]
            points = backend.find_centroids(some, count, resources.threads)
            cells = backend.assign_cells(judging, points)
            gaps = squared_gaps(judging[left], judging[right], *points[cells[[left, right]]])
            pairs.append(float(np.mean(gaps <= reach)) + 0.5 / len(gaps))
            least = np.array([margins(judging[cells == c], points, c) for c in range(len(points))])
            # Far more rows than these will fill each cell, and reach further out.
            near = within_reach(least - 2 * _spread(judging, points, cells), points, limit)
            cell_pairs.append(float(near[cells[left], cells[right]].mean()) + 0.5 / len(gaps))
        return cls(counts, (pairs[0], pairs[1]), (cell_pairs[0], cell_pairs[1]))

    def at(self, shares: tuple[float, float], cells: float) -> float:
        power = math.log(shares[0] / shares[1]) / math.log(self.cells[1] / self.cells[0])
        return min(1.0, shares[1] * (self.cells[1] / cells) ** min(1.0, max(0.0, power)))


def _spread(codes: np.ndarray, centroids: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each pair of cells, about the deviation of code . (A - B) within a cell."""
    points = centroids.astype(np.float32)
    offsets = codes - points[cells]
    inner = points @ (offsets.T @ offsets / len(codes)) @ points.T
    return np.sqrt(np.maximum(0, np.add.outer(inner.diagonal(), inner.diagonal()) - 2 * inner)) / 2


def choose_cells(pruning: Pruning, guess: Guess, width: int, costs: Costs) -> CellCount:
    """The cheapest number of cells and of coarse cells, for codes of this width."""
    live, pair = guess.live, costs.pair(width)
    hashing = guess.hashing(width, costs)

    def priced(cells: int, coarse: int) -> tuple[float, CellCount]:
        share = pruning.at(pruning.pairs, cells) * (COARSE_LOSS if coarse > 1 else 1)
        met = pruning.at(pruning.cell_pairs, coarse) if coarse > 1 else 1.0
        count = CellCount(cells, coarse, share, met)
        # A row meets centroids, as the rows that k-means samples do six times, and its own cell.
        routing = (cells / coarse + coarse) * pair + (coarse > 1) * costs.bucketing(width)
        setup = (live + 8 * ROWS_PER_CELL * cells) * routing + live * guess.block / cells * pair
        walking = count.walking(guess, width, costs) if guess.walks else math.inf
        return setup + min(walking, hashing), count

    most = max(1, min(MOST_CELLS, guess.block // SMALLEST_CELL))
    counts = np.unique(np.geomspace(1, most, 64).astype(int)).tolist()
    options = [(cells, 1) for cells in counts if cells <= MOST_FLAT]
    options += [(cells, math.isqrt(cells)) for cells in counts if cells >= 1024]
    return min(priced(*option) for option in options)[1]
