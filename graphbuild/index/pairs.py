"""A uniform sample of rows, whose pairs stand for all pairs."""

import math
from dataclasses import dataclass

import numpy as np

from graphbuild.index.blocks import block_rows
from graphbuild.metrics.base import Metric
from graphbuild.vectors.staged import Vectors

SAMPLE_ROWS = 3072
SAMPLE_VALUES = 2_500_000
PAIRS_PER_NODE = 2  # A large input has a larger sample, to show the rare pairs that pass.


def random_nodes(
    vectors: Vectors, count: int, rng: np.random.Generator, among: range | None = None
) -> np.ndarray:
    """Up to `count` distinct non-zero rows from a range of nodes, in random order."""
    start, stop = (0, vectors.count) if among is None else (among.start, among.stop)
    zero = vectors.zero[slice(*np.searchsorted(vectors.zero, [start, stop]))]
    live = stop - start - len(zero)
    ranks = start + rng.choice(live, min(count, live), replace=False)
    return ranks + np.searchsorted(zero - np.arange(len(zero)), ranks, "right")


@dataclass(frozen=True, eq=False)
class PairSample:
    """The pairs between the sampled rows before `split` and those from it on."""

    metric: Metric
    nodes: np.ndarray
    rows: np.ndarray
    split: int
    centre: np.ndarray  # The mean of their points,
    spread: float  # and the mean of their squared distances from it.
    live: int  # Non-zero rows in the whole input,
    total: float  # and the pairs of them that could be edges.
    block: int  # About how many rows share cells with a row: all, unless labels part them.

    @classmethod
    def draw(cls, vectors: Vectors, metric: Metric, rng: np.random.Generator) -> "PairSample":
        live, sides = vectors.count - len(vectors.zero), vectors.sides
        size = max(min(SAMPLE_ROWS, max(512, live // 16)), 2 * math.isqrt(PAIRS_PER_NODE * live))
        size = min(size, max(32, SAMPLE_VALUES // max(1, vectors.dim)))
        if sides.are_two:
            left, right = (random_nodes(vectors, size // 2, rng, side) for side in sides.sets)
            nodes, split = np.append(left, right), len(left)
        else:
            nodes = random_nodes(vectors, size, rng)
            split = len(nodes) // 2
        # Sparse rows have no codes, so to the planner they all lie at one point.
        rows = (
            np.ones((len(nodes), vectors.dim)) if vectors.rows.sparse else vectors.rows.take(nodes)
        )
        points = metric.rough_points(rows)
        centre = points.sum(axis=0, dtype=np.float64) / max(1, len(rows))
        points -= centre.astype(np.float32)
        spread = float(np.einsum("ij,ij->i", points, points).sum()) / max(1, len(rows))
        block = block_rows(vectors.labels) if vectors.labels else live
        return cls(metric, nodes, rows, split, centre, spread, live, vectors.pairs, block)

    def centred(self) -> np.ndarray:
        return self.metric.rough_points(self.rows) - self.centre.astype(np.float32)

    def products(self, points: np.ndarray) -> np.ndarray:
        return points[: self.split] @ points[self.split :].T

    def some_pairs(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Indices into the sample, left and right."""
        return rng.integers(0, self.split, count), rng.integers(self.split, len(self.rows), count)
