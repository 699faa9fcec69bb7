"""Cross-polytope keys are those of their definition, on every back end."""

import numpy as np
import pytest

from graphbuild.backends.codes import quantise
from graphbuild.backends.protocol import Polytopes


def plain_keys(codes, polytopes):
    products = np.einsum("nw,rdw->nrd", codes.astype(int), polytopes.directions.astype(int))
    keys = 0
    for block in np.split(products, np.cumsum(polytopes.blocks)[:-1], axis=2):
        tagged = 128 * block + np.arange(block.shape[2])
        keys = keys * 128 + np.maximum(tagged, ~tagged).max(axis=2) % 128
    return keys


@pytest.mark.parametrize(
    ("count", "width", "rounds", "blocks"),
    [(1, 16, 1, (1,)), (131, 48, 3, (48, 6)), (70, 32, 2, (64, 33, 7, 2)), (0, 16, 2, (5,))],
)
@pytest.mark.parametrize("size", [0.6, 200])  # Many ties, and the longest codes.
def test_a_digit_names_the_largest_product(any_backend, count, width, rounds, blocks, size):
    rng = np.random.default_rng(0)
    codes = quantise(size * rng.standard_normal((count, width))).codes
    directions = quantise(size * rng.standard_normal((rounds * sum(blocks), width))).codes
    polytopes = Polytopes(directions.reshape(rounds, -1, width), blocks)
    keys = any_backend.hash_codes(codes, polytopes)
    assert keys.dtype == np.uint32 and keys.shape == (count, rounds, 1)
    assert np.array_equal(keys[:, :, 0], plain_keys(codes, polytopes))
