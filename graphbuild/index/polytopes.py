"""Cross-polytope LSH: a key says which of some random directions a code lies furthest along."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphbuild.backends.codes import quantise
from graphbuild.backends.protocol import Polytopes
from graphbuild.index.build import Index
from graphbuild.index.hashing import Hasher
from graphbuild.index.pairs import random_nodes

WHITENING_ROWS = 8192
LEAST_VARIANCE = 4.0  # Of a code's value. Whitening must not blow up its rounding.
LENGTH = 200  # Of a direction, on average. `quantise` shortens few of them.


@dataclass(frozen=True)
class PolytopeHash:
    family: ClassVar[str] = "cross-polytope"
    words: ClassVar[int] = 1
    blocks: Sequence[int]  # How many directions each digit of a key chooses among.
    rounds: int
    seed: int
    whitening: float  # Each principal axis is scaled by its deviation to minus this power.

    @property
    def cost_in_planes(self) -> int:
        """Its memory as a number of hyperplanes, whose values take several times the bytes."""
        return sum(self.blocks) * self.rounds // 4

    def describe(self) -> str:
        keys = " x ".join(str(2 * size) for size in self.blocks)
        rounds = f"{self.rounds} round{'s' * (self.rounds > 1)}"
        return f"{rounds} of {keys} cross-polytope keys{', whitened' * (self.whitening > 0)}"

    def hasher(self, index: Index) -> Hasher:
        """The directions are drawn round by round, so more rounds begin with the same."""
        rng, stretch = np.random.default_rng([self.seed, 5]), stretching(index, self.whitening)
        rounds = [
            np.concatenate([directions(size, stretch, rng) for size in self.blocks])
            for _ in range(self.rounds)
        ]
        return Hasher(index.space.codes, Polytopes(np.array(rounds), tuple(self.blocks)))


def stretching(index: Index, whitening: float) -> np.ndarray:
    """The matrix that turns a unit direction among whitened codes into one among the codes."""
    codes, used = index.space.codes, index.projection.axes.shape[1]  # The rest has no direction.
    nodes = random_nodes(
        index.vectors, WHITENING_ROWS if whitening else 0, np.random.default_rng(0)
    )
    moments = np.zeros((used, used))
    for some in np.array_split(np.sort(nodes), 8):
        points = codes.take(some)[:, :used].astype(np.float64)
        moments += points.T @ points / max(1, len(nodes))
    variances, axes = np.linalg.eigh(moments)
    scales = (variances + LEAST_VARIANCE) ** (-whitening / 2)
    matrix = axes * (scales * LENGTH / np.sqrt(np.mean(scales**2))) @ axes.T
    return np.pad(matrix, [(0, 0), (0, codes.width - used)])


def directions(count: int, stretch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One block: orthogonal before stretching, or spread evenly if there are too many for that."""
    dim = len(stretch)
    frame, sizes = np.linalg.qr(rng.standard_normal((max(count, dim), min(count, dim))))
    frame *= np.sign(sizes.diagonal())
    frame = frame if count > dim else frame.T
    return quantise(frame / np.linalg.norm(frame, axis=1, keepdims=True) @ stretch).codes
