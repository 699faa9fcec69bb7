"""Compares a few nodes with every row in plain float32, for questions that span thresholds."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.threads import Threads
from graphbuild.index.pairs import random_nodes
from graphbuild.metrics.base import Metric
from graphbuild.progress import Progress
from graphbuild.search.goal import Goal, Kth
from graphbuild.vectors.sparse import SparseTable
from graphbuild.vectors.staged import Vectors

Result = TypeVar("Result")
NO_PAIR = -np.inf  # Stands in for the score of two rows that cannot be linked.
SLACK = 10  # Times a weight's error: more than float32 errs by here, so that ties count.
BLOCK_PAIRS = 1 << 19
LISTED_NODES = 96
LONGEST_LIST = 5  # A longer one is judged from a share of the rows,
ROUGH_LIST = 1  # and under a recall target from a smaller share, as that search is short.


def scan(
    vectors: Vectors,
    metric: Metric,
    nodes: np.ndarray,
    reduce: Callable[[np.ndarray], Result],
    fold: Callable[[list[Result]], Result],
    threads: Threads,
    stride: int = 1,
) -> Result:
    """Reduces the scores of `nodes` with every `stride`-th row, one block of rows at a time."""
    rows = vectors.rows
    queries = nodes if rows.sparse else metric.rough_rows(rows.take(nodes))
    step = max(1, min(BLOCK_PAIRS // len(nodes), (1 << 20) // vectors.dim)) * stride
    blocks = np.arange(0, vectors.count, step)

    def block(start: int) -> Result:
        others = np.arange(start, min(start + step, vectors.count), stride)
        if isinstance(rows, SparseTable):
            scores = rows.rough_scores(metric, nodes, others)
        else:
            scores = metric.rough_scores(queries, metric.rough_rows(rows.take(others)))
        scores[:, np.isin(others, vectors.zero)] = NO_PAIR
        scores[~vectors.allow(nodes[:, None], others)] = NO_PAIR
        heartbeat()
        return reduce(scores)

    def some(starts: np.ndarray) -> Result:
        result = block(starts[0])
        for start in starts[1:]:
            result = fold([result, block(start)])
        return result

    pieces = np.array_split(blocks, min(32, len(blocks)))
    with Progress("Scanning", len(pieces)) as progress:
        return fold(threads.map(some, pieces, progress))


def best_scores(
    vectors: Vectors, metric: Metric, nodes: np.ndarray, k: int, threads: Threads, stride: int = 1
) -> np.ndarray:
    """A row of falling scores for each node: its `k` highest, padded with NO_PAIR."""

    def best(*blocks: np.ndarray) -> np.ndarray:
        scores = np.hstack([*blocks, np.full((len(nodes), k), NO_PAIR, np.float32)])
        return np.partition(scores, -k, axis=1)[:, -k:].copy()

    found = scan(vectors, metric, nodes, best, lambda blocks: best(*blocks), threads, stride)
    return np.sort(found)[:, ::-1].astype(np.float64)


def with_kth_scores(goal: Goal, vectors: Vectors, threads: Threads) -> Goal:
    """Measures how low a search must go to complete the lists of some random nodes."""
    owners, metric = vectors.sides.left if goal.is_directed else None, goal.metric
    nodes = np.sort(random_nodes(vectors, LISTED_NODES * goal.has_lists, goal.rng("lists"), owners))
    if not len(nodes):
        return goal
    most = min(goal.longest_list, vectors.count)
    stride = -(-most // (ROUGH_LIST if goal.is_directed and goal.recall < 1 else LONGEST_LIST))
    found = best_scores(vectors, metric, nodes, keep := -(-most // stride), threads, stride)
    found = np.maximum(metric.lowest, found)
    found = np.maximum(metric.lowest, found - SLACK * metric.error(found))
    floor: np.ndarray | float = goal.threshold
    if goal.min_neighbors:
        floor = np.minimum(floor, found[:, min(keep, -(-goal.min_neighbors // stride)) - 1])
    scores = np.maximum(found[:, -1], floor)
    radii = metric.usual.radii(vectors.rows, nodes, scores)
    if metric.kinds is not None:  # The filter does not search for these.
        radii[metric.kinds[nodes] > 0] = 0
    return replace(goal, kth=Kth(nodes, scores, radii))


def degrees_at(
    vectors: Vectors, metric: Metric, nodes: np.ndarray, thresholds: list[float], threads: Threads
) -> np.ndarray:
    """Degrees, with a row for each threshold and a column for each of the ascending `nodes`."""

    def count(scores: np.ndarray) -> np.ndarray:
        reached = (np.packbits(scores >= t - SLACK * metric.error(t), axis=1) for t in thresholds)
        return np.array([_BITS_SET[bits].sum(axis=1) for bits in reached], np.int64)

    return scan(vectors, metric, nodes, count, lambda counts: np.sum(counts, axis=0), threads)


_BITS_SET = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 8).sum(1, dtype=np.uint8)
