"""Peers that find the pairs of unit rows whose inner product reaches a threshold.

Faiss's flat range search is left out: it scores each pair twice, so blocked NumPy is faster.
"""

import itertools
import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import Result, fastest, scaled, shuffled_batches

HNSW_LINKS = 32  # Faiss's usual M; `efConstruction` stays at its default.
HNSW_EDGES = 3000  # The number of sampled edges on which its recall is measured.


def blocked_numpy(rows: np.ndarray, threshold: float, threads: int, seconds: float) -> Result:
    """float32 products over the upper triangle, with the threads inside BLAS or over the tiles."""

    def timed(block: int, pooled: bool, seconds: float) -> Result:
        blocks = np.array_split(rows, -(-len(rows) // block))
        left, right = np.triu_indices(len(blocks))

        def tile(index: int) -> tuple[np.ndarray, ...]:
            scores = blocks[left[index]] @ blocks[right[index]].T
            hits = np.flatnonzero(scores >= threshold)
            return *np.divmod(hits, scores.shape[1]), scores.ravel()[hits]

        batches = shuffled_batches(len(left), 2 * threads * (4096 // block))
        blas, workers = (1, threads) if pooled else (threads, 1)
        with threadpool_limits(blas), ThreadPoolExecutor(workers) as pool:
            result = scaled(lambda batch: list(pool.map(tile, batch)), batches, seconds)
        where = "over tiles" if pooled else "in BLAS"
        return result | {"peer": "NumPy", "setting": f"blocks of {block}, threads {where}"}

    settings = list(itertools.product((1024, 2048), (False, True)))
    best = min(settings, key=lambda s: timed(s[0], s[1], seconds / 8)["seconds"])
    return timed(*best, seconds)


def fastest_at_recall(
    rows: np.ndarray, threshold: float, recall: float, exact: Result, seconds: float
) -> Result:
    """The fastest of the `exact` peer, IVF and HNSW at finding `recall` of the edges."""
    edges, best = sampled_edges(rows, threshold), exact
    for lists in (math.isqrt(len(rows)), min(4 * math.isqrt(len(rows)), len(rows))):
        best = fastest(best, faiss_ivf(rows, threshold, edges, recall, lists, seconds))
    hnsw = faiss_hnsw(rows, threshold, edges[:HNSW_EDGES], recall, best["seconds"], seconds)
    return fastest(best, hnsw)


def sampled_edges(rows: np.ndarray, threshold: float, most: int = 10_000) -> np.ndarray:
    """(query, neighbour) pairs in random order, uniform over the edges of a sample of rows."""
    rng = np.random.default_rng(1)
    queries = rng.permutation(len(rows))[: max(500, int(2.5e11 / rows.size))]
    chosen, found = rows[queries], []
    for start in range(0, len(rows), 4096):
        block = rows[start : start + 4096]
        query, other = np.divmod(np.flatnonzero(chosen @ block.T >= threshold), len(block))
        found.append(np.stack([queries[query], other + start], 1))
    pairs = np.concatenate(found)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return pairs[rng.choice(len(pairs), min(most, len(pairs)), replace=False)]


def faiss_ivf(
    rows: np.ndarray, threshold: float, edges: np.ndarray, recall: float, lists: int, seconds: float
) -> Result:
    """`IndexIVFFlat.range_search`, probing the fewest lists that find `recall` of the edges."""
    start = time.perf_counter()
    index = ivf_index(rows, lists)
    index_seconds = time.perf_counter() - start
    index.nprobe = fewest_probes(index, rows, edges, recall)
    queries = shuffled_batches(len(rows), 128)
    result = scaled(lambda some: index.range_search(rows[some], threshold), queries, seconds / 2)
    result["seconds"] += index_seconds
    return result | {"peer": "IVF", "setting": f"{lists} lists, {index.nprobe} probed"}


def ivf_index(rows: np.ndarray, lists: int) -> Any:
    import faiss

    dim = rows.shape[1]
    index = faiss.IndexIVFFlat(faiss.IndexFlatIP(dim), dim, lists, faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 1, 32
    index.train(rows)
    index.add(rows)
    return index


def fewest_probes(index: Any, rows: np.ndarray, edges: np.ndarray, recall: float) -> int:
    """A neighbour is found if its list is among the probed ones, the nearest to the query."""
    centroids, ranks = index.quantizer.reconstruct_n(0, index.nlist), [np.zeros(1, int)]
    for first in range(0, len(edges), 2048):
        query, other = (rows[end] @ centroids.T for end in edges[first : first + 2048].T)
        own = query[np.arange(len(query)), other.argmax(1)]
        ranks.append((query > own[:, None]).sum(1))
    rank = np.sort(np.concatenate(ranks))
    return int(rank[math.ceil(recall * len(rank)) - 1]) + 1


def faiss_hnsw(
    rows: np.ndarray,
    threshold: float,
    edges: np.ndarray,
    recall: float,
    limit: float,
    seconds: float,
) -> Result | None:
    """`IndexHNSWFlat.range_search`, with `efSearch` widened until it finds `recall` of the edges.

    An edge counts as found if the search from either of its ends returns it. It gives up, with
    None, as soon as it cannot finish in `limit` seconds.
    """
    import faiss

    index = faiss.IndexHNSWFlat(rows.shape[1], HNSW_LINKS, faiss.METRIC_INNER_PRODUCT)
    start = time.perf_counter()
    for part in np.array_split(rows, 10):
        before = time.perf_counter()
        index.add(part)
        now = time.perf_counter()
        index_seconds = now - start
        # A row takes longer to add as the index grows, so this is a lower bound on the whole.
        if index_seconds + (now - before) * (len(rows) - index.ntotal) / len(part) > limit:
            return None

    def timed(seconds: float) -> Result:
        queries = shuffled_batches(len(rows), 256)
        result = scaled(lambda some: index.range_search(rows[some], threshold), queries, seconds)
        result["seconds"] += index_seconds
        return result | {"peer": "HNSW", "setting": f"efSearch {index.hnsw.efSearch}"}

    def missed_from_first_end(pairs: np.ndarray) -> np.ndarray:
        starts, _, others = index.range_search(rows[pairs[:, 0]], threshold)
        found = [b in others[starts[i] : starts[i + 1]] for i, b in enumerate(pairs[:, 1])]
        return pairs[~np.array(found, bool)]

    missed, index.hnsw.efSearch = edges, 4
    while index.hnsw.efSearch <= len(rows) and timed(seconds / 20)["seconds"] <= limit:
        # What a narrower search found counts as found.
        missed = missed_from_first_end(missed_from_first_end(missed)[:, ::-1])
        if len(missed) <= (1 - recall) * len(edges):
            return timed(seconds / 2)
        index.hnsw.efSearch = math.ceil(index.hnsw.efSearch * 1.4)
    return None
