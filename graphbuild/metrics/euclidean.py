"""Euclidean distance. A point is the row less a median, in a unit that keeps most rows short."""

from copy import copy
from typing import Any

import numpy as np

from graphbuild.metrics import LARGEST_WEIGHT
from graphbuild.metrics.base import SMALLEST_UNIT, Kernel, Map, Metric

SAMPLE_VALUES = 1 << 17
ROOM = 4  # The unit, over the distance from the origin within which nineteen rows in twenty lie.


class Euclidean(Metric):
    name, kernel, has_kernel = "euclidean", Kernel.EUCLIDEAN, True
    is_distance = scores_zero = True
    absolute_error, relative_error = 1e-44, 2.0**-23
    origin: Any = 0.0

    def fitted(self, table: Any, map: Map) -> Metric:
        metric, furthest = Euclidean(), self._largest(table, map, np.zeros_like)
        metric.lowest = -2.000001 * furthest
        if table.count and not table.sparse:
            most = min(1024, SAMPLE_VALUES // table.width, table.count // 16)
            count = min(table.count, max(32, most))
            sample = table.take(np.arange(count) * table.count // count)
            metric.origin = np.sort(sample, axis=0)[(count - 1) // 2].astype(np.float64)
            usual = np.sort(np.linalg.norm(sample - metric.origin, axis=1))[(count - 1) * 19 // 20]
            metric.unit = max(float(ROOM * usual) or 2 * furthest, SMALLEST_UNIT)
        return metric

    def longest(self, rows: np.ndarray) -> float:
        return self._longest(rows, LARGEST_WEIGHT / 4)

    def beside(self, longest: float) -> Metric:
        metric = copy(self)
        metric.lowest = -2.000001 * longest
        return metric

    def points(self, rows: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = np.subtract(rows, self.origin, dtype=np.float64)
        # Pulling the furthest rows into the unit ball moves no two apart.
        lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
        points *= 1 / np.maximum(lengths, self.unit)[:, None]
        points -= centre
        return points, np.einsum("ij,ij->i", points, points)

    def radius(self, threshold: Any) -> Any:
        return np.clip(-threshold / self.unit, 0.0, 2.0)

    def threshold(self, radius: Any) -> Any:
        return radius * -self.unit

    def least(self, threshold: float) -> float:
        return threshold * (1 + self.tie)


METRIC = Euclidean()
