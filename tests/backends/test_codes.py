"""The integer arithmetic on codes that is no part of a join."""

import numpy as np
import pytest

from graphbuild.backends.codes import margins, quantise


@pytest.mark.parametrize("count", [0, 1, 33, 700])
def test_margins_are_the_least_products_with_the_lines_between_centroids(count):
    rng = np.random.default_rng(count)
    codes, centroids = (quantise(30 * rng.standard_normal((n, 48))).codes for n in (count, 21))
    lines = centroids[4].astype(float) - centroids
    assert np.array_equal(margins(codes, centroids, 4), (codes @ lines.T).min(0, initial=np.inf))
