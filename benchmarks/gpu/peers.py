"""What one would run on a GPU without graphbuild: PyTorch's fp16 products, and faiss-gpu.

A peer's upload is free, and a long search is scaled from a random part of it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.peers import Result, scaled, shuffled_batches

PEER_SECONDS = 3.0
FP16_BLOCKS = (4096, 8192, 16_384, 32_768)
FAISS_MOST_NEIGHBOURS = 2048
LIBRARIES = {"torch": "torch", "faiss": "faiss-gpu", "faiss-gpu": "faiss-gpu"}  # By module.


def unless_lacking(run: Callable[[], Result]) -> Result:
    try:
        return run()
    except ModuleNotFoundError as error:
        if error.name not in LIBRARIES:
            raise
        return {"lacks": LIBRARIES[error.name]}


def fp16(
    rows: np.ndarray, threshold: float, k: int = 0, to_host: bool = False, device: str = "cuda"
) -> Result:
    """Blocked products, with the best block size; not exact.

    It thresholds the upper triangle, or with `k` keeps each row's best of all its products.
    """
    import torch

    width = rows.shape[1] + -rows.shape[1] % 16  # For the tensor cores.
    units = torch.zeros((len(rows), width), dtype=torch.half, device=device)
    for start in range(0, len(rows), 1 << 16):
        some = torch.tensor(rows[start : start + (1 << 16)], device=device)
        units[start : start + len(some), : rows.shape[1]] = torch.nn.functional.normalize(some)

    def tile(left: Any, right: Any) -> int:
        scores = left @ right.T
        if k:
            return scores.topk(min(k + 1, len(right)), sorted=False).indices.numel()
        hits = scores >= threshold
        hits = (hits.triu_(1) if left is right else hits).view(-1).nonzero().view(-1)
        found = hits.int(), scores.view(-1)[hits]
        for column in found if to_host else ():
            column.to("cpu", non_blocking=True)  # Into pinned memory, which PyTorch reuses.
        return len(hits)

    def timed(size: int) -> Result:
        blocks, found = units.split(size), []
        every = np.ones((len(blocks),) * 2, bool)
        tiles = np.random.default_rng(0).permutation(np.argwhere(every if k else np.triu(every)))

        def run(some: np.ndarray) -> None:
            found.append(sum(tile(blocks[a], blocks[b]) for a, b in some))
            if device == "cuda":
                torch.cuda.synchronize()

        result = scaled(run, np.array_split(tiles, -(-len(tiles) // 16)), PEER_SECONDS)
        setting = f"blocks of {size}; scaled from {result['share']:.1%}"
        edges = {} if k else {"edges": round(sum(found[1:]) / result["share"])}
        return {"seconds": result["seconds"], "setting": setting, **edges}

    free = torch.cuda.mem_get_info()[0] if device == "cuda" else np.inf
    sizes = [size for size in FP16_BLOCKS if 8 * size * size < free]
    return min(map(timed, sizes), key=lambda result: result["seconds"])


def faiss_gpu() -> Any:
    import faiss

    if not faiss.get_num_gpus():
        raise ModuleNotFoundError("faiss has no GPU", name="faiss-gpu")
    return faiss


def faiss_search(rows: np.ndarray, threshold: float, k: int = 0) -> Result:
    """A flat fp16 index. It has no range search on the GPU; its stand-in cuts long lists short."""
    faiss, units = faiss_gpu(), np.array(rows, np.float32)
    from faiss.contrib.exhaustive_search import range_search_gpu

    faiss.normalize_L2(units)
    options = faiss.GpuMultipleClonerOptions()
    options.useFloat16 = True
    index = faiss.index_cpu_to_all_gpus(faiss.IndexFlatIP(units.shape[1]), options, ngpu=1)
    index.add(units)

    def search(batch: np.ndarray) -> None:
        if k:
            index.search(units[batch], k + 1)
        else:
            range_search_gpu(units[batch], threshold, index, None, FAISS_MOST_NEIGHBOURS)

    result = scaled(search, shuffled_batches(len(units), 16_384), PEER_SECONDS)
    setting = f"at most {k or FAISS_MOST_NEIGHBOURS} neighbours; scaled from {result['share']:.0%}"
    return {"seconds": result["seconds"], "setting": setting}
