"""The settings that decide which edges a build finds."""

from dataclasses import dataclass, field

import numpy as np

from graphbuild.config import Settings
from graphbuild.index.hashing import Hash
from graphbuild.metrics import metric_named
from graphbuild.metrics.base import Metric
from graphbuild.tuning import Tuning

MOST_PLANE_VALUES = 4_000_000  # Splits x rounds x dimension of a hash that the planner chooses.
MOST_PLANES = 16_384
_RANDOM_STREAMS = ("pairs", "axes", "cells", "nodes", "lists", "trial", "near", "hash")


@dataclass(frozen=True, eq=False)
class Goal:
    threshold: float
    recall: float
    method: str
    seed: int
    hash: Hash | None  # If the user set one.
    max_neighbors: int  # 0: no cap.
    min_neighbors: int
    metric: Metric
    tuning: Tuning
    # For some random nodes, how low a search must go to complete their lists of neighbours.
    kth_scores: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, settings: Settings) -> "Goal":
        seed = settings.random_seed or 0
        return cls(
            settings.similarity_threshold,
            1.0 if settings.method == "exact" else settings.recall,
            settings.method,
            seed,
            Hash(settings.lsh_splits, settings.lsh_rounds, seed) if settings.lsh_splits else None,
            settings.max_neighbors or 0,
            settings.min_neighbors or 0,
            metric_named(settings.metric),
            settings.tuning,
        )

    @property
    def has_lists(self) -> bool:
        return bool(self.max_neighbors or self.min_neighbors)

    @property
    def list_threshold(self) -> float:
        """The score at which three lists in four are complete; without lists, the threshold."""
        return float(np.quantile(self.kth_scores, 0.25)) if len(self.kth_scores) else self.threshold

    @property
    def sample_threshold(self) -> float:
        """Edges are sampled down to here. Under a cap, few weaker ones are on any list."""
        return max(self.threshold, self.list_threshold) if self.max_neighbors else self.threshold

    def rng(self, purpose: str) -> np.random.Generator:
        """Each purpose has its own stream, so skipping one on a resume does not move the others."""
        streams = np.random.default_rng(self.seed).spawn(len(_RANDOM_STREAMS))
        return streams[_RANDOM_STREAMS.index(purpose)]

    def planes(self, dim: int) -> int:
        """The most planes that a build for this goal hashes with."""
        if self.hash:
            return self.hash.splits * self.hash.rounds
        tuned = self.recall < 1 and self.method in ("auto", "lsh") and not self.has_lists
        return min(MOST_PLANES, MOST_PLANE_VALUES // max(1, dim)) if tuned else 0
