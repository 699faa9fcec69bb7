"""The falling thresholds at which lists of neighbours are searched for."""

from dataclasses import replace

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.index.goal import Goal, Kth
from graphbuild.index.pairs import random_nodes
from graphbuild.index.scan import NO_PAIR, SLACK, scan
from graphbuild.metrics.base import Metric
from graphbuild.vectors.staged import Vectors

SAMPLED_NODES = 96
LONGEST_LIST = 5  # A longer one is judged from a share of the rows.
LEAST_STEP = 0.08  # Each threshold completes at least this share of the sampled lists.


def with_kth_scores(goal: Goal, vectors: Vectors, resources: Resources) -> Goal:
    """Measures how low a search must go to complete the lists of some random nodes."""
    count, stop = SAMPLED_NODES * goal.has_lists, vectors.side_start if goal.k else None
    nodes = np.sort(random_nodes(vectors, count, goal.rng("lists"), stop=stop))
    if not len(nodes):
        return goal
    most, metric = min(goal.longest_list, vectors.count), goal.metric
    stride = -(-most // LONGEST_LIST)
    keep = -(-most // stride)

    def best(*blocks: np.ndarray) -> np.ndarray:
        scores = np.hstack([*blocks, np.full((len(nodes), keep), NO_PAIR, np.float32)])
        return np.partition(scores, -keep, axis=1)[:, -keep:].copy()

    with resources.clock("plan"):
        found = scan(vectors, metric, nodes, best, lambda b: best(*b), resources.threads, stride)
    found = np.maximum(metric.lowest, np.sort(found)[:, ::-1].astype(np.float64))
    found = np.maximum(metric.lowest, found - SLACK * metric.error(found))
    floor: np.ndarray | float = goal.threshold
    if goal.min_neighbors:
        floor = np.minimum(floor, found[:, min(keep, -(-goal.min_neighbors // stride)) - 1])
    scores = np.maximum(found[:, -1], floor)
    return replace(goal, kth=Kth(nodes, scores, metric.radii(vectors.rows, nodes, scores)))


def search_thresholds(metric: Metric, kth_scores: np.ndarray, floor: float) -> list[float]:
    """Falling thresholds that end at `floor`, placed where the sampled lists become complete."""
    needed, taken = np.sort(metric.radius(kth_scores)), 0
    radii = [0.0]
    while len(radii) == 1 or (metric.threshold(radii[-1]) > floor and radii[-1] < 2):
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
