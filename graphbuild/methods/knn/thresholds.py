"""The falling thresholds at which lists of neighbours are searched for."""

from dataclasses import replace

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.index.goal import Goal
from graphbuild.index.pairs import random_nodes
from graphbuild.index.scan import NO_PAIR, SLACK, scan
from graphbuild.metrics.base import Metric
from graphbuild.vectors.staged import Vectors

SAMPLED_NODES = 96
LONGEST_LIST = 32  # A longer one is judged from a share of the rows.
LEAST_STEP = 0.08  # Each threshold completes at least this share of the sampled lists.


def with_kth_scores(goal: Goal, vectors: Vectors, resources: Resources) -> Goal:
    """Measures how low a search must go to complete the lists of some random nodes."""
    nodes = np.sort(random_nodes(vectors, SAMPLED_NODES * goal.has_lists, goal.rng("lists")))
    if not len(nodes):
        return goal
    most = min(goal.max_neighbors or goal.min_neighbors, vectors.count)
    stride = -(-most // LONGEST_LIST)
    keep = -(-most // stride)

    def best(*blocks: np.ndarray) -> np.ndarray:
        scores = np.hstack([*blocks, np.full((len(nodes), keep), NO_PAIR, np.float32)])
        return np.partition(scores, -keep, axis=1)[:, -keep:].copy()

    with resources.clock("plan"):
        found = scan(
            vectors, goal.metric, nodes, best, lambda b: best(*b), resources.threads, stride
        )
    found = np.maximum(goal.metric.lowest, np.sort(found)[:, ::-1].astype(np.float64) - SLACK)
    floor: np.ndarray | float = goal.threshold
    if goal.min_neighbors:
        floor = np.minimum(floor, found[:, min(keep, -(-goal.min_neighbors // stride)) - 1])
    return replace(goal, kth_scores=np.maximum(found[:, -1], floor))


def search_thresholds(metric: Metric, kth_scores: np.ndarray, floor: float) -> list[float]:
    """Falling thresholds that end at `floor`, placed where the sampled lists become complete."""
    needed, taken = np.sort(metric.radius(kth_scores)), 0
    radii = [0.0]
    while metric.threshold(radii[-1]) > floor or len(radii) == 1:
        if taken < len(needed):
            close = int(np.searchsorted(needed, _widened(needed[taken]), "right"))
            taken = min(len(needed), max(close, taken + int(LEAST_STEP * len(needed))))
            radii.append(float(needed[taken - 1]) * (1 + 1e-9))
        else:
            radii.append(max(_widened(radii[-1]), 0.01) + 0.01)
    return [*(float(metric.threshold(radius)) for radius in radii[1:-1]), floor]


def _widened(radius: float) -> float:
    """The next radius. Each search has a fixed cost, and a wide one finds needless pairs."""
    return min(1.35 * radius, 1.04 * radius + 0.04)
