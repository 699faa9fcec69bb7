"""Times one search on the GPU, ours or a peer's, with nothing written.

    python -m benchmarks.gpu.joins NAME VECTORS.npy THRESHOLD --threads 16

Each starts with its rows on the host. Uploading them is not timed. Ours brings every edge back, and
`fp16` leaves its edges on the GPU.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import graphbuild
from benchmarks.gpu.peers import faiss_gpu, faiss_search, fp16, unless_lacking
from benchmarks.peers import Result, unit_rows
from graphbuild.backends import cuda
from graphbuild.backends.codes import quantise
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.device import Gpu
from graphbuild.backends.cuda.kmeans import faiss_means
from graphbuild.backends.protocol import Space, Tiles
from graphbuild.config import Settings
from graphbuild.execute import Threads
from graphbuild.graph.edges import Edges
from graphbuild.index.cells import cell_count
from graphbuild.index.centroids import ROWS_PER_CELL
from graphbuild.units import human_bytes


class Discarding(CudaBackend):
    """Counts and times a build's edges, and hands none on to be written."""

    def __init__(self, gpu: Gpu, cache_bytes: int | None) -> None:
        super().__init__(gpu)
        self._cache.nbytes = cache_bytes or self._cache.nbytes
        self.tasks: list[tuple[float, float, int]] = []

    def join(self, space: Space, tiles: Tiles, seconds: dict[str, float]) -> Iterator[Edges]:
        start, batches = time.perf_counter(), super().join(space, tiles, seconds)
        if tiles.directed:  # The planner's sample.
            return batches
        edges = sum(len(batch.src) for batch in batches)
        self.tasks.append((start, time.perf_counter(), edges))
        return iter(())


def ours(vectors: Path, threshold: float, threads: int, share: float | None = None) -> Result:
    """The tasks of an exact build. With `share`, the GPU has room to keep only that of the rows."""
    opened = cuda.open_cuda(0)
    assert isinstance(opened, CudaBackend)
    memory = int(share * vectors.stat().st_size) if share else None
    backend = Discarding(opened.gpu, memory)
    config = Settings(similarity_threshold=threshold, threads=threads, backend=backend)
    with tempfile.TemporaryDirectory(dir=vectors.parent) as folder:
        graphbuild.build_graph_from_config([vectors], Path(folder, "graph"), config)
    starts, ends, edges = zip(*backend.tasks, strict=True)
    setting = f"{human_bytes(memory)} to keep data in" if memory else ""
    return {"seconds": max(ends) - min(starts), "edges": sum(edges), "setting": setting}


def peer(
    search: Callable[..., Result], vectors: Path, threshold: float, threads: int, **options: Any
) -> Result:
    return search(np.load(vectors, mmap_mode="r"), threshold, **options)


def k_means(vectors: Path, threshold: float, threads: int, on_gpu: bool) -> Result:
    """As many centroids and training rows as a build has, with the first 32 values as codes."""
    gpu = faiss_gpu() and getattr(cuda.open_cuda(0), "gpu", None) if on_gpu else None
    rows = unit_rows(vectors)
    count = cell_count(len(rows))
    points = rows[: count * ROWS_PER_CELL, :32].astype(np.float64)
    points -= points.mean(axis=0)
    codes, _ = quantise(points * (100 / np.linalg.norm(points, axis=1).max()))
    start = time.perf_counter()
    if on_gpu:
        centroids = faiss_means(codes, count, gpu)
    else:
        centroids = CpuBackend().find_centroids(codes, count, Threads(threads))
    return {"seconds": time.perf_counter() - start, "setting": f"{len(centroids)} centroids"}


SEARCHES: dict[str, Callable[[Path, float, int], Result]] = {
    "ours": ours,
    "ours-out-of-core": partial(ours, share=0.5),
    "fp16": partial(peer, fp16),
    "fp16-to-host": partial(peer, fp16, to_host=True),
    "faiss-search": partial(peer, faiss_search),
    "k-means-faiss": partial(k_means, on_gpu=True),
    "k-means-cpu": partial(k_means, on_gpu=False),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SEARCHES)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("threshold", type=float)
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()
    search = partial(SEARCHES[args.name], args.vectors, args.threshold, args.threads)
    print(json.dumps(unless_lacking(search)))
