"""Cosine similarity. A row's point is the row scaled to length 1; a zero row stays zero."""

from typing import Any

import numpy as np

from graphbuild.metrics.base import Metric
from graphbuild.native import _cpu


class Cosine(Metric):
    name, has_kernel = "cosine", True

    def points(self, rows: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units, squares = np.empty(rows.shape), np.empty(len(rows))
        _cpu.centred_units(np.ascontiguousarray(rows), centre, units, squares)
        return units, squares

    def radius(self, threshold: Any) -> Any:
        return np.sqrt(np.maximum(0.0, 2 - 2 * threshold))

    def threshold(self, radius: Any) -> Any:
        return 1 - radius**2 / 2

    def rough_points(self, rows: np.ndarray) -> np.ndarray:
        units = np.empty(rows.shape, np.float32)
        _cpu.unit_rows(np.ascontiguousarray(rows), units)
        return units

    def rough_scores(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a @ b.T


METRIC = COSINE = Cosine()
