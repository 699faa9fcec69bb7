"""Peers that find the K nearest of each unit row.

HNSW is left out: at this job it is several times slower than NN-descent.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure.truth import K, TrueLists
from benchmarks.peers import Result, best_of_three, fastest, scaled, shuffled_batches

WIDTHS = (16, 18, 20, 24, 30, 36, 44, 60, 80)  # For lists of K. Longer ones have as many spare.
# On more rows a run takes a minute. So only the settings that suit `lines` are tried there.
LARGE_ROWS, LARGE_WIDTH = 500_000, 30


def exact_lists(rows: np.ndarray, threads: int, seconds: float) -> Result:
    """The faster of Faiss's flat index and NumPy's products, both in float32."""
    import faiss

    def best_of(queries: np.ndarray) -> np.ndarray:
        return np.argpartition(rows[queries] @ rows.T, -K - 1)[:, -K - 1 :]

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        batches = [np.array_split(b, threads) for b in shuffled_batches(len(rows), 256 * threads)]
        numpy = scaled(lambda parts: list(pool.map(best_of, parts)), batches, seconds / 2)
    index = faiss.IndexFlatIP(rows.shape[1])
    index.add(rows)
    queries = shuffled_batches(len(rows), 4096)  # The size of Faiss's own blocks.
    flat = scaled(lambda some: index.search(rows[some], K + 1), queries, seconds / 2)
    return fastest(numpy | {"peer": "NumPy"}, flat | {"peer": "Faiss"})


def faiss_nn_descent(rows: np.ndarray, truth: TrueLists, recall: float) -> Result:
    """`DeterministicNNDescent`, stopped after the first round that reaches the recall."""
    import faiss

    storage = faiss.IndexFlatIP(rows.shape[1])
    storage.add(rows)

    def search(width: int) -> Result:
        graph = faiss.DeterministicNNDescent()
        graph.K, start = width, time.perf_counter()
        graph.init(storage)
        seconds = time.perf_counter() - start
        for _ in range(graph.max_rounds):
            start = time.perf_counter()
            changed = graph.round(storage)
            seconds += time.perf_counter() - start
            lists = faiss.vector_to_array(graph.ids).reshape(-1, width)
            reached = truth.recall(lists[truth.nodes])
            if reached >= recall or changed < graph.delta * len(rows):
                break
        return {"peer": "Faiss", "seconds": seconds, "true_recall": reached, "width": width}

    best = narrowest(search, len(rows), recall, truth.k)
    return best_of_three(partial(search, best["width"]), best)


def pynndescent(rows: np.ndarray, truth: TrueLists, recall: float, threads: int) -> Result:
    """Its build on 8-bit codes, started from trees or from leaders, whichever is faster."""
    from pynndescent import NNDescent

    def lists(rows: np.ndarray, start: bool | str, width: int) -> np.ndarray:
        settings = {"n_jobs": threads, "random_state": 0, "low_memory": False}
        settings |= {"n_neighbors": width, "progressive_build": True}
        return NNDescent(rows, "dot", tree_init=start, **settings).neighbor_graph[0]

    def search(start: bool | str, width: int) -> Result:
        lists(rows[:10_000], start, width)  # Compiles it.
        began = time.perf_counter()
        found = lists(rows, start, width)
        result = {"peer": "PyNNDescent", "seconds": time.perf_counter() - began, "width": width}
        return result | {"true_recall": truth.recall(found[truth.nodes]), "tree_init": start}

    starts: list[bool | str] = ["leaders"] if len(rows) > LARGE_ROWS else ["leaders", True]
    best = fastest(
        *(narrowest(partial(search, start), len(rows), recall, truth.k) for start in starts)
    )
    return best_of_three(partial(search, best["tree_init"], best["width"]), best)


def narrowest(search: Callable[[int], Result], rows: int, recall: float, k: int = K) -> Result:
    """The result of the narrowest lists whose first k entries reach the recall."""
    for width in WIDTHS[WIDTHS.index(LARGE_WIDTH) :] if rows > LARGE_ROWS else WIDTHS:
        if (result := search(width + k - K))["true_recall"] >= recall:
            return result
    raise RuntimeError(f"No width reaches a recall of {recall}. The last gave {result}.")
