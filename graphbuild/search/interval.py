"""Nodes drawn with unequal chances, and the totals over all nodes that they estimate."""

from typing import NamedTuple

import numpy as np

Z = 1.96


class Total(NamedTuple):
    estimate: float
    low: float
    high: float


class Draw(NamedTuple):
    nodes: np.ndarray  # Ascending.
    chances: np.ndarray
    least_chance: float  # The lowest chance that any node had, drawn or not.

    def counts(self, nodes: np.ndarray) -> np.ndarray:
        """How often each drawn node occurs among `nodes`, which has no others."""
        return np.bincount(self.nodes.searchsorted(nodes), minlength=len(self.nodes))

    def total(self, ends: np.ndarray, z: float = Z) -> Total:
        """The edges of the whole graph, from how many end at each drawn node, with a 95% interval.

        The interval is Fay and Feuer's gamma interval for weighted counts. Its upper end allows for
        one more node as heavy as the heaviest, so it stays honest when few nodes count, or none.
        """
        terms, chances = ends / self.chances / 2, self.chances
        certain = float(terms[chances >= 1].sum())
        if self.least_chance >= 1:
            return Total(certain, certain, certain)
        terms, chances = terms[chances < 1], chances[chances < 1]
        mean, variance = float(terms.sum()), float(((1 - chances) * terms**2).sum())
        unseen = max(float(((1 - chances) * terms).max(initial=0)), (1 / self.least_chance - 1) / 2)
        low = _gamma_quantile(mean, variance, -z)
        high = _gamma_quantile(mean + unseen, variance + unseen**2, z)
        return Total(certain + mean, certain + low, certain + high)


def _gamma_quantile(mean: float, variance: float, z: float) -> float:
    """The quantile at the normal score `z`, by Wilson and Hilferty's approximation."""
    if mean <= 0:
        return 0.0
    spread = variance / mean**2 / 9
    return mean * max(0.0, 1 - spread + z * spread**0.5) ** 3
