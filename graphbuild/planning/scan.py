"""A few nodes against every row in plain float32, for questions that span thresholds."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from graphbuild.execute.pulse import pulse
from graphbuild.execute.threads import Threads
from graphbuild.planning.goal import Goal
from graphbuild.planning.pairs import random_nodes
from graphbuild.progress import Progress
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.units import unit_rows

Result = TypeVar("Result")
NO_PAIR = -3.0  # Stands in for the cosine of two rows that cannot be linked.
SLACK = 1e-5  # More than float32 errs by, so that ties count.
BLOCK_PAIRS = 1 << 19
LIST_NODES = 96
LONGEST_LIST = 32  # A longer one is judged from a share of the rows.


def scan(
    vectors: Vectors,
    nodes: np.ndarray,
    reduce: Callable[[np.ndarray], Result],
    fold: Callable[[list[Result]], Result],
    threads: Threads,
    stride: int = 1,
) -> Result:
    """Reduces the cosines of `nodes` with every `stride`-th row, one block of rows at a time."""
    queries, middle = unit_rows(vectors.rows.take(nodes)), vectors.side_start
    step = max(1, min(BLOCK_PAIRS // len(nodes), (1 << 20) // vectors.dim)) * stride
    blocks = np.arange(0, vectors.count, step)

    def block(start: int) -> Result:
        others = np.arange(start, min(start + step, vectors.count), stride)
        cosines = queries @ unit_rows(vectors.rows.take(others)).T
        cosines[:, np.isin(others, vectors.zero)] = NO_PAIR
        cosines[np.isin(nodes, others), np.isin(others, nodes)] = NO_PAIR
        if middle is not None:
            cosines[(nodes < middle)[:, None] == (others < middle)] = NO_PAIR
        pulse()
        return reduce(cosines)

    def some(starts: np.ndarray) -> Result:
        result = block(starts[0])
        for start in starts[1:]:
            result = fold([result, block(start)])
        return result

    pieces = np.array_split(blocks, min(32, len(blocks)))
    with Progress("Scanning", len(pieces)) as progress:
        return fold(threads.map(some, pieces, progress))


def degrees_at(
    vectors: Vectors, nodes: np.ndarray, thresholds: list[float], threads: Threads
) -> np.ndarray:
    """A row for each threshold, a column for each of `nodes`, which ascend."""

    def count(cosines: np.ndarray) -> np.ndarray:
        reached = (np.packbits(cosines >= t - SLACK, axis=1) for t in thresholds)
        return np.array([_BITS_SET[bits].sum(axis=1) for bits in reached], np.int64)

    return scan(vectors, nodes, count, lambda counts: np.sum(counts, axis=0), threads)


_BITS_SET = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 8).sum(1, dtype=np.uint8)


def list_thresholds(
    vectors: Vectors, goal: Goal, rng: np.random.Generator, threads: Threads
) -> np.ndarray:
    """For some random nodes, how low a search must go to complete their lists of neighbours."""
    nodes = np.sort(random_nodes(vectors, LIST_NODES if goal.shaped else 0, rng))
    if not len(nodes):
        return np.empty(0)
    most = min(goal.max_neighbors or goal.min_neighbors, vectors.count)
    stride = -(-most // LONGEST_LIST)
    keep = -(-most // stride)

    def best(cosines: np.ndarray) -> np.ndarray:
        cosines = np.hstack([cosines, np.full((len(nodes), keep), NO_PAIR, np.float32)])
        return np.partition(cosines, -keep, axis=1)[:, -keep:].copy()

    found = scan(vectors, nodes, best, lambda lists: best(np.hstack(lists)), threads, stride)
    found = np.maximum(-1, np.sort(found, axis=1)[:, ::-1].astype(np.float64) - SLACK)
    floor: np.ndarray | float = goal.threshold
    if goal.min_neighbors:
        floor = np.minimum(floor, found[:, min(keep, -(-goal.min_neighbors // stride)) - 1])
    return np.maximum(found[:, -1], floor)
