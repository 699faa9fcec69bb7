"""The cells' centroids, in one level or under a coarse one, and which cell a code belongs to."""

from dataclasses import dataclass

import numpy as np

from graphbuild.backends.kmeans import chained, lloyd_means
from graphbuild.backends.protocol import Backend
from graphbuild.execute.threads import Threads

ROWS_PER_CELL = 24  # Sampled for k-means.


@dataclass(frozen=True, eq=False)
class Centroids:
    """A code goes to the nearest coarse centroid, and then to the nearest of that one's cells."""

    points: np.ndarray  # int8, one for each cell.
    coarse: np.ndarray  # int8. With only one, a code's cell is that of its nearest centroid.
    starts: np.ndarray  # Coarse cell c has the cells from starts[c] up to starts[c + 1].

    @classmethod
    def flat(cls, points: np.ndarray) -> "Centroids":
        return cls(points, np.zeros_like(points[:1]), np.array([0, len(points)]))

    @classmethod
    def fit(
        cls, sample: np.ndarray, count: int, coarse: int, backend: Backend, threads: Threads
    ) -> "Centroids":
        """About `count` cells from codes in random order. Each coarse cell gets its share."""
        if coarse == 1:
            return cls.flat(backend.find_centroids(sample, count, threads))
        tops = backend.find_centroids(sample[: 4 * ROWS_PER_CELL * coarse], coarse, threads)
        members = _members(backend.assign_cells(sample, tops), coarse)

        def divide(top: int) -> np.ndarray:
            codes = sample[members[top]]
            share = round(count * len(codes) / len(sample))
            if share <= 1:
                return tops[top : top + 1]
            return chained(lloyd_means(codes, share, backend.assign_cells, Threads(1)))

        parts = threads.map(divide, range(coarse))
        return cls(np.concatenate(parts), tops, np.cumsum([0, *map(len, parts)]))

    @property
    def is_flat(self) -> bool:
        return len(self.coarse) == 1

    def coarse_of(self, cells: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, cells, "right") - 1

    def assign(self, codes: np.ndarray, backend: Backend) -> np.ndarray:
        if self.is_flat:
            return backend.assign_cells(codes, self.points)
        cells = backend.assign_cells(codes, self.coarse)
        for top, rows in enumerate(_members(cells, len(self.coarse))):
            first, last = self.starts[top : top + 2]
            cells[rows] = first + backend.assign_cells(codes[rows], self.points[first:last])
        return cells


def _members(cells: np.ndarray, count: int) -> list[np.ndarray]:
    order = np.argsort(cells.astype(np.uint16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(cells, minlength=count))[:-1])


def within_reach(all_margins: np.ndarray, centroids: np.ndarray, limit: int) -> np.ndarray:
    """Which pairs of cells may hold two codes whose squared distance is within `limit`."""
    points = centroids.astype(np.float64)
    squares = (points**2).sum(axis=1)
    apart = np.maximum(1, np.add.outer(squares, squares) - 2 * points @ points.T)
    along = np.maximum(0, all_margins.astype(np.float64) + all_margins.T)
    return along**2 <= limit * apart


def squared_gaps(
    a: np.ndarray, b: np.ndarray, from_a: np.ndarray, from_b: np.ndarray
) -> np.ndarray:
    """The least `high` with which a CellRule owns each pair of codes, given their centroids."""
    line = from_a.astype(np.int32) - from_b
    along = np.maximum(0, np.einsum("ij,ij->i", a.astype(np.int32) - b, line)).astype(np.int64)
    return -(-(along**2) // np.maximum(1, np.einsum("ij,ij->i", line, line)))
