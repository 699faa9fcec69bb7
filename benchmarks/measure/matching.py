"""Times joins by labels and of sparse rows beside their peers, by turns in one process."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import graphbuild
from benchmarks.datasets import Dataset
from benchmarks.datasets.texts import TEXTS, Texts
from benchmarks.measure.call import timed
from benchmarks.measure.job import Bench, Run, require
from benchmarks.peers import unit_rows

K, THRESHOLD = 5, 0.8
LARGEST_GROUP, BLOCK_ROWS = 70_000, 2048
PEER_ROWS, CHECKED_ROWS = 8000, 200
TRIGRAMS = {"analyzer": "char", "ngram_range": (3, 3)}
Labelling = Callable[[int, np.random.Generator], np.ndarray]


def matching_jobs(
    sets: Mapping[str, Dataset], texts: Texts = TEXTS
) -> dict[str, Callable[[Bench], Run]]:
    jobs = {
        "matching/within/tiny": partial(within, sets["lines"], _tiny),
        "matching/within/mixed": partial(within, sets["lines"], _mixed),
        "matching/across/three": partial(across, sets["lines"]),
    }
    kinds = {
        "trigrams": (texts["lines"], TRIGRAMS),
        "words": (texts["lines"], {}),
        "documents": (texts["documents"], {}),
        "glosses": (texts["glosses"], TRIGRAMS),
        "few": (lambda: texts["lines"]()[:2000], TRIGRAMS),
    }
    for name, (text, features) in kinds.items():
        jobs[f"matching/{name}/pairs"] = partial(sparse, text, features, None)
        jobs[f"matching/{name}/lists"] = partial(sparse, text, features, K)
    return dict(jobs)


def _tiny(rows: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(rows // 10, size=rows)


def _mixed(rows: int, rng: np.random.Generator) -> np.ndarray:
    """Sizes from 1 to 70,000, spread evenly in their logarithm."""
    most = min(LARGEST_GROUP, rows // 4)
    sizes = np.append([1, most], (most ** rng.random(rows)).astype(int))
    return rng.permutation(np.cumsum(sizes).searchsorted(np.arange(rows), "right"))


def _race(ours: Callable[[], Any], other: Callable[[], Any], bench: Bench) -> tuple[Run, Any, Any]:
    """The best time of each, of five where the two are close, and their results."""
    runs: list[Run] = []

    def best(name: str) -> float:
        return min(run[name] for run in runs)

    def is_close() -> bool:
        return len(runs) < 5 and 0.87 < best("seconds") / best("other_seconds") < 1.15

    while bench.needs_another_run(runs) or (not bench.runs and is_close()):
        (seconds, own), (other_seconds, theirs) = timed(ours), timed(other)
        runs.append({"seconds": seconds, "other_seconds": other_seconds})
    return {name: best(name) for name in runs[0]}, own, theirs


def _build(bench: Bench, rows: Any, **question: Any) -> graphbuild.Graph:
    bench.folder.mkdir(parents=True, exist_ok=True)
    how: dict[str, Any] = {"threads": bench.threads, "device": "cpu", "scratch": bench.folder}
    return graphbuild.build(rows, **question, **how, progress=False)


def _numpy_loop(rows: np.ndarray, labels: np.ndarray, threshold: float) -> int:
    """One product for each group, or for each block of a large one's upper triangle."""
    order, found = np.argsort(labels, kind="stable"), []
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        own = rows[members]
        for at in range(0, len(own) - 1, BLOCK_ROWS):
            reached = own[at : at + BLOCK_ROWS] @ own[at:].T >= threshold
            src, dst = np.divmod(np.flatnonzero(reached), reached.shape[1])
            found.append((members[at + src[src < dst]], members[at + dst[src < dst]]))
    return sum(len(src) for src, _ in found)


def within(data: Dataset, labelling: Labelling, bench: Bench) -> Run:
    rows = unit_rows(data.npy(bench.folder))
    labels = labelling(len(rows), np.random.default_rng(0))
    ours = partial(_build, bench, rows, threshold=data.threshold, within=labels)
    with threadpool_limits(bench.threads):
        run, graph, edges = _race(ours, partial(_numpy_loop, rows, labels, data.threshold), bench)
    require(abs(graph.num_edges - edges) <= 2 + 1e-4 * edges, "the edges differ from NumPy's")
    return run | {"rows": len(rows)}


def across(data: Dataset, bench: Bench) -> Run:
    rows = unit_rows(data.npy(bench.folder))
    labels = np.random.default_rng(0).integers(3, size=len(rows))
    plain = partial(_build, bench, rows, threshold=data.threshold)
    run, graph, whole = _race(partial(plain, across=labels), plain, bench)
    ends = ((labels[part["src"]], labels[part["dst"]]) for part in whole.edges())
    require(graph.num_edges == sum((a != b).sum() for a, b in ends), "edges differ")
    return run | {"rows": len(rows)}


def sparse(texts: Callable[[], list[str]], features: Any, k: int | None, bench: Bench) -> Run:
    """The peer's time is scaled from its first rows, and leaves out its transposing."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize
    from sparse_dot_topn import sp_matmul_topn

    rows = TfidfVectorizer(dtype=np.float32, **features).fit_transform(texts())
    some, columns, threshold = rows[:PEER_ROWS], rows.T.tocsr(), None if k else THRESHOLD
    top = k + 1 if k else 100  # A row is its own best match.
    other = partial(sp_matmul_topn, some, columns, top, threshold, n_threads=bench.threads)
    run, graph, _ = _race(partial(_build, bench, rows, k=k, threshold=threshold), other, bench)
    run["other_seconds"] *= rows.shape[0] / some.shape[0]

    units = normalize(rows.astype(np.float64))
    np.fill_diagonal(scores := (units[:CHECKED_ROWS] @ units.T).toarray(), -1)
    if k:
        errors = graph.to_knn()[1][:CHECKED_ROWS] + np.sort(-scores)[:, :k]
        require(abs(errors[scores.max(axis=1) > 0]).max() <= 1e-6, "the lists differ")
    else:
        found = graph.to_scipy()[:CHECKED_ROWS].toarray() > 0
        require((found == (scores >= THRESHOLD - 1e-12)).all(), "the edges differ from float64's")
    return run | {"rows": rows.shape[0], "entries": rows.nnz}
