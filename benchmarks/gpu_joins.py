"""Times one search on the GPU, ours or a peer's, with nothing written.

    python -m benchmarks.gpu_joins NAME VECTORS.npy THRESHOLD --threads 16

Each starts with its rows on the host. Ours includes their upload and brings every edge back; a
peer's upload is free, and `fp16` leaves its edges on the GPU.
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
from benchmarks.peers import Result, scaled, shuffled_batches, unit_rows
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
from graphbuild.index.cell_count import cell_count
from graphbuild.index.centroids import ROWS_PER_CELL
from graphbuild.units import human_bytes

PEER_SECONDS = 3.0
FP16_BLOCKS = (4096, 8192, 16_384, 32_768)
FAISS_MOST_NEIGHBOURS = 2048


class Discarding(CudaBackend):
    """Counts and times a build's edges, and hands none on to be written."""

    def __init__(self, gpu: Gpu, cache_bytes: int | None) -> None:
        super().__init__(gpu)
        self._cache.nbytes = cache_bytes or self._cache.nbytes
        self.tasks: list[tuple[float, float, int]] = []

    def join(self, space: Space, tiles: Tiles, seconds: dict[str, float]) -> Iterator[Edges]:
        start, batches = time.perf_counter(), super().join(space, tiles, seconds)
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


def fp16(
    vectors: Path, threshold: float, threads: int, to_host: bool = False, device: str = "cuda"
) -> Result:
    """PyTorch's fp16 products over the upper triangle, thresholded; not exact. Best block size."""
    import torch

    units = torch.from_numpy(unit_rows(vectors)).to(device).half()
    rows = torch.nn.functional.pad(units, (0, -units.shape[1] % 16))  # For the tensor cores.
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None

    def tile(left: Any, right: Any) -> int:
        scores = left @ right.T
        hits = scores >= threshold
        hits = (hits.triu_(1) if left is right else hits).view(-1).nonzero().view(-1)
        found = hits.int(), scores.view(-1)[hits]
        for column in found if to_host else ():
            column.to("cpu", non_blocking=True)  # Into pinned memory, which PyTorch reuses.
        return len(hits)

    def timed(size: int) -> Result:
        blocks = rows.split(size)
        tile(blocks[0], blocks[0])
        wait()
        start = time.perf_counter()
        edges = sum(tile(left, right) for at, left in enumerate(blocks) for right in blocks[at:])
        wait()
        seconds = time.perf_counter() - start
        return {"seconds": seconds, "edges": edges, "setting": f"blocks of {size}"}

    free = torch.cuda.mem_get_info()[0] if device == "cuda" else np.inf
    sizes = [size for size in FP16_BLOCKS if 8 * size * size < free]
    return min(map(timed, sizes), key=lambda result: result["seconds"])


def _faiss_gpu() -> Any:
    import faiss

    if not faiss.get_num_gpus():
        raise ModuleNotFoundError("faiss has no GPU", name="faiss-gpu")
    return faiss


def faiss_search(vectors: Path, threshold: float, threads: int) -> Result:
    """Faiss has no range search on the GPU; its stand-in cuts the longer lists short."""
    faiss, rows = _faiss_gpu(), unit_rows(vectors)
    from faiss.contrib.exhaustive_search import range_search_gpu

    options = faiss.GpuMultipleClonerOptions()
    options.useFloat16 = True
    index = faiss.index_cpu_to_all_gpus(faiss.IndexFlatIP(rows.shape[1]), options, ngpu=1)
    index.add(rows)

    def search(batch: np.ndarray) -> None:
        range_search_gpu(rows[batch], threshold, index, None, FAISS_MOST_NEIGHBOURS)

    result = scaled(search, shuffled_batches(len(rows), 16_384), PEER_SECONDS)
    setting = f"at most {FAISS_MOST_NEIGHBOURS} neighbours; scaled from {result['share']:.0%}"
    return {"seconds": result["seconds"], "setting": setting}


def k_means(vectors: Path, threshold: float, threads: int, on_gpu: bool) -> Result:
    """As many centroids and training rows as a build has, with the first 32 values as codes."""
    gpu = _faiss_gpu() and getattr(cuda.open_cuda(0), "gpu", None) if on_gpu else None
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
    "fp16": fp16,
    "fp16-to-host": partial(fp16, to_host=True),
    "faiss-search": faiss_search,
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
    try:
        print(json.dumps(SEARCHES[args.name](args.vectors, args.threshold, args.threads)))
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "faiss", "faiss-gpu"):
            raise
        print(json.dumps({"lacks": "torch" if error.name == "torch" else "faiss-gpu"}))
