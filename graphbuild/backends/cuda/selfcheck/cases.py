"""Small tables for the checks, and how their results are compared."""

from collections.abc import Iterable

import numpy as np

from graphbuild.backends.best import top_k
from graphbuild.backends.protocol import Backend, Space, Tiles
from graphbuild.errors import GraphBuildError
from graphbuild.metrics.cosine import COSINE
from graphbuild.vectors.stack import Stack
from graphbuild.vectors.table import Table

DIM, SCALE = 45, 100.0


def same(step: str, ours: Iterable[np.ndarray], true: Iterable[np.ndarray]) -> None:
    """Integers must be equal, and weights within their error."""
    for a, b in zip(ours, true, strict=True):
        error = 2e-6 + 2e-7 * abs(b) if b.dtype.kind == "f" else 0
        if not b.size or a.shape != b.shape or not np.all(abs(a - b) <= error):
            raise GraphBuildError(
                f"its self-check failed: {step} gave another result than the CPU. Use --device "
                "cpu, and report this with the output of `graphbuild doctor`."
            )


def clustered(rng: np.random.Generator, count: int, clusters: int) -> np.ndarray:
    rows = rng.standard_normal((clusters, DIM))[rng.integers(clusters, size=count)]
    return rows + 0.45 * rng.standard_normal(rows.shape)


def space_of(rows: Table, width: int) -> Space:
    """Its codes have the unit rows' first values, spread over all of the width."""
    units, scaled = (
        COSINE.rough_points(rows.read(0, rows.count)),
        np.zeros((rows.count, width), "i1"),
    )
    used = min(width, DIM)
    scaled[:, np.arange(used) * width // used] = (SCALE * units[:, :used]).round()
    return Space(rows, Stack.of_array(scaled), SCALE, 0.51 * DIM**0.5, COSINE)


def edges(backend: Backend, space: Space, tiles: Tiles) -> list[np.ndarray]:
    """The lists; or each edge's ends as one number, ascending, and its weight."""
    if tiles.best:
        return list(top_k(backend, space, tiles, {}))
    pairs, weights = np.empty(0, np.int64), np.empty(0, np.float32)
    for src, dst, weight in backend.join(space, tiles, {}):
        pairs = np.append(pairs, src * space.rows.count + dst)
        weights = np.append(weights, weight)
    order = np.argsort(pairs)
    return [pairs[order], weights[order]]
