"""K-means over codes. Poor centroids cost time, never an edge.

A GPU runs faiss's. On the CPU our int8 kernel is done before faiss has been imported
(benchmarks/kernels.py).
"""

from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from graphbuild import _cpu
from graphbuild.backends.cpu import instruction_sets
from graphbuild.execute.blas import single_threaded_blas
from graphbuild.execute.threads import Threads
from graphbuild.progress import log
from graphbuild.units import human_bytes
from graphbuild.vectors.projection import quantise

if TYPE_CHECKING:
    from graphbuild.backends.cuda.device import Gpu

MOST_CELLS = 16_384  # What the kernel that finds the nearest centroid can number.
ROWS_PER_CELL = 24  # Sampled for training.
ITERATIONS = 6
FAISS_BASE_BYTES = 1 << 30  # Its kernels, cuBLAS and the tiles of distances: a generous guess.
FAISS_WORK_BYTES = 256 << 20
FAISS_NEWEST_ARCH = 90  # In faiss-gpu's wheel.


def cell_count(rows: int) -> int:
    """More cells prune more pairs, but every row is placed against every cell."""
    return max(1, min(int(0.85 * rows**0.5), rows // 256, MOST_CELLS))


def nearest(codes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    cells = np.empty(len(codes), np.int32)
    _cpu.nearest(instruction_sets()[0], codes, centroids, cells)
    return cells


def find_centroids(
    sample: np.ndarray, count: int, gpu: "Gpu | None", threads: Threads
) -> np.ndarray:
    """`sample` is in random order. Centroids that are near each other get near numbers."""
    if count == 1:
        return np.zeros((1, sample.shape[1]), np.int8)
    if gpu and _has_faiss_gpu():
        try:
            return _chained(faiss_means(sample, count, gpu))
        except RuntimeError as error:
            log.warning("faiss cannot use the GPU (%s), so k-means runs on the CPU.", error)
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


def faiss_means(sample: np.ndarray, count: int, gpu: "Gpu | None") -> np.ndarray:
    """On `gpu` alone, or else on the CPU. Raises RuntimeError where faiss would end the process."""
    import faiss

    width = sample.shape[1]
    index: Any
    if gpu:
        need = FAISS_BASE_BYTES + FAISS_WORK_BYTES + 4 * width * (len(sample) + 2 * count)
        if gpu.arch > FAISS_NEWEST_ARCH:
            raise RuntimeError(f"it has no kernels for compute capability {gpu.arch / 10}")
        if (free := gpu.free_now()) < need:
            raise RuntimeError(f"it needs {human_bytes(need)}, and {human_bytes(free)} is free")
        resources, config = faiss.StandardGpuResources(), faiss.GpuIndexFlatConfig()
        resources.setTempMemory(FAISS_WORK_BYTES)
        resources.setPinnedMemory(0)
        config.device = gpu.index
        index = faiss.GpuIndexFlatL2(resources, width, config)
    else:
        index = faiss.IndexFlatL2(width)
    means = faiss.Clustering(width, count)
    means.niter, means.min_points_per_centroid = ITERATIONS, 1
    # Its sums depend on the number of threads.
    with single_threaded_blas(), threadpool_limits(1, "openmp"):
        means.train(sample.astype(np.float32), index)
    centroids = faiss.vector_to_array(means.centroids).reshape(count, width)
    return quantise(centroids.astype(np.float64))[0]


def _has_faiss_gpu() -> bool:
    if not find_spec("faiss"):
        return False
    try:
        import faiss
    except ImportError as error:
        log.warning("faiss does not load (%s), so k-means runs on the CPU.", error)
        return False
    return hasattr(faiss, "StandardGpuResources")


def _chained(centroids: np.ndarray) -> np.ndarray:
    """Each followed by the nearest one left, so that a block of cells reuses the rows it reads."""
    points = centroids.astype(np.float32)  # Sums of these products are exact.
    halves = (points**2).sum(axis=1) / 2
    order = [0]
    for _ in range(len(points) - 1):
        halves[order[-1]] = np.inf
        order.append(int(np.argmin(halves - points @ points[order[-1]])))
    return centroids[order]
