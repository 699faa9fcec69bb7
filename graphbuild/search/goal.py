"""The question that a search answers: the settings that decide which edges it finds."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphbuild.config import Settings
from graphbuild.execute.threads import Threads
from graphbuild.index.hashes import Hash
from graphbuild.metrics import LARGEST_WEIGHT, metric_named
from graphbuild.metrics.base import Metric
from graphbuild.tuning import Tuning
from graphbuild.vectors.table import Table

MOST_PLANE_VALUES = 4_000_000  # Splits x rounds x dimension of a hash that the planner chooses.
MOST_PLANES = 16_384
_RANDOM_STREAMS = ("pairs", "axes", "cells", "nodes", "lists", "trial", "near", "hash", "probe")


class Kth(NamedTuple):
    """For some random nodes, how low and how far a search must go to complete their lists."""

    nodes: np.ndarray = np.empty(0, np.int64)
    scores: np.ndarray = np.empty(0)
    radii: np.ndarray = np.empty(0)


@dataclass(frozen=True, eq=False)
class Goal:
    threshold: float  # As a score. With none, the metric's lowest.
    recall: float
    method: str
    seed: int
    hash: Hash | None  # If the user set one.
    max_neighbors: int  # 0: no cap. It is `k` if there is one.
    min_neighbors: int
    k: int  # 0: none.
    mutual: bool
    metric: Metric
    tuning: Tuning
    counts_rows: bool = False  # Whether a recall target also holds for the rows that have edges.
    rules: int = 0  # How many of `within` and `across` limit the pairs.
    kth: Kth = Kth()  # noqa: RUF009
    searched: float = 1.0  # The share of the pairs that an update compares, cell by cell.

    @classmethod
    def of(cls, settings: Settings) -> "Goal":
        seed, metric = settings.random_seed or 0, metric_named(settings.metric_name)
        threshold = settings.similarity_threshold
        return cls(
            metric.lowest if threshold is None else metric.flipped(threshold),
            1.0 if settings.method == "exact" else settings.recall,
            settings.method,
            seed,
            Hash(settings.lsh_splits, settings.lsh_rounds, seed) if settings.lsh_splits else None,
            settings.k or settings.max_neighbors or 0,
            settings.min_neighbors or 0,
            settings.k or 0,
            settings.mutual,
            metric,
            settings.tuning,
            settings.counts_rows,
            (settings.within is not None) + (settings.across is not None),
        )

    def shown(self, score: float) -> float:
        """A score as users see it: a distance has the other sign."""
        return self.metric.flipped(score)

    def fitted(self, rows: Table, threads: Threads) -> "Goal":
        """With the metric for these rows, and a threshold inside its range."""
        metric = self.metric.fitted(rows, threads.map)
        threshold = min(max(self.threshold, metric.lowest), LARGEST_WEIGHT)
        return replace(self, metric=metric, threshold=threshold)

    @property
    def has_lists(self) -> bool:
        return bool(self.longest_list)

    @property
    def is_directed(self) -> bool:
        return bool(self.k) and not self.mutual

    @property
    def longest_list(self) -> int:
        return self.max_neighbors or self.min_neighbors

    @property
    def rarely_capped(self) -> bool:
        """Whether the only rule on degrees is a cap, which three nodes in four do not reach."""
        only_cap = self.max_neighbors and not (self.min_neighbors or self.k or self.hash)
        return bool(only_cap and 4 * sum(self.kth.scores > self.threshold) < len(self.kth.scores))

    @property
    def radius(self) -> float:
        """The search radius: enough for every edge, and for the K-th neighbour of 75% of rows."""
        own = float(self.metric.usual.radius(self.metric.least(self.threshold)))
        if not len(self.kth.radii):
            return own
        return max(float(np.quantile(self.kth.radii, 0.75)), 0.0 if self.max_neighbors else own)

    @property
    def sample_threshold(self) -> float:
        """Edges are sampled down to here. Under a cap, few weaker ones are on any list."""
        if not self.max_neighbors or not len(self.kth.scores):
            return self.threshold
        return max(self.threshold, float(np.quantile(self.kth.scores, 0.25)))

    def rng(self, purpose: str) -> np.random.Generator:
        """Each purpose has its own stream, so skipping one on a resume does not move the others."""
        streams = np.random.default_rng(self.seed).spawn(len(_RANDOM_STREAMS))
        return streams[_RANDOM_STREAMS.index(purpose)]

    def planes(self, dim: int) -> int:
        """The most planes that a build for this goal hashes with."""
        if self.hash:
            return self.hash.splits * self.hash.rounds
        tuned = self.recall < 1 and self.method in ("auto", "lsh")
        tuned &= not self.has_lists or (self.is_directed and self.method == "lsh")
        return min(MOST_PLANES, MOST_PLANE_VALUES // max(1, dim)) if tuned else 0
