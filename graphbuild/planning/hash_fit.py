"""What both families of hashes share: their cost, and the rounds that a recall should need."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphbuild.index.hashes import AnyHash
from graphbuild.planning.sample import Sample
from graphbuild.search.sorted_pairs import MOST_NODES

MOST_ROUNDS = 512
# Candidates for each node that are worth sweeping. More share their rows well within a bucket, but
# the larger the rows, the likelier that they exceed the budget, on which no plan may depend.
FEW_SWEPT, MOST_SWEPT, BYTES_PER_SWEPT = 12, 48, 50e6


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
    near: Chances  # The near misses: candidates that are not edges.
    pairs: float  # The pairs that share a bucket in one round.
    hashing: float  # Cycles for each node.

    @property
    def recall(self) -> float:
        total = float(self.edges.counts.sum())
        return min(1.0, self.edges.found(self.hash.rounds) / total) if total else 1.0

    @property
    def candidates(self) -> float:
        return self.edges.found(self.hash.rounds) + self.near.found(self.hash.rounds)

    def is_swept(self, sample: Sample) -> bool:
        """Whether the candidates are better scored after the last round than in their buckets."""
        rows, goal = sample.index.space.rows, sample.goal
        size = rows.count * rows.row_bytes
        large = size >= goal.tuning.swept_bytes and rows.count < MOST_NODES
        on_cpu = sample.prices.costs.SWEEPS and not goal.has_lists
        most = np.clip(size / BYTES_PER_SWEPT, FEW_SWEPT, MOST_SWEPT) * sample.pairs.live
        return large and on_cpu and self.candidates <= most

    def cycles(self, sample: Sample) -> float:
        prices, rounds, live = sample.prices, self.hash.rounds, sample.pairs.live
        met, costs = self.edges.collisions + self.near.collisions, prices.costs
        each = live * (self.hashing + costs.bucketing(prices.width))
        each += prices(pairs=max(met, self.pairs)) + costs.collisions(met, live, rounds)
        edges, near = self.edges.found(rounds), self.near.found(rounds)
        if self.is_swept(sample):
            return rounds * each + (edges + near) * costs.sweeping(prices.dim) + prices(edges=edges)
        return rounds * each + prices(scored=edges + near, rounds=rounds, fetched=near, edges=edges)

    def reaching(self, aim: float, sample: Sample) -> "Fit | None":
        """This fit with the fewest rounds whose expected recall is `aim`, if they fit in memory."""
        planes = sample.goal.planes(sample.index.vectors.dim)
        each = max(1, replace(self.hash, rounds=1).cost_in_planes)
        # A third is kept back, for rounds that the audit may ask for.
        rounds = self.edges.rounds_for(aim, min(MOST_ROUNDS, planes // each) * 2 // 3)
        return replace(self, hash=replace(self.hash, rounds=rounds)) if rounds else None
