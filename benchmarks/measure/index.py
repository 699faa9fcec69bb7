"""Times a kept index beside what it replaces. Both sides run in one process, and take turns."""

import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import graphbuild
from benchmarks.datasets import Dataset
from benchmarks.measure.call import timed
from benchmarks.measure.fingerprint import fingerprint
from benchmarks.measure.job import Bench, Run, require
from benchmarks.measure.process import measured, python
from benchmarks.measure.truth import TrueLists
from benchmarks.peers import unit_rows
from benchmarks.peers.dedup import indexed as semhash_index

K = 10
BATCH_ROWS = 1000
DAYS = 365
EFFORTS = (10, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024)
Ask = Callable[[np.ndarray], Any]


def index_jobs(sets: Mapping[str, Dataset]) -> dict[str, Callable[[Bench], Run]]:
    lines = sets["lines"]
    jobs = {
        "index/lines/one": partial(lists, lines, 1),
        "index/lines/many": partial(lists, lines, BATCH_ROWS),
        "index/lines/recall": partial(beside_hnsw, lines),
        "index/lines/transform-one": partial(transform, lines, 1),
        "index/lines/transform-many": partial(transform, lines, 100),
        "index/lines/dedup": partial(daily_dedup, lines),
        "index/few-lines/later": partial(beside_semhash, lines.first(2500)),
        "index/lines/later": partial(beside_semhash, lines.first(44_000)),
        "index/lines/year-one": partial(after_a_year, lines, 1),
        "index/lines/year-many": partial(after_a_year, lines, BATCH_ROWS),
        "index/steady/memory": partial(within_memory, sets["steady-3200000"]),
    }
    followed = ("lines", "sparse", "dense", "fashion")
    return jobs | {f"index/{name}/follow": partial(follow, sets[name]) for name in followed}


