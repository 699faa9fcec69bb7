"""The figures in docs/kept-index.md."""

import textwrap
from collections.abc import Mapping

from benchmarks.figures.units import NOT_RUN, seconds, shape, size
from benchmarks.measure.job import Run
from benchmarks.measure.markdown import table

FRESH = "a fresh index"
# Each job, what it runs beside, and the least ratio of the times that we aim for.
JOBS = {
    "lines/one": ("1 query", "Faiss flat", 3),
    "lines/many": ("1,000 queries", "Faiss flat", 5),
    "lines/recall": ("1,000 queries at recall 0.95", "Faiss HNSW", None),
    "lines/transform-one": ("`transform`, 1 row", "scikit-learn", 2),
    "lines/transform-many": ("`transform`, 100 rows", "scikit-learn", 2),
    "lines/dedup": ("`dedup --add`, 1,000 rows", "the array", 4),
    "few-lines/later": ("`dedup`, 100 rows against 2,000", "SemHash", None),
    "lines/later": ("The same against 40,000", "SemHash", None),
    "lines/year-one": ("1 query after 365 batches", FRESH, 1 / 1.3),
    "lines/year-many": ("1,000 after those", FRESH, 1 / 1.3),
    "lines/follow": ("Follow `lines`", "a fresh build", 16),
    "sparse/follow": ("Follow `sparse`", "a fresh build", 8),
    "dense/follow": ("Follow `dense`", "a fresh build", 4),
    "fashion/follow": ("Follow `fashion`", "a fresh build", None),
}


def losses(runs: Mapping[str, Run]) -> list[str]:
    """The peers that take less time."""
    return [
        f"{other} beside a kept index ({job})"
        for name, (job, other, _) in JOBS.items()
        if (run := runs.get(f"index/{name}"))
        and other != FRESH
        and run["other_seconds"] < run["seconds"]
    ]


def figures(runs: Mapping[str, Run]) -> str:
    rows, machines = [], set()
    for name, (job, other, target) in JOBS.items():
        if run := runs.get(f"index/{name}"):
            ours, theirs = run["seconds"], run["other_seconds"]
            aim = f" ({target:.2g})" if target else ""
            rows.append((job, f"{ours:.3g}", other, f"{theirs:.3g}", f"{theirs / ours:.3g}{aim}"))
            machines.add(run["machine"].partition(";")[0])
    if not rows:
        return f"{NOT_RUN}\n"
    notes = [f"The machine is {' or '.join(sorted(machines))}."]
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
    head = ("Job", "Index", "Beside", "Its time", "Ratio (target)")
    return f"{table(head, rows)}\n\n{textwrap.fill(' '.join(notes), 100)}\n\n"
