"""The map from a row to its code: centre, project on principal axes, scale, round."""

from dataclasses import dataclass

import numpy as np

from graphbuild import _cpu
from graphbuild.vectors.units import centred_units

WIDEST = 2048
DIRECT_DIM = 1024  # Above this, a full eigendecomposition costs more than it finds.
SUBSPACE = 640
CODE_LENGTH = 240  # Nearly the longest code that `quantise` leaves alone,
PAIR_LENGTH = 110  # and the longest pair of neighbouring values.
LARGEST_SCALE = 1e5


def quantise(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Codes for float64 points, which are used up, and the largest rounding error."""
    codes = np.empty(points.shape, np.int8)
    return codes, _cpu.quantise(points, codes, *points.shape)


@dataclass(frozen=True, eq=False)
class Projection:
    centre: np.ndarray  # The mean unit row.
    axes: np.ndarray  # (dim, k), orthonormal. With k < dim, the length of the rest is axis k + 1.
    rest_mean: float
    scale: float

    @property
    def width(self) -> int:
        dim, k = self.axes.shape
        return -(-(k + (k < dim)) // 16) * 16

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Float64 points, no two of them further apart than their unit rows."""
        units, squares = centred_units(rows, self.centre)
        dim, k = self.axes.shape
        points = np.zeros((len(rows), self.width))
        along = np.matmul(units, self.axes, out=points[:, :k])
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


def principal_axes(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Columns in order of falling variance; orthonormal only to float32."""
    count, dim = centred.shape
    if dim <= DIRECT_DIM and dim <= 2 * count:
        return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    sketch = rng.standard_normal((count, min(SUBSPACE, count, dim)), np.float32)
    basis = np.linalg.qr(centred.T @ (centred @ (centred.T @ sketch)))[0]
    inside = centred @ basis
    return basis @ np.linalg.eigh(inside.T @ inside)[1][:, ::-1]


def fit_projection(
    sample: np.ndarray, centre: np.ndarray, axes: np.ndarray, width: int, rng: np.random.Generator
) -> Projection:
    """A projection to codes of at most `width`, scaled so that few of `sample` are pulled in."""
    dim = len(centre)
    kept = np.eye(dim) if width >= dim else axes[:, : width - 1].astype(np.float64)
    # A random turn spreads the variance evenly, so that the first axes do not set the scale.
    turn = rng.standard_normal((kept.shape[1], kept.shape[1]))
    kept = np.ascontiguousarray(np.linalg.qr(kept @ np.linalg.qr(turn)[0])[0])
    if not len(sample):
        return Projection(centre, kept, 0.0, 1.0)

    points = Projection(centre, kept, 0.0, 1.0).points(sample)
    rest_mean = 0.0
    if kept.shape[1] < dim:
        rest_mean = float(points[:, kept.shape[1]].mean())
        points[:, kept.shape[1]] -= rest_mean
    pairs = (points**2).reshape(len(points), -1, 2).sum(axis=2)
    longest = np.sort(pairs.sum(axis=1))[len(points) * 19 // 20] / CODE_LENGTH**2
    longest_pair = np.sort(pairs.max(axis=1))[len(points) * 3 // 4] / PAIR_LENGTH**2
    scale = max(longest, longest_pair, LARGEST_SCALE**-2) ** -0.5
    return Projection(centre, kept, rest_mean, float(scale))
