"""The settings that decide which edges a build finds."""

from dataclasses import dataclass

from graphbuild.blocking.hashing import Hash
from graphbuild.config import GraphBuilderConfig

MOST_PLANE_VALUES = 4_000_000  # Splits x rounds x dimension of a hash that the planner chooses.
MOST_PLANES = 16_384


@dataclass(frozen=True)
class Goal:
    threshold: float
    recall: float = 1.0
    method: str = "auto"
    seed: int = 0
    hash: Hash | None = None  # Set by hand.
    max_neighbors: int = 0  # 0: no cap.
    min_neighbors: int = 0

    @classmethod
    def of(cls, config: GraphBuilderConfig) -> "Goal":
        seed = config.random_seed or 0
        return cls(
            config.similarity_threshold,
            1.0 if config.method == "exact" else config.recall,
            config.method,
            seed,
            Hash(config.lsh_splits, config.lsh_rounds, seed) if config.lsh_splits else None,
            config.max_neighbors or 0,
            config.min_neighbors or 0,
        )

    @property
    def shaped(self) -> bool:
        return bool(self.max_neighbors or self.min_neighbors)

    def planes(self, dim: int) -> int:
        """The most planes that a build for this goal hashes with."""
        if self.hash:
            return self.hash.splits * self.hash.rounds
        tuned = self.recall < 1 and self.method != "cells" and not self.shaped
        return min(MOST_PLANES, MOST_PLANE_VALUES // max(1, dim)) if tuned else 0
