"""K-means over codes on the CPU. Poor centroids cost time, never an edge.

It runs on our int8 kernel, which is done before Faiss would be imported.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from graphbuild.backends.codes import quantise
from graphbuild.execute.threads import Threads
from graphbuild.native import _cpu

ITERATIONS = 6


def lloyd_means(
    sample: np.ndarray, count: int, assign: Callable[..., np.ndarray], threads: Threads
) -> np.ndarray:
    centroids = sample[:count].copy()
    pieces = np.array_split(sample, min(threads.slots, 1 + len(sample) // 2048))
    for _ in range(ITERATIONS):
        cells = np.concatenate(threads.map(partial(assign, centroids=centroids), pieces))
        sizes, sums = np.bincount(cells, minlength=count), np.zeros(centroids.shape, np.int32)
        _cpu.add_codes(sample, cells, sums)
        used = np.flatnonzero(sizes)
        centroids[used] = quantise(sums[used] / sizes[used, None])[0]
    return centroids


def chained(centroids: np.ndarray) -> np.ndarray:
    """Orders centroids so that each is followed by the nearest one left.

    A block of consecutive cells then meets the same rows, which stay in the CPU's cache.
    """
    points = centroids.astype(np.float32)  # Sums of these products are exact.
    halves = (points**2).sum(axis=1) / 2
    order = [0]
    for _ in range(len(points) - 1):
        halves[order[-1]] = np.inf
        order.append(int(np.argmin(halves - points @ points[order[-1]])))
    return centroids[order]
