"""The map from a row to its int8 code: centre, project on principal axes, scale, round."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphbuild.metrics.base import Metric
from graphbuild.native import _cpu


class Encoded(NamedTuple):
    codes: np.ndarray
    error: float  # The furthest that any lies from where exact arithmetic would put it.


def quantise(points: np.ndarray, scale: float = 1.0) -> Encoded:
    """Returns the codes of float64 points at a scale, and the largest rounding error."""
    codes = np.empty(points.shape, np.int8)
    return Encoded(codes, _cpu.quantise(points, scale, codes))


def margins(codes: np.ndarray, centroids: np.ndarray, own: int) -> np.ndarray:
    """For codes of the cell with centroid A, the least code . (A - B) for every centroid B."""
    _cpu.margins(codes, centroids, own, least := np.empty(len(centroids), np.int32))
    return least.astype(np.float32) if len(codes) else np.full(len(centroids), np.inf, np.float32)


@dataclass(frozen=True, eq=False)
class Projection:
    metric: Metric
    centre: np.ndarray  # The mean of the rows' points.
    # (dim, k), orthonormal; None for the rows' own. With k < dim, the rest's length is axis k + 1.
    axes: np.ndarray | None
    rest_mean: float
    scale: float
    fine_scale: float = 0.0  # Of the fine codes, which skip the axes. 0 for none.

    @classmethod
    def blank(cls, metric: Metric, centre: np.ndarray) -> "Projection":
        """All its codes are zero, so every pair passes the filter."""
        return cls(metric, centre, np.zeros((len(centre), 0)), 0.0, 0.0)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows' dimension, and the axes that are kept."""
        return len(self.centre), len(self.centre) if self.axes is None else self.axes.shape[1]

    @property
    def width(self) -> int:
        dim, k = self.shape
        return -(-(k + (k < dim)) // 16) * 16

    @property
    def fine_width(self) -> int:
        return -(-len(self.centre) // 64) * 64 if self.fine_scale else 0

    @property
    def slack(self) -> float:
        """Float64's own error in a point. It is largest in the rest (docs/exactness.md)."""
        dim, k = self.shape
        return float(np.sqrt(16 * (dim + k) * k**0.5 * 2.0**-53))

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Projects rows in float64. No two end up further apart than their metric's points are."""
        return self._projected(*self.metric.points(rows, self.centre))

    def encode(self, rows: np.ndarray) -> list[Encoded]:
        """The codes, and then the fine codes if there are any."""
        centred, squares = self.metric.points(rows, self.centre)
        points = self._projected(centred, squares)
        codes, rounding = quantise(points, self.scale)
        encoded = [Encoded(codes, rounding + self.scale * self.slack)]
        if self.fine_scale:
            fine = np.zeros((len(rows), self.fine_width), np.int8)
            rounding = _cpu.quantise_fine(centred, self.fine_scale, fine, self.fine_width)
            encoded.append(Encoded(fine, rounding + self.fine_scale * self.slack))
        return encoded

    def _projected(self, centred: np.ndarray, squares: np.ndarray) -> np.ndarray:
        dim, k = self.shape
        if self.axes is None:
            return np.pad(centred, [(0, 0), (0, self.width - dim)]) if self.width > dim else centred
        points = np.zeros((len(centred), self.width))
        along = np.matmul(centred, self.axes, out=points[:, :k])
        if k < dim:
            rest = squares - np.einsum("ij,ij->i", along, along)
            points[:, k] = np.sqrt(np.maximum(rest, 0)) - self.rest_mean
        return points
