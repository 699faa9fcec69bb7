"""Seeded vectors of the shapes that break similarity joins."""

from functools import cache

import numpy as np


def clusters(rng, count, dim):
    centres = rng.standard_normal((1 + count // 40, dim))
    spread = np.exp(rng.uniform(-4, 0, (count, 1)))
    return centres[rng.integers(len(centres), size=count)] + spread * rng.normal(size=(count, dim))


def isotropic(rng, count, dim):
    return rng.standard_normal((count, dim))


def cone(rng, count, dim):
    return 1 + clusters(rng, count, dim) * 10.0 ** -rng.integers(1, 5)


def ties(rng, count, dim):
    """Small integers, whose cosines often equal a round threshold, and some zero rows."""
    return rng.integers(-1, 3, (count, dim)) * (rng.random((count, dim)) < 3 / dim)


def copies(rng, count, dim):
    originals = rng.standard_normal((rng.integers(1, 6), dim))
    return originals[rng.integers(len(originals), size=count)] * rng.choice([1, 2, -1], (count, 1))


def outliers(rng, count, dim):
    """A tight crowd sets the codes' scale, and the rest lie far outside it."""
    far = rng.random((count, 1)) < 0.04
    return np.where(far, clusters(rng, count, dim), 1 + 1e-3 * rng.standard_normal((count, dim)))


def magnitudes(rng, count, dim):
    return clusters(rng, count, dim) * 10.0 ** rng.integers(-30, 30, (count, 1))


SHAPES = (clusters, isotropic, cone, ties, copies, outliers, magnitudes)


@cache
def curved(count=24_000, dim=48, surface=14):
    """Rows near a surface, so that a neighbour's neighbour is often a neighbour."""
    rng = np.random.default_rng(0)
    rows = np.tanh(rng.standard_normal((count, surface)) @ rng.standard_normal((surface, dim)) / 3)
    return (rows + 0.03 * rng.standard_normal((count, dim))).astype(np.float32)


def documents(rng, count, columns=900, length=7, signed=False):
    """Rows that are mostly zero, as an array. A few columns are common, and many rows are alike."""
    rows = np.zeros((count, columns), np.float32)
    for number, row in enumerate(rows):
        if number and rng.random() < 0.4:
            row += rows[rng.integers(number)]
        size = 2 + rng.integers(length)
        used = (columns ** rng.random(size) if number % 7 else rng.random(size) * columns).astype(
            int
        )
        row[used] = rng.lognormal(0, 0.5, size) * np.log(2 + used)
        row[used] *= rng.choice([-1, 1], size) if signed else 1
    return rows
