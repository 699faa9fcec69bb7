"""K-means over codes. Poor centroids cost time, never an edge.

A GPU runs faiss's. On the CPU our int8 kernel is done before faiss has been imported
(benchmarks/kernels.py).
"""

from functools import partial
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_limits

from graphbuild import _cpu
from graphbuild.backends.cpu import instruction_sets
from graphbuild.execute.threads import Threads
from graphbuild.progress import log
from graphbuild.vectors.projection import quantise

MOST_CELLS = 16_384  # What the kernel that finds the nearest centroid can number.
ROWS_PER_CELL = 24  # Sampled for training.
ITERATIONS = 6


def cell_count(rows: int) -> int:
    """More cells prune more pairs, but every row is placed against every cell."""
    return max(1, min(int(0.85 * rows**0.5), rows // 256, MOST_CELLS))


def nearest(codes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    cells = np.empty(len(codes), np.int32)
    _cpu.nearest(instruction_sets()[0], codes, centroids, cells)
    return cells


def find_centroids(sample: np.ndarray, count: int, on_gpu: bool, threads: Threads) -> np.ndarray:
    """`sample` is in random order. Centroids that are near each other get near numbers."""
    if count == 1:
        return np.zeros((1, sample.shape[1]), np.int8)
    if on_gpu and find_spec("faiss"):
        try:
            return _chained(faiss_means(sample, count, on_gpu))
        except (ImportError, RuntimeError) as error:
            log.warning("faiss failed (%s), so k-means runs on the CPU.", error)
    return _chained(lloyd_means(sample, count, threads))


def lloyd_means(sample: np.ndarray, count: int, threads: Threads) -> np.ndarray:
    centroids = sample[:count].copy()
    pieces = np.array_split(sample, min(threads.slots, 1 + len(sample) // 2048))
    for _ in range(ITERATIONS):
        cells = np.concatenate(threads.map(partial(nearest, centroids=centroids), pieces))
        sizes = np.bincount(cells, minlength=count)
        used = np.flatnonzero(sizes)
        starts = (np.cumsum(sizes) - sizes)[used]
        sums = np.add.reduceat(sample[np.argsort(cells)], starts, axis=0, dtype=np.int32)
        centroids[used] = quantise(sums / sizes[used, None])[0]
    return centroids


def faiss_means(sample: np.ndarray, count: int, on_gpu: bool) -> np.ndarray:
    import faiss

    gpu = int(on_gpu and faiss.get_num_gpus() > 0)  # A count: True would take every GPU.
    means = faiss.Kmeans(
        sample.shape[1], count, niter=ITERATIONS, min_points_per_centroid=1, gpu=gpu
    )
    with threadpool_limits(1):  # Its sums depend on the number of threads.
        means.train(sample.astype(np.float32))
    return quantise(np.array(means.centroids, np.float64))[0]


def _chained(centroids: np.ndarray) -> np.ndarray:
    """Each followed by the nearest one left, so that a block of cells reuses the rows it reads."""
    points = centroids.astype(np.float32)  # Sums of these products are exact.
    halves = (points**2).sum(axis=1) / 2
    order = [0]
    for _ in range(len(points) - 1):
        halves[order[-1]] = np.inf
        order.append(int(np.argmin(halves - points @ points[order[-1]])))
    return centroids[order]
