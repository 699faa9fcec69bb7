"""Fits the projection to a sample of rows, and encodes every row with it."""

from functools import partial

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.protocol import Backend, Space
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.metrics.base import Metric
from graphbuild.progress import Progress
from graphbuild.vectors.table import Table

WIDEST = 2048
DIRECT_DIM = 1024  # Above this, a full eigendecomposition costs more than it finds.
SUBSPACE = 640
CODE_LENGTH = 240  # Nearly the longest code that `quantise` leaves alone,
PAIR_LENGTH = 110  # and the longest pair of neighbouring values.
LARGEST_SCALE = 1e5
BLOCK_VALUES = 1 << 16  # Encoded at once: few enough to stay in the CPU's cache as float64.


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
    metric: Metric,
    sample: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    width: int,
    rng: np.random.Generator,
) -> Projection:
    """A projection to codes of at most `width`, scaled so that few of `sample` are clipped."""
    dim = len(centre)
    kept = np.eye(dim) if width >= dim else axes[:, : width - 1].astype(np.float64)
    # A random turn spreads the variance evenly, so that the first axes do not set the scale.
    turn = rng.standard_normal((kept.shape[1], kept.shape[1]))
    kept = np.ascontiguousarray(np.linalg.qr(kept @ np.linalg.qr(turn)[0])[0])
    if not len(sample):
        return Projection(metric, centre, kept, 0.0, 1.0)

    points = Projection(metric, centre, kept, 0.0, 1.0).points(sample)
    rest_mean = 0.0
    if kept.shape[1] < dim:
        rest_mean = float(points[:, kept.shape[1]].mean())
        points[:, kept.shape[1]] -= rest_mean
    pairs = (points**2).reshape(len(points), -1, 2).sum(axis=2)
    longest = np.sort(pairs.sum(axis=1))[len(points) * 19 // 20] / CODE_LENGTH**2
    longest_pair = np.sort(pairs.max(axis=1))[len(points) * 3 // 4] / PAIR_LENGTH**2
    scale = max(longest, longest_pair, LARGEST_SCALE**-2) ** -0.5
    return Projection(metric, centre, kept, rest_mean, float(scale))


def encode(rows: Table, projection: Projection, resources: Resources) -> Space:
    codes = Table.create(resources.scratch / "codes", np.int8, rows.count, projection.width)
    spans, task = list(rows.spans(16 << 20)), partial(_encode, resources.backend, projection)
    with Progress("Centering", len(spans)) as progress:
        errors = resources.executor.map(partial(task, rows, codes), spans, progress)
    return Space(rows, codes, projection.scale, max(errors, default=0.0), projection.metric)


def _encode(
    backend: Backend, projection: Projection, rows: Table, codes: Table, span: tuple[int, int]
) -> float:
    step = max(128, BLOCK_VALUES // rows.width)
    blocks = []
    for start in range(*span, step):
        blocks.append(backend.encode(rows.read(start, min(start + step, span[1])), projection))
        heartbeat()
    codes.write(span[0], np.concatenate([block for block, _ in blocks]))
    return max(error for _, error in blocks)
