"""Times other tools, in this process, from rows in memory to their answer.

A long search runs on a random share of its work, and its time is scaled to the whole. `share` in a
result is the part that really ran. A peer with settings tries a few, and keeps the fastest.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure.process import SHORT_SECONDS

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


def fastest(*results: Result | None) -> Result:
    """The result with the least time. None stands for a peer that gave up."""
    return min(filter(None, results), key=lambda result: result["seconds"])


def best_of_three(run: Callable[[], Result], first: Result) -> Result:
    """Repeats a short run twice, as our own short jobs are repeated."""
    return fastest(first, run(), run()) if first["seconds"] <= SHORT_SECONDS else first
