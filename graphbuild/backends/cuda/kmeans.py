"""K-means over codes with faiss-gpu, where that is installed."""

from importlib.util import find_spec
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from graphbuild.backends.codes import quantise
from graphbuild.backends.cuda.device import Gpu
from graphbuild.backends.kmeans import ITERATIONS
from graphbuild.execute.blas import single_threaded_blas
from graphbuild.progress import log
from graphbuild.units import human_bytes

MANY_CELLS = 2048  # Fewer are trained by our own kernel before faiss would have started.
FAISS_BASE_BYTES = 1 << 30  # Its kernels, cuBLAS and the tiles of distances: a generous guess.
FAISS_WORK_BYTES = 256 << 20
FAISS_NEWEST_ARCH = 90  # In faiss-gpu's wheel.


def faiss_means(sample: np.ndarray, count: int, gpu: Gpu | None) -> np.ndarray:
    """Trains centroids on `gpu`, or the CPU. Raises RuntimeError where faiss would abort."""
    import faiss

    width = sample.shape[1]
    index: Any
    if gpu:
        need = FAISS_BASE_BYTES + FAISS_WORK_BYTES + 4 * width * (len(sample) + 2 * count)
        if gpu.card.arch > FAISS_NEWEST_ARCH:
            raise RuntimeError(f"it has no kernels for compute capability {gpu.card.arch / 10}")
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


def has_faiss_gpu() -> bool:
    if not find_spec("faiss"):
        return False
    try:
        import faiss
    except ImportError as error:
        log.warning("faiss does not load (%s), so k-means runs without it.", error)
        return False
    return hasattr(faiss, "StandardGpuResources")
