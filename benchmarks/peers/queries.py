"""Peers that find the K nearest of a second set, for each unit row of a first.

Each time is that of building an index of the second set, and of searching it for all of the first.
"""

import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measure.truth import TrueLists
from benchmarks.peers import Result, best_of_three, fastest
from benchmarks.peers.thresholds import ivf_index

Search = Callable[[np.ndarray, Any], np.ndarray]  # Some queries' lists, at one effort.
EFFORTS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128, 256)


def least_effort(
    build: Callable[[], Search],
    efforts: Iterable[Any],
    queries: np.ndarray,
    truth: TrueLists,
    recall: float,
) -> Result | None:
    """The time at the first effort that reaches the recall. None if none does."""
    start = time.perf_counter()
    search = build()
    seconds = time.perf_counter() - start
    for effort in efforts:
        if (reached := truth.recall(search(queries[truth.nodes], effort))) >= recall:
            start = time.perf_counter()
            search(queries, effort)
            seconds += time.perf_counter() - start
            return {"seconds": seconds, "true_recall": reached, "effort": effort}
    return None


def best_of(builds: dict[str, tuple[Callable[[], Search], Iterable[Any]]], *job: Any) -> Result:
    def run(name: str) -> Result | None:
        return (result := least_effort(*builds[name], *job)) and result | {"setting": name}

    best = fastest(*map(run, builds))
    return best_of_three(lambda: run(best["setting"]) or best, best)


def faiss(
    queries: np.ndarray, rows: np.ndarray, truth: TrueLists, recall: float, threads: int
) -> Result:
    """The fastest of IVF and HNSW. Its NN-descent takes no second set."""
    import faiss

    def searching(index: Any, effort: str) -> Search:
        def search(some: np.ndarray, value: int) -> np.ndarray:
            faiss.ParameterSpace().set_index_parameter(index, effort, value)
            return index.search(some, truth.k)[1]

        return search

    def ivf(lists: int) -> Search:
        return searching(ivf_index(rows, lists), "nprobe")

    def hnsw(links: int) -> Search:
        index = faiss.IndexHNSWFlat(rows.shape[1], links, faiss.METRIC_INNER_PRODUCT)
        index.add(rows)
        return searching(index, "efSearch")

    builds: dict[str, Any] = {f"HNSW {n}": (partial(hnsw, n), EFFORTS) for n in (8, 16)}
    builds["IVF"] = partial(ivf, math.isqrt(len(rows))), EFFORTS
    return best_of(builds, queries, truth, recall) | {"peer": "Faiss"}


def pynndescent(
    queries: np.ndarray, rows: np.ndarray, truth: TrueLists, recall: float, threads: int
) -> Result:
    from pynndescent import NNDescent

    def build(width: int, rows: np.ndarray = rows) -> Search:
        settings = {"n_jobs": threads, "random_state": 0, "low_memory": False}
        settings |= {"progressive_build": True, "parallel_batch_queries": True}
        index = NNDescent(rows, "dot", n_neighbors=width, **settings)
        index.prepare()
        return lambda some, epsilon: index.query(some, truth.k, epsilon)[0]

    build(16, rows[:5000])(queries[:100], 0.1)  # Compiles it.
    builds: dict[str, Any] = {
        f"width {n}": (partial(build, n), np.arange(16) / 40) for n in (16, 30)
    }
    return best_of(builds, queries, truth, recall) | {"peer": "PyNNDescent"}
