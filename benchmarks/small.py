"""Times small calls against NumPy, scikit-learn and sparse_dot_topn, and prints each ratio.

    python -m benchmarks.small ROWS.npy [--only lists|threshold|others] [--threshold T]

The targets are set for WordNet's rows. Both sides run in this process and take turns, and each time
is the best of five. A peer is timed with each of its settings, and the fastest counts.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

# Some images pin OpenBLAS to an old processor, which would slow the peers.
if __name__ == "__main__":
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
from sklearn import neighbors
from threadpoolctl import ThreadpoolController

import graphbuild
import graphbuild.sklearn as ours
from graphbuild.execute.limits import default_threads

K, TURNS = 15, 5
# The most that our time may be of the peer's, by the number of rows.
LISTS = {100: 2.5, 1000: 1.0, 3000: 1 / 2, 10_000: 1 / 3}
THRESHOLDS = {1000: 2.0, 3000: 1.0, 10_000: 1 / 3}
PAUSE = 0.12  # Seconds. BLAS and OpenMP spin for so long after a call, on the other side's cores.
Call = Callable[[], Any]


class Race(NamedTuple):
    name: str
    ours: Call
    peers: Sequence[Call]
    target: float | None = None


def best_times(race: Race) -> tuple[float, float]:
    def timed(call: Call) -> float:
        """After a first call, if that is short enough for cold caches to matter."""
        time.sleep(PAUSE)
        for _ in range(2):
            start = time.perf_counter()
            call()
            if (seconds := time.perf_counter() - start) > PAUSE:
                break
        return seconds

    timed(race.ours)
    peer = min(race.peers, key=lambda call: min(timed(call), timed(call)))
    turns = [(timed(race.ours), timed(peer)) for _ in range(TURNS)]
    return min(own for own, _ in turns), min(other for _, other in turns)


def some(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))]


def units(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


def transformers(kind: str, **parameters: Any) -> tuple[Any, list[Any]]:
    theirs = partial(getattr(neighbors, kind), algorithm="brute", **parameters)
    return getattr(ours, kind)(**parameters), [theirs(), theirs(n_jobs=-1)]


def fit_transform(name: str, rows: Any, kind: str, **parameters: Any) -> Race:
    own, peers = transformers(kind, **parameters)
    calls = [partial(model.fit_transform, rows) for model in (own, *peers)]
    return Race(name, calls[0], calls[1:])


def lists(rows: np.ndarray, _: float) -> Iterator[Race]:
    for metric in ("euclidean", "cosine"):
        for count, target in LISTS.items():
            name, how = f"{K} nearest of {count:,}, {metric}", {"n_neighbors": K, "metric": metric}
            race = fit_transform(name, some(rows, count), "KNeighborsTransformer", **how)
            yield race._replace(target=target)


def thresholds(rows: np.ndarray, threshold: float) -> Iterator[Race]:
    """NumPy is given unit rows and running threads, and leaves the lower triangle's edges in."""
    blas, threads = ThreadpoolController(), default_threads()

    def blocked(rows: np.ndarray, size: int, pool: ThreadPoolExecutor | None) -> list[Any]:
        blocks = np.array_split(rows, -(-len(rows) // size))

        def tile(left: Any, right: Any) -> tuple[np.ndarray, ...]:
            scores = blocks[left] @ blocks[right].T
            hits = np.flatnonzero(scores >= threshold)
            return *np.divmod(hits, scores.shape[1]), scores.ravel()[hits]

        with blas.limit(limits=1 if pool else threads):
            return list((pool.map if pool else map)(tile, *np.triu_indices(len(blocks))))

    def edges(rows: np.ndarray) -> Any:
        return graphbuild.build(rows, threshold=threshold).to_arrow(ids=False)

    with ThreadPoolExecutor(threads) as pool:
        for count, target in THRESHOLDS.items():
            chosen = some(rows, count)
            settings = [(size, own) for size in (256, 512, 1024, 2048) for own in (None, pool)]
            peers = [partial(blocked, units(chosen), *own) for own in settings]
            yield Race(f"Threshold among {count:,}", partial(edges, chosen), peers, target)


def others(rows: np.ndarray, threshold: float) -> Iterator[Race]:
    chosen, how = some(rows, 1000), {"radius": 1 - threshold, "metric": "cosine"}
    yield fit_transform("Radius among 1,000", chosen, "RadiusNeighborsTransformer", **how)
    for count in (1000, 10_000):
        own, peers = transformers("KNeighborsTransformer", n_neighbors=K)
        calls = [partial(m.fit(some(rows, count)).transform, rows[:10]) for m in (own, *peers)]
        yield Race(f"transform of 10 against {count:,}", calls[0], calls[1:])
    yield from sparse()


def sparse() -> Iterator[Race]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sparse_dot_topn import sp_matmul_topn

    from benchmarks.datasets import glosses

    texts = some(np.array(glosses(), object), 2000)
    rows = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(texts)

    def theirs(**how: Any) -> list[Call]:
        return [lambda: sp_matmul_topn(rows, rows.T, n_threads=default_threads(), **how)]

    def edges(**how: Any) -> Any:
        return graphbuild.build(rows, **how).to_arrow(ids=False)

    name = "among 2,000 sparse rows"
    yield Race(f"0.8 {name}", partial(edges, threshold=0.8), theirs(top_n=100, threshold=0.8))
    yield Race(f"{K} nearest {name}", partial(edges, k=K), theirs(top_n=K + 1, sort=True))


def main() -> None:
    sections = {"lists": lists, "threshold": thresholds, "others": others}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows")
    parser.add_argument("--only", choices=sections)
    parser.add_argument("--threshold", type=float, default=0.8)
    given = parser.parse_args()
    rows = np.load(given.rows, mmap_mode="r").view(np.ndarray)
    print(f"{'Call':40}{'Ours, ms':>10}{'Peer, ms':>10}{'Ratio':>8}{'Target':>8}")
    for name in [given.only] if given.only else sections:
        for race in sections[name](rows, given.threshold):
            own, peer = best_times(race)
            line = f"{race.name:40}{1e3 * own:10.2f}{1e3 * peer:10.2f}{own / peer:8.2f}"
            if race.target:
                line += f"{race.target:8.2f}  {'met' if own <= race.target * peer else 'MISSED'}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
