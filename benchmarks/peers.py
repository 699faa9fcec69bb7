"""Times another tool's search, with no reading, normalising or writing.

    python -m benchmarks.peers numpy|flat|ivf|hnsw VECTORS.npy THRESHOLD --threads 2

A peer works on a random part of the job for about `--seconds`, and its time is scaled to the whole.
`share` in the result is the part that really ran. A peer with settings tries a few, and keeps
the best. `seconds` includes building the index, which is also given alone as `index_seconds`.
"""

import argparse
import itertools
import json
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

RECALL = 0.99
HNSW_LINKS = 32  # Faiss's usual M; `efConstruction` stays at its default.
HNSW_EDGES = 3000
Result = dict[str, Any]


def unit_rows(path: Path) -> np.ndarray:
    rows = np.load(path).astype(np.float32, copy=False)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1e-30)[:, None]
    return rows


def scaled(run: Callable[[Any], object], pieces: Sequence[Any], seconds: float) -> Result:
    """The time for all of `pieces`, from as many as fit in `seconds`, after one to warm up."""
    run(pieces[0])
    start, done = time.perf_counter(), 0
    while done < len(pieces) and (not done or time.perf_counter() - start < seconds):
        run(pieces[done])
        done += 1
    share = done / len(pieces)
    return {"seconds": (time.perf_counter() - start) / share, "share": share}


