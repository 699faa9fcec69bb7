"""The two families of hashes for LSH: hyperplanes and cross-polytopes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphbuild.backends.codes import quantise
from graphbuild.backends.protocol import Planes, Polytopes
from graphbuild.index.index import Index
from graphbuild.index.keys import Hasher
from graphbuild.index.pairs import random_nodes

WHITENING_ROWS = 8192
LEAST_VARIANCE = 4.0  # Added to each axis's variance, so that whitening does not blow up rounding.
LENGTH = 200  # A direction's mean length. `quantise` shortens few of them.


@dataclass(frozen=True)
class Hash:
    """A key has a bit for each of some random hyperplanes: the side on which a row lies."""

    family: ClassVar[str] = "hyperplane"
    splits: int
    rounds: int
    seed: int
    mean_share: float | None = None  # How much of the mean to subtract. None: NSL's own planes.

    @property
    def words(self) -> int:
        return -(-self.splits // 32)

    @property
    def cost_in_planes(self) -> int:
        return self.splits * self.rounds

    def describe(self) -> str:
        share = self.mean_share
        centred = f" with {share:.0%} of the mean taken out" if share else ""
        return f"{self.splits} splits x {self.rounds} round{'s' * (self.rounds > 1)}{centred}"

    def planes(self, centre: np.ndarray) -> Planes:
        """The hyperplanes. They are drawn round by round, so more rounds begin with the same."""
        shape = (self.rounds, self.splits, len(centre))
        random = np.random.RandomState(self.seed)
        if self.mean_share is None:
            return Planes(random.rand(*shape) * 2 - 1, np.zeros(shape[:2]))
        normals = random.standard_normal(shape)
        return Planes(normals, self.mean_share * (normals * centre).sum(axis=2))

    def hasher(self, index: Index) -> Hasher:
        return Hasher(index.space.rows, self.planes(index.projection.centre))


@dataclass(frozen=True)
class PolytopeHash:
    """A key says which of some random directions a code lies furthest along."""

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


AnyHash = Hash | PolytopeHash


def stretching(index: Index, whitening: float) -> np.ndarray:
    """The matrix that turns a unit direction among whitened codes into one among the codes."""
    codes, used = index.space.codes, index.projection.shape[1]  # The rest has no direction.
    nodes = random_nodes(index.vectors, WHITENING_ROWS * (whitening > 0), np.random.default_rng(0))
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
