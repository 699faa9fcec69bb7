"""Fits the projection to a sample of rows, and encodes every row with it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.protocol import Backend, Fine, Space
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.threads import Threads
from graphbuild.metrics.base import Metric
from graphbuild.progress import Progress
from graphbuild.vectors.table import Table

WIDEST = 2048
DIRECT_DIM = 1024  # Above this, a full eigendecomposition costs more than it finds.
SUBSPACE = 640
CODE_LENGTH = 240  # Nearly the longest code that `quantise` leaves alone,
PAIR_LENGTH = 110  # and the longest pair of neighbouring values.
LARGEST_SCALE = 1e5
AXES_VALUES = 1 << 19  # Added to the covariance at once.


def principal_axes(
    rows: Table,
    nodes: np.ndarray,
    metric: Metric,
    centre: np.ndarray,
    rng: np.random.Generator,
    threads: Threads,
) -> np.ndarray:
    """The axes of these nodes' points, as columns by falling variance, orthonormal to float32."""
    count, dim, centre = len(nodes), rows.width, centre.astype(np.float32)
    step = max(64, AXES_VALUES // dim)

    def summed(term: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
        def half(first: int) -> Any:
            total: Any = 0
            for at in range(first, count, 2 * step):
                total += term(metric.rough_points(rows.take(nodes[at : at + step])) - centre, at)
                heartbeat()
            return total

        even, odd = threads.map(half, [0, step])  # The same sums at any number of threads.
        return even + odd

    def gram(points: np.ndarray) -> np.ndarray:
        return points.T @ points

    if dim <= DIRECT_DIM and dim <= 2 * count:
        return np.linalg.eigh(summed(lambda points, _: gram(points)))[1][:, ::-1]
    seed, size = int(rng.integers(2**32)), min(SUBSPACE, count, dim)

    def sketch(points: np.ndarray, at: int) -> np.ndarray:
        shape = (len(points), size)
        return points.T @ np.random.default_rng([seed, at]).standard_normal(shape, np.float32)

    start = summed(sketch)
    basis = np.linalg.qr(summed(lambda points, _: points.T @ (points @ start)))[0]
    return basis @ np.linalg.eigh(summed(lambda points, _: gram(points @ basis)))[1][:, ::-1]


def fine_scale(centred: np.ndarray) -> float:
    """The scale at which one value in a thousand of these points is clipped."""
    sizes = np.abs(centred[: 1 + (1 << 17) // centred.shape[1]])
    return 63 / max(float(np.quantile(sizes, 0.999)), 63 / LARGEST_SCALE)


def fit_projection(
    metric: Metric,
    sample: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    width: int,
    fine: bool,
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
    pairs = points[:, ::2] ** 2 + points[:, 1::2] ** 2
    longest = np.sort(pairs.sum(axis=1))[len(points) * 19 // 20] / CODE_LENGTH**2
    # On a line, all the clipped points of one side would get the same code.
    whole = len(points) * 24 // 25 if dim == 1 else len(points) * 3 // 4
    longest_pair = np.sort(pairs.max(axis=1))[whole] / PAIR_LENGTH**2
    scale = max(longest, longest_pair, LARGEST_SCALE**-2) ** -0.5
    finer = fine_scale(metric.rough_points(sample) - centre) if fine else 0.0
    return Projection(metric, centre, kept, rest_mean, float(scale), finer)


def for_ranking(projection: Projection, sample: np.ndarray) -> tuple[Projection, bool]:
    """Scaled so that hardly any code is clipped. Also says whether a few large values set that."""
    squares = projection.points(sample) ** 2
    pairs = squares[:, ::2] + squares[:, 1::2]
    halves = np.maximum(pairs[:, ::2].sum(axis=1), pairs[:, 1::2].sum(axis=1))
    usual, longest = np.quantile(halves, [0.95, 0.998]) / (180 - (pairs.shape[1] / 4) ** 0.5) ** 2
    longest = min(longest, 1.3 * usual)  # A long tail is clipped, or it would blur all the rest.
    longest_pair = np.quantile(pairs.max(axis=1), 0.98) / PAIR_LENGTH**2
    scale = max(longest, longest_pair, LARGEST_SCALE**-2) ** -0.5
    return replace(projection, scale=float(scale)), longest_pair > 2 * longest


def encode(rows: Table, projection: Projection, resources: Resources) -> Space:
    widths = {"codes": projection.width}
    if projection.fine_scale:
        widths["fine"] = projection.fine_width
    tables = [
        Table.create(resources.scratch / name, np.int8, rows.count, width)
        for name, width in widths.items()
    ]
    least = (16 << 20) // max(1, rows.row_bytes)
    most = (12 << 20) // max(1, sum(widths.values()))
    spans = rows.even_spans(min(most, max(least, rows.count // 16)))
    spans = spans if projection.scale else []
    with Progress("Centering", len(spans)) as progress:
        task = partial(_encode, resources.backend, projection, rows, tables)
        found = resources.executor.map(task, spans, progress)
    errors = np.max([[0.0] * len(tables), *found], axis=0).tolist()
    fine = Fine(tables[1], projection.fine_scale, errors[1]) if projection.fine_scale else None
    return Space(rows, tables[0], projection.scale, errors[0], projection.metric, fine)


def _encode(
    backend: Backend,
    projection: Projection,
    rows: Table,
    tables: list[Table],
    span: tuple[int, int],
) -> list[float]:
    encoded = backend.encode(rows, span, projection)
    for table, (codes, _) in zip(tables, encoded, strict=True):
        table.write(span[0], codes)
    return [error for _, error in encoded]