def shuffled_batches(count: int, size: int) -> list[np.ndarray]:
    """The numbers below `count` in random order, as near-equal batches of at most `size`."""
    return np.array_split(np.random.default_rng(0).permutation(count), -(-count // size))


def blocked_numpy(rows: np.ndarray, threshold: float, threads: int, seconds: float) -> Result:
    """float32 products over the upper triangle, with the threads inside BLAS or over the tiles."""

    def timed(block: int, pooled: bool, seconds: float) -> Result:
        blocks = np.array_split(rows, -(-len(rows) // block))
        left, right = np.triu_indices(len(blocks))

        def tile(index: int) -> tuple[np.ndarray, ...]:
            scores = blocks[left[index]] @ blocks[right[index]].T
            hits = np.flatnonzero(scores >= threshold)
            return *np.divmod(hits, scores.shape[1]), scores.ravel()[hits]

        batches = shuffled_batches(len(left), 4 * threads * (4096 // block))
        blas, workers = (1, threads) if pooled else (threads, 1)
        with threadpool_limits(blas), ThreadPoolExecutor(workers) as pool:
            result = scaled(lambda batch: list(pool.map(tile, batch)), batches, seconds)
        where = "over tiles" if pooled else "in BLAS"
        return {**result, "setting": f"blocks of {block}, threads {where}"}

    settings = list(itertools.product((1024, 2048), (False, True)))
    best = min(settings, key=lambda s: timed(s[0], s[1], seconds / 8)["seconds"])
    return timed(*best, seconds)


def faiss_flat(rows: np.ndarray, threshold: float, threads: int, seconds: float) -> Result:
    """`IndexFlatIP.range_search` of every row against all rows."""
    import faiss

    faiss.omp_set_num_threads(threads)
    # Queries go in whole blocks of Faiss's own size, so it is the database that is cut short.
    queries = shuffled_batches(len(rows), 4096)
    database = shuffled_batches(len(rows), 65_536)
    index = faiss.IndexFlatIP(rows.shape[1])
    index.add(rows[database[0]])
    result = scaled(lambda batch: index.range_search(rows[batch], threshold), queries, seconds)
    part = index.ntotal / len(rows)
    return {"seconds": result["seconds"] / part, "share": result["share"] * part, "setting": ""}


def sampled_edges(rows: np.ndarray, threshold: float, most: int = 20_000) -> np.ndarray:
    """(query, neighbour) pairs, uniform over the edges of a random sample of rows."""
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


def faiss_ivf(rows: np.ndarray, threshold: float, threads: int, seconds: float) -> Result:
    """`IndexIVFFlat.range_search`, probing the fewest lists that find RECALL of the edges."""
    import faiss

    faiss.omp_set_num_threads(threads)
    edges = sampled_edges(rows, threshold)

    def timed(lists: int) -> Result:
        start, dim = time.perf_counter(), rows.shape[1]
        cells = faiss.IndexFlatIP(dim)
        index = faiss.IndexIVFFlat(cells, dim, lists, faiss.METRIC_INNER_PRODUCT)
        index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 1, 32
        index.train(rows)
        index.add(rows)
        index_seconds = time.perf_counter() - start

        # A neighbour is found if its list is among the `nprobe` that are nearest to the query.
        centroids, ranks = cells.reconstruct_n(0, lists), [np.zeros(1, int)]
        for first in range(0, len(edges), 2048):
            query, other = (rows[end] @ centroids.T for end in edges[first : first + 2048].T)
            own = query[np.arange(len(query)), other.argmax(1)]
            ranks.append((query > own[:, None]).sum(1))
        rank = np.sort(np.concatenate(ranks))
        index.nprobe = int(rank[math.ceil(RECALL * len(rank)) - 1]) + 1

        queries = shuffled_batches(len(rows), 128 * threads)
        result = scaled(lambda q: index.range_search(rows[q], threshold), queries, seconds * 0.75)
        return result | {
            "seconds": result["seconds"] + index_seconds,
            "setting": f"{lists} lists, {index.nprobe} probed",
            "recall": float(np.mean(rank < index.nprobe)),
            "index_seconds": index_seconds,
        }

    root = math.isqrt(len(rows))
    return min(map(timed, (root, min(4 * root, len(rows)))), key=lambda result: result["seconds"])


def faiss_hnsw(rows: np.ndarray, threshold: float, threads: int, seconds: float) -> Result:
    """`IndexHNSWFlat.range_search`, with `efSearch` widened until it finds RECALL of the edges.

    An edge counts as found if the search from either of its ends returns it. The widening stops
    short, with a lower `recall`, where a search would visit an eighth of the rows.
    """
    import faiss

    faiss.omp_set_num_threads(threads)
    edges, start = sampled_edges(rows, threshold, HNSW_EDGES), time.perf_counter()
    index = faiss.IndexHNSWFlat(rows.shape[1], HNSW_LINKS, faiss.METRIC_INNER_PRODUCT)
    index.add(rows)
    index_seconds = time.perf_counter() - start

    def unfound(pairs: np.ndarray) -> np.ndarray:
        """The pairs whose second row is not returned by the search from the first."""
        found = []
        for some in np.array_split(pairs, 1 + len(pairs) // 256):
            starts, _, others = index.range_search(rows[some[:, 0]], threshold)
            found += [b in others[starts[i] : starts[i + 1]] for i, b in enumerate(some[:, 1])]
        return pairs[~np.array(found, bool)]

    missed, width = edges, 4
    while True:
        index.hnsw.efSearch = width
        missed = unfound(unfound(missed)[:, ::-1])  # What a narrower search found counts as found.
        if len(missed) <= (1 - RECALL) * len(edges) or 8 * width > len(rows):
            break
        width = math.ceil(width * 1.4)
    queries = shuffled_batches(len(rows), max(2, min(128, 20_000 // width)) * threads)
    result = scaled(lambda q: index.range_search(rows[q], threshold), queries, seconds)
    return result | {
        "seconds": result["seconds"] + index_seconds,
        "setting": f"M {HNSW_LINKS}, efSearch {width}",
        "recall": 1 - len(missed) / max(1, len(edges)),
        "index_seconds": index_seconds,
    }


PEERS = {"numpy": blocked_numpy, "flat": faiss_flat, "ivf": faiss_ivf, "hnsw": faiss_hnsw}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("threshold", type=float)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=3)
    args = parser.parse_args()
    peer = PEERS[args.peer]
    print(json.dumps(peer(unit_rows(args.vectors), args.threshold, args.threads, args.seconds)))
