"""`graphbuild.dedup` beside SemHash on the same vectors: the time, and the duplicates left.

    python -m benchmarks.dedup FOLDER
    python -m benchmarks.dedup FOLDER --sets lines:2000 --settings exact "Faiss flat" --update

Each tool is timed in this process, from an array to the rows to keep. What it leaves is counted
against all pairs that reach the threshold, which NumPy finds once for each set.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import graphbuild
from benchmarks import record
from benchmarks.datasets import DATASETS
from benchmarks.process import SHORT_SECONDS
from benchmarks.truth import TIE
from graphbuild.units import human_seconds

SETS = ("lines:2000", "lines:100000", "fashion")  # NAME:N is the first N rows.
OURS = {"exact": 1.0, "recall 0.99": 0.99}
SEMHASH: dict[str, dict[str, Any]] = {
    "default (USearch)": {},
    "USearch, narrow": {"connectivity": 8, "expansion_add": 32},
    "Faiss HNSW, m=16": {"ann_backend": "faiss", "index_type": "hnsw", "m": 16},
    "Faiss HNSW, m=48": {"ann_backend": "faiss", "index_type": "hnsw", "m": 48},
    "Faiss IVF": {"ann_backend": "faiss", "index_type": "ivf", "nlist": 100},
    "Faiss flat": {"ann_backend": "faiss", "index_type": "flat"},
}
NEW_ROWS = 100
BLOCK = 4096
Result = TypeVar("Result")


def true_pairs(rows: np.ndarray, threshold: float) -> np.ndarray:
    """Every pair that reaches the threshold in float64, as two rows of node numbers."""
    units = rows / np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    rough, found = units.astype(np.float32), []
    for first in range(0, len(rows), BLOCK):
        for second in range(first, len(rows), BLOCK):
            scores = rough[first : first + BLOCK] @ rough[second : second + BLOCK].T
            at = np.flatnonzero(scores >= threshold - 1e-4)
            a, b = at // scores.shape[1] + first, at % scores.shape[1] + second
            reaches = scores.ravel()[at] >= threshold + 1e-4
            close = np.flatnonzero(~reaches)
            reaches[close] = (units[a[close]] * units[b[close]]).sum(axis=1) >= threshold - TIE
            found.append(np.stack([a, b]).astype(np.int32)[:, reaches & (a < b)])
    return np.hstack(found)


def judged(kept: np.ndarray, pairs: np.ndarray) -> dict[str, int]:
    covered = kept.copy()
    for one, other in (pairs, pairs[::-1]):
        covered[other[kept[one]]] = True
    left = int(kept[pairs].all(axis=0).sum())
    return {"kept": int(kept.sum()), "pairs_left": left, "lost": int((~covered).sum())}


def timed(run: Callable[[], Result]) -> tuple[float, Result]:
    """The median of three runs, or the time of one that is long."""
    times: list[float] = []
    while not times or (len(times) < 3 and times[0] < SHORT_SECONDS):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def ours(rows: np.ndarray, threshold: float, recall: float, args: argparse.Namespace) -> Any:
    settings = {"threads": args.threads, "memory": args.memory, "device": "cpu", "progress": False}
    settings |= {"threshold": threshold, "recall": recall}
    seconds, table = timed(lambda: graphbuild.dedup(rows, **settings))
    again, _ = timed(lambda: graphbuild.dedup(rows[-NEW_ROWS:], against=rows, **settings))
    return table["keep"].to_numpy(), seconds, again


class Lookup:
    """Stands in for SemHash's model: a text is the number of its row."""

    def __init__(self, rows: np.ndarray) -> None:
        self._rows = rows

    def encode(self, texts: Sequence[str], **_: Any) -> np.ndarray:
        return self._rows[[int(text) for text in texts]]


def theirs(rows: np.ndarray, threshold: float, settings: dict[str, Any]) -> Any:
    from semhash import SemHash

    texts = [str(row) for row in range(len(rows))]

    def dedup() -> tuple[Any, list[str]]:
        index = SemHash.from_embeddings(rows, texts, Lookup(rows), **settings)
        return index, index.self_deduplicate(threshold).selected

    seconds, (index, selected) = timed(dedup)
    new = [str(row) for row in range(-NEW_ROWS, 0)]
    again, _ = timed(lambda: index.deduplicate(new, threshold))
    return np.isin(np.arange(len(rows)), np.array(selected, int)), seconds, again


def load(name: str, folder: Path) -> tuple[np.ndarray, float, np.ndarray]:
    base, _, count = name.partition(":")
    dataset, path = DATASETS[base], folder / f"pairs-{base}{count}.npy"
    rows = np.array(dataset.vectors(folder)[: int(count) if count else None])
    if not path.exists():
        np.save(path, true_pairs(rows, dataset.threshold))
    return rows, dataset.threshold, np.load(path)


def markdown(results: record.Results) -> str:
    lines = [
        "# Removing duplicates, beside SemHash",
        "",
        f"Written by `python -m benchmarks.dedup FOLDER` on {results['machine']}, "
        f"{results['peer']}. [Removing duplicates](../dedup.md#speed) has the method.",
    ]
    for name, found in results["sets"].items():
        lines += [
            "",
            f"## {name.partition(':')[0]}, {found['rows']:,} x {found['dim']}",
            "",
            f"At a cosine of {found['threshold']}, which {found['pairs']:,} pairs reach.",
            "",
            "| Tool | Setting | Time | Rows kept | Pairs left among them | Dropped with no kept "
            f"duplicate | Then {NEW_ROWS} rows against the set |",
            "|---|---|---|---|---|---|---|",
        ]
        for setting in filter(found["runs"].get, (*OURS, *SEMHASH)):
            run = found["runs"][setting]
            lines.append(
                f"| {'graphbuild' if setting in OURS else 'SemHash'} | {setting} "
                f"| {human_seconds(run['seconds'])} | {run['kept']:,} | {run['pairs_left']:,} "
                f"| {run['lost']:,} | {1000 * run['again']:,.0f} ms |"
            )
    return "\n".join([*lines, ""])


def main() -> int:
    """Exits with 1 if an exact run of ours leaves a pair, or any drops a row without cause."""
    parser = record.parser(__doc__)
    parser.add_argument("--sets", nargs="*", default=SETS)
    parser.add_argument("--settings", nargs="*", choices=[*OURS, *SEMHASH], default=None)
    args = parser.parse_args()
    results, failed = record.start("dedup", args), False
    results["peer"] = ", ".join(f"{name} {version(name)}" for name in ("semhash", "usearch"))
    for name in args.sets:
        rows, threshold, pairs = load(name, args.folder)
        found = results.setdefault("sets", {}).setdefault(name, {"runs": {}})
        found |= {"rows": len(rows), "dim": rows.shape[1], "threshold": threshold}
        found["pairs"] = pairs.shape[1]
        for setting in (*OURS, *SEMHASH) if args.settings is None else args.settings:
            if setting in OURS:
                kept, seconds, again = ours(rows, threshold, OURS[setting], args)
            else:
                kept, seconds, again = theirs(rows, threshold, SEMHASH[setting])
            run = found["runs"][setting] = {"seconds": seconds, "again": again} | judged(
                kept, pairs
            )
            failed |= bool(
                setting in OURS and run["lost"] + run["pairs_left"] * (setting == "exact")
            )
            print(name, setting, run, flush=True)
            record.save("dedup", args, results, markdown)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
