"""What both families of hashes share: their cost, and the rounds that a recall needs."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.index.build import Index
from graphbuild.index.hashing import Hash, Hasher, first_equal
from graphbuild.index.polytopes import PolytopeHash
from graphbuild.index.sample import ENOUGH_MISSES, Sample

AnyHash = Hash | PolytopeHash
MOST_ROUNDS = 512


class Chances(NamedTuple):
    """Some pairs' chances of equal keys in one round, and how many pairs each stands for."""

    each: np.ndarray
    counts: np.ndarray

    @property
    def collisions(self) -> float:
        return float(self.each @ self.counts)

    def found(self, rounds: int) -> float:
        return float((1 - (1 - self.each) ** rounds) @ self.counts)

    def rounds_for(self, share: float, most: int) -> int | None:
        """The fewest rounds that find this share of the pairs, if `most` are enough."""
        wanted = share * float(self.counts.sum())
        rounds = 1 + bisect_left(range(1, most + 1), wanted, key=self.found)
        return rounds if rounds <= most else None


@dataclass(frozen=True, eq=False)
class Fit:
    """A hash, with what one round of it does to the sample."""

    hash: AnyHash
    edges: Chances
    near: Chances  # Of the candidates that are not edges.
    pairs: float  # That share a bucket.
    hashing: float  # Cycles for each node.

    @property
    def recall(self) -> float:
        total = float(self.edges.counts.sum())
        return min(1.0, self.edges.found(self.hash.rounds) / total) if total else 1.0

    @property
    def candidates(self) -> float:
        return self.edges.found(self.hash.rounds) + self.near.found(self.hash.rounds)

    def cycles(self, sample: Sample) -> float:
        costs, rounds, live = sample.costs, self.hash.rounds, sample.pairs.live
        width, dim = sample.index.projection.width, sample.index.vectors.dim
        met = self.edges.collisions + self.near.collisions
        each = live * (self.hashing + costs.bucketing(width))
        each += max(met, self.pairs) * costs.pair(width) + costs.collisions(met, live, rounds)
        scoring = costs.scoring(self.candidates, live, dim, rounds)
        scoring += self.near.found(rounds) * costs.row(dim)  # It shares neither of its rows.
        return rounds * each + scoring + self.edges.found(rounds) * costs.EDGE

    def reaching(self, aim: float, sample: Sample) -> "Fit | None":
        """The same with the fewest rounds whose expected recall is `aim`, if they fit in memory."""
        planes = sample.goal.planes(sample.index.vectors.dim)
        each = max(1, replace(self.hash, rounds=1).cost_in_planes)
        # A third is kept back, for rounds that the audit may ask for.
        rounds = self.edges.rounds_for(aim, min(MOST_ROUNDS, planes // each) * 2 // 3)
        return replace(self, hash=replace(self.hash, rounds=rounds)) if rounds else None


def hasher_of(hash: AnyHash, index: Index) -> Hasher:
    if isinstance(hash, PolytopeHash):
        return hash.hasher(index)
    return Hasher(index.space.rows, hash.planes(index.projection.centre))


def recall_by_round(sample: Sample, hash: AnyHash, resources: Resources) -> np.ndarray:
    """The share of the sampled edges that this very draw of the hash finds, after each round."""
    sampled, hasher = sample.edges, hasher_of(hash, sample.index)
    step = max(1, (1 << 18) // max(hasher.table.width, hash.rounds * hash.words))

    def owners(start: int) -> np.ndarray:
        ends = np.stack([sampled.src[start : start + step], sampled.dst[start : start + step]])
        nodes, back = np.unique(ends.reshape(-1), return_inverse=True)
        keys = hasher.keys(hasher.table.take(nodes), resources.backend)
        return first_equal(*keys[back.reshape(2, -1)])

    owner = np.concatenate(resources.threads.map(owners, range(0, len(sampled.src), step)))
    found = np.cumsum(np.bincount(owner, sampled.counts, hash.rounds + 1))
    return found[:-1] / found[-1]


def fit_rounds(
    sample: Sample, hash: AnyHash, aim: float, resources: Resources
) -> tuple[int, float] | None:
    """The rounds and recall of the real draw, as one cut may part many edges of one cluster.

    None if too few edges were sampled for a count of misses to be better than their expectation.
    """
    if sample.edges.effective_edges * (1 - sample.goal.recall) < ENOUGH_MISSES:
        return None
    recalls = recall_by_round(sample, replace(hash, rounds=hash.rounds * 5 // 4 + 1), resources)
    rounds = min(len(recalls), 1 + int(np.searchsorted(recalls, aim)))
    return rounds, float(recalls[rounds - 1])
