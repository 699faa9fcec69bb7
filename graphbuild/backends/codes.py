"""The map from a row to its int8 code: centre, project on principal axes, scale, round."""

from dataclasses import dataclass

import numpy as np

from graphbuild.metrics.base import Metric
from graphbuild.native import _cpu


def quantise(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns the codes of float64 points, and the largest rounding error. Overwrites `points`."""
    codes = np.empty(points.shape, np.int8)
    return codes, _cpu.quantise(points, codes, *points.shape)


@dataclass(frozen=True, eq=False)
class Projection:
    metric: Metric
    centre: np.ndarray  # The mean of the rows' points.
    axes: np.ndarray  # (dim, k), orthonormal. With k < dim, the length of the rest is axis k + 1.
    rest_mean: float
    scale: float

    @property
    def width(self) -> int:
        dim, k = self.axes.shape
        return -(-(k + (k < dim)) // 16) * 16

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Projects rows in float64. No two end up further apart than their metric's points are."""
        centred, squares = self.metric.points(rows, self.centre)
        dim, k = self.axes.shape
        points = np.zeros((len(rows), self.width))
        along = np.matmul(centred, self.axes, out=points[:, :k])
        if k < dim:
            rest = squares - np.einsum("ij,ij->i", along, along)
            points[:, k] = np.sqrt(np.maximum(rest, 0)) - self.rest_mean
        return points

    def encode(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """Codes, and how far any lies from where exact arithmetic would put it."""
        points = self.points(rows)
        points *= self.scale
        codes, rounding = quantise(points)
        # Float64's own error is largest in the rest, the root of a difference (docs/exactness.md).
        dim, k = self.axes.shape
        return codes, rounding + self.scale * float(np.sqrt(16 * (dim + k) * k**0.5 * 2.0**-53))
