"""The figures in docs/kept-index.md."""

from collections.abc import Mapping

from benchmarks.figures import races
from benchmarks.figures.races import Race
from benchmarks.figures.units import seconds, shape, size
from benchmarks.measure.job import Run

FRESH = "a fresh index"
JOBS = {
    "index/lines/one": Race("1 query", "Faiss flat", 3),
    "index/lines/many": Race("1,000 queries", "Faiss flat", 5),
    "index/lines/recall": Race("1,000 queries at recall 0.95", "Faiss HNSW"),
    "index/lines/transform-one": Race("`transform`, 1 row", "scikit-learn", 2),
    "index/lines/transform-many": Race("`transform`, 100 rows", "scikit-learn", 2),
    "index/lines/dedup": Race("`dedup --add`, 1,000 rows", "the array", 4),
    "index/few-lines/later": Race("`dedup`, 100 rows against 2,000", "SemHash"),
    "index/lines/later": Race("The same against 40,000", "SemHash"),
    "index/lines/year-one": Race("1 query after 365 batches", FRESH, 1 / 1.3, False),
    "index/lines/year-many": Race("1,000 after those", FRESH, 1 / 1.3, False),
    "index/lines/follow": Race("Follow `lines`", "a fresh build", 16),
    "index/sparse/follow": Race("Follow `sparse`", "a fresh build", 8),
    "index/dense/follow": Race("Follow `dense`", "a fresh build", 4),
    "index/fashion/follow": Race("Follow `fashion`", "a fresh build"),
}


def figures(runs: Mapping[str, Run]) -> str:
    notes = []
    if run := runs.get("index/lines/recall"):
        ours, theirs = (seconds(run["making"], name) for name in ("seconds", "other_seconds"))
        notes.append(
            f"Asked for 0.95, the index has a recall of {run['true_recall']:.3f}. Making it takes "
            f"{ours} s, and making HNSW {theirs} s."
        )
    if run := runs.get("index/steady/memory"):
        notes.append(
            f"With `--memory` at {size(run['memory'])}, indexing and searching {shape(run)} rows "
            f"peaks at {size(run['peak_bytes'])}."
        )
    return races.figures(JOBS, runs, notes)
