from dataclasses import replace

import numpy as np
import pytest

from graphbuild.backends.cpu import CpuBackend
from graphbuild.execute.threads import Threads
from graphbuild.index.projection import fit_projection
from graphbuild.metrics import metric_named
from tests.backends.cuda.cases import clustered, table


def projection_of(metric, rows, width):
    rng, values = np.random.default_rng(0), rows.read(0, rows.count)
    metric = metric_named(metric).fitted(rows, Threads(1).map)
    centre, axes = metric.rough_points(values).mean(axis=0, dtype=float), np.eye(rows.width)
    return fit_projection(metric, values, centre, axes, width, False, rng)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
@pytest.mark.parametrize(("dim", "width", "dtype"), [(1, 16, "f4"), (70, 48, "f4"), (33, 48, "f8")])
def test_codes_are_the_cpus_and_keep_near_rows_near(cuda, tmp_path, metric, dim, width, dtype):
    values = clustered(90, dim, dtype)
    values[5], values[6], values[7] = 0, values[6] * 1e-30, values[7] * 1e12
    rows = table(values, tmp_path / "rows")
    projection = projection_of(metric, rows, width)
    for projection in (projection, replace(projection, scale=3 * projection.scale)):  # noqa: B020
        ((codes, error),) = cuda.encode(rows, (2, 90), projection)
        ((true, true_error),) = CpuBackend().encode(rows, (2, 90), projection)
        assert np.array_equal(codes, true) and error == pytest.approx(true_error, rel=1e-4)
        points = projection.metric.points(values[2:], projection.centre)[0]
        apart, coded = (np.linalg.norm(x[:, None] - x, axis=2) for x in (points, codes * 1.0))
        assert (coded <= projection.scale * apart + 2 * error).all()


def test_rows_whose_squares_overflow_or_vanish_get_the_codes_of_their_directions(cuda, tmp_path):
    values = clustered(40, 30, np.float64)
    rows = table(values, tmp_path / "rows")
    lengths = np.resize([2.0**1000, 1, 2.0**-1000], 40)[:, None]
    scaled, projection = (
        table(values * lengths, tmp_path / "far"),
        projection_of("cosine", rows, 16),
    )
    ours, plain = (cuda.encode(some, (0, 40), projection)[0].codes for some in (scaled, rows))
    assert np.array_equal(ours, plain)


@pytest.mark.parametrize(("count", "width"), [(1, 16), (33, 48), (100, 160)])
def test_every_code_goes_to_the_first_of_its_nearest_centroids(cuda, count, width):
    codes = np.random.default_rng(0).integers(-2, 3, (150, width), np.int8)
    centroids = codes[np.arange(count) % 60]
    true = ((codes[:, None].astype(int) - centroids) ** 2).sum(axis=2).argmin(axis=1)
    assert np.array_equal(cuda.assign_cells(codes, centroids), true)
    assert not len(cuda.assign_cells(codes[:0], centroids))