class _Corpus:
    """A data set's rows in random order, less some that are held back as queries."""

    def __init__(self, data: Dataset, bench: Bench, folder: Path, held: int | None = None) -> None:
        rows = unit_rows(data.npy(bench.folder))
        count = min(4 * BATCH_ROWS, len(rows) // 5) if held is None else max(1, len(rows) // held)
        later = np.random.default_rng(0).choice(len(rows), count, replace=False)
        self.rows, self.later, self.path = np.delete(rows, later, 0), rows[later], folder / "index"
        self.how: dict[str, Any] = {"threads": bench.threads, "device": "cpu", "progress": False}

    def index(self, rows: int | None = None, name: str = "index") -> graphbuild.KeptIndex:
        own, path = self.rows[:rows], self.path.with_name(name)
        graphbuild.build_index((np.arange(len(own)), own), output=path, **self.how)
        os.sync()
        return graphbuild.open_index(path)

    def batch(self, rows: np.ndarray, number: int = 0) -> tuple[np.ndarray, np.ndarray]:
        return len(self.rows) + number * len(rows) + np.arange(len(rows)), rows

    def lists(self, index: graphbuild.KeptIndex, queries: np.ndarray, **more: Any) -> np.ndarray:
        return graphbuild.build(queries, against=index, k=K, **more, **self.how).to_knn()[0]

    def race(self, ours: Ask, other: Ask, count: int) -> Run:
        """The median times, each turn with other queries. The first turn is not counted."""
        times: tuple[list[float], list[float]] = [], []
        for turn in range(1 + (3 if count >= BATCH_ROWS else 15)):
            queries = np.roll(self.later, -turn * count, axis=0)[:count]
            for ask, own in zip((ours, other), times, strict=True):
                own.append(timed(partial(ask, queries))[0])
                time.sleep(0.2 * (len(self.rows) > 10_000))  # OpenMP's threads spin that long.
        return self.run(*(statistics.median(own[1:]) for own in times))

    def run(self, seconds: float, other: float) -> Run:
        rows, dim = self.rows.shape
        return {"seconds": seconds, "other_seconds": other, "rows": rows, "dim": dim}

    def recall(self, ask: Ask) -> float:
        truth = TrueLists(self.later[:BATCH_ROWS], k=K, against=self.rows)
        return truth.recall(ask(self.later[:BATCH_ROWS])[truth.nodes])


@contextmanager
def _corpus(data: Dataset, bench: Bench, held: int | None = None) -> Iterator[_Corpus]:
    data.npy(bench.folder)
    with tempfile.TemporaryDirectory(prefix="output-", dir=bench.folder) as work:
        yield _Corpus(data, bench, Path(work), held)


def lists(data: Dataset, count: int, bench: Bench) -> Run:
    import faiss

    faiss.omp_set_num_threads(bench.threads)
    with _corpus(data, bench) as corpus:
        (flat := faiss.IndexFlatIP(corpus.rows.shape[1])).add(corpus.rows)
        ours = partial(corpus.lists, corpus.index())
        run = corpus.race(ours, partial(flat.search, k=K), count)
        require(corpus.recall(ours) == 1, "the lists differ from float64's")
        return run


def beside_hnsw(data: Dataset, bench: Bench) -> Run:
    """HNSW has the narrowest search that reaches the recall."""
    import faiss

    faiss.omp_set_num_threads(bench.threads)
    with _corpus(data, bench) as corpus:
        hnsw = faiss.IndexHNSWFlat(corpus.rows.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
        (made, index), (built, _) = timed(corpus.index), timed(lambda: hnsw.add(corpus.rows))
        truth = TrueLists(corpus.later[:BATCH_ROWS], k=K, against=corpus.rows)
        for hnsw.hnsw.efSearch in EFFORTS:
            if truth.recall(hnsw.search(corpus.later[truth.nodes], K)[1]) >= 0.95:
                break
        ours = partial(corpus.lists, index, recall=0.95)
        run = corpus.race(ours, partial(hnsw.search, k=K), BATCH_ROWS)
        return run | {"making": corpus.run(made, built), "true_recall": corpus.recall(ours)}


def transform(data: Dataset, count: int, bench: Bench) -> Run:
    """Of unit rows, under the Euclidean distance, where scikit-learn's brute force is fastest."""
    from sklearn.neighbors import KNeighborsTransformer as Theirs

    from graphbuild.sklearn import KNeighborsTransformer as Ours

    with _corpus(data, bench) as corpus, threadpool_limits(bench.threads):
        ours = Ours(n_neighbors=K, n_jobs=bench.threads, device="cpu").fit(corpus.rows)
        theirs = Theirs(n_neighbors=K, algorithm="brute").fit(corpus.rows)
        run = corpus.race(ours.transform, theirs.transform, count)
        found = corpus.recall(partial(ours.kneighbors, return_distance=False))
        require(found > 0.999, "the lists differ from float64's")  # Rows are unit only to float32.
        return run


def daily_dedup(data: Dataset, bench: Bench) -> Run:
    """Ours opens the index, and adds the kept rows. Against the array nothing is kept."""
    with _corpus(data, bench) as corpus:
        corpus.index()
        dedup: Callable[..., Any] = partial(
            graphbuild.dedup, threshold=data.threshold, **corpus.how
        )
        days = iter(range(100))

        def ours(rows: np.ndarray) -> None:
            index = graphbuild.open_index(corpus.path)
            dedup(corpus.batch(rows, next(days)), against=index, add=True)

        return corpus.race(ours, partial(dedup, against=corpus.rows), BATCH_ROWS)


def beside_semhash(data: Dataset, bench: Bench) -> Run:
    """Each keeps its index, and checks 100 later rows against it. SemHash's is approximate."""
    with _corpus(data, bench) as corpus:
        rows = np.vstack([corpus.rows, corpus.later])
        numbers = {rows[at].tobytes(): str(at) for at in range(len(corpus.rows), len(rows))}
        theirs, threshold = semhash_index(rows, len(corpus.rows)), data.threshold

        def other(batch: np.ndarray) -> None:
            theirs.deduplicate([numbers[row.tobytes()] for row in batch], threshold)

        ours = partial(graphbuild.dedup, against=corpus.index(), threshold=threshold, **corpus.how)
        return corpus.race(ours, other, 100)


def after_a_year(data: Dataset, count: int, bench: Bench) -> Run:
    """Beside a fresh index of the same rows."""
    with _corpus(data, bench) as corpus:
        size = min(BATCH_ROWS, len(corpus.rows) // 40)
        first = len(corpus.rows) - size * min(DAYS, len(corpus.rows) // size - 10)
        grown, ids = corpus.index(first, "grown"), np.arange(len(corpus.rows))
        for day in (slice(at, at + size) for at in range(first, len(ids), size)):
            grown.add((ids[day], corpus.rows[day]), **corpus.how)
        ours, fresh = (partial(corpus.lists, index) for index in (grown, corpus.index()))
        require((ours(corpus.later) == fresh(corpus.later)).all(), "the lists differ")
        return corpus.race(ours, fresh, count)


def follow(data: Dataset, bench: Bench) -> Run:
    """Adding 1% of the rows and updating the graph in place, beside a fresh build from memory."""
    with _corpus(data, bench, held=100) as corpus:
        build: Callable[..., Any] = partial(
            graphbuild.build, threshold=data.threshold, **corpus.how
        )
        old, graph, grown = (corpus.path.with_name(name) for name in ("old", "graph", "grown"))
        build(corpus.index(), output=old)

        def update() -> None:
            (index := graphbuild.open_index(grown)).add(corpus.batch(corpus.later), **corpus.how)
            build(index, previous=graph, output=graph, overwrite=True)

        times = []
        for _ in range(bench.runs or 3):
            for source, copy in ((old, graph), (corpus.path, grown)):
                shutil.rmtree(copy, ignore_errors=True)
                shutil.copytree(source, copy, copy_function=os.link)
            os.sync()
            times.append(timed(update)[0])
        updated, rows = fingerprint(graph), np.vstack([corpus.rows, corpus.later])
        for folder in (old, graph):
            shutil.rmtree(folder)
        seconds, _ = timed(lambda: build(rows, output=graph))
        require(fingerprint(graph) == updated, "the update differs from a fresh build")
        return corpus.run(min(times), seconds)


def within_memory(data: Dataset, bench: Bench) -> Run:
    """Whole processes make an index and search it, in a quarter of the rows' size."""
    rows = data.vectors(bench.folder)
    budget = max(rows.nbytes // 4, 400_000_000)
    with tempfile.TemporaryDirectory(prefix="output-", dir=bench.folder) as work:
        index, queries = Path(work, "index"), Path(work, "queries.npy")
        np.save(queries, rows[:: 1 + len(rows) // BATCH_ROWS])
        limits = ["--memory", budget, "--threads", bench.threads, "--device", "cpu"]
        search = ["build", queries, "--against", index]
        commands = [
            ["index", data.npy(bench.folder), "-o", index],
            [*search, "--k", K, "-o", Path(work, "lists")],
            [*search, "--threshold", data.threshold, "-o", Path(work, "pairs")],
        ]
        runs = [measured([*python("graphbuild"), *words, *limits]) for words in commands]
    peak = max(run.peak_bytes for run in runs)
    require(peak <= budget, f"the peak memory is {peak:,} bytes, over the budget of {budget:,}")
    sizes = {"rows": len(rows), "dim": rows.shape[1], "peak_bytes": peak, "memory": budget}
    return {"seconds": runs[0].seconds, "search_seconds": runs[1].seconds, **sizes}
