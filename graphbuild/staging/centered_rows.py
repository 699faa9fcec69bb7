"""The rows with the float64 mean of the non-zero rows subtracted.

Where sums are cut depends only on the matrix's shape, so the mean has the same bits at any
thread count and budget.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.protocol import Executor
from graphbuild.progress import Progress
from graphbuild.vectors.shared_file import SharedFile
from graphbuild.vectors.table import Table

TASK_BLOCKS = 2
MAX_SUM_VALUES = 1 << 21  # The most values that all tasks together return in a field of `Sums`.
SHRINK = 2.0**-64  # Exact, and enough to keep any sum of finite values finite.


class Sums(NamedTuple):
    """Each column's sum, minimum and maximum over some non-zero rows."""

    total: np.ndarray
    low: np.ndarray
    high: np.ndarray


def center_rows(
    raw: Table, nonzero: int, path: Path, executor: Executor, block_values: int, all_rows: bool
) -> tuple[Table, np.ndarray]:
    """The centred rows, and which of them are zero. `nonzero` counts the raw non-zero rows.

    With `all_rows`, no row counts as zero.
    """
    centred = Table(path, np.dtype(np.float64), raw.count, raw.width)
    file = SharedFile.create(path, centred.nbytes)
    if not nonzero:
        return centred, np.arange(raw.count, dtype=np.int64)
    block = block_values // raw.width
    step = max(TASK_BLOCKS * block, raw.count * raw.width // MAX_SUM_VALUES + 1)
    tasks = [range(at, min(at + step, raw.count), block) for at in range(0, raw.count, step)]
    with Progress("Centering", 2 * len(tasks)) as progress:
        mean = _mean(executor.map(partial(_sum, raw, all_rows, 1.0), tasks, progress), nonzero, 1.0)
        if not np.isfinite(mean).all():
            shrunk = executor.map(partial(_sum, raw, all_rows, SHRINK), tasks)
            mean = _mean(shrunk, nonzero, SHRINK)
        zero = executor.map(partial(_subtract, raw, all_rows, mean, file), tasks, progress)
    return centred, np.concatenate(zero)


def _blocks(table: Table, task: range) -> Iterator[tuple[int, np.ndarray]]:
    for number, start in enumerate(task):
        yield start, table.read(start, min(start + task.step, task.stop))
        heartbeat(number / len(task))


def _sum(raw: Table, all_rows: bool, scale: float, task: range) -> Sums:
    total, low, high = (np.full(raw.width, value) for value in (0.0, np.inf, -np.inf))
    for _, rows in _blocks(raw, task):
        live = rows.any(axis=1) | all_rows
        rows = rows if live.all() else rows[live]
        with np.errstate(over="ignore", invalid="ignore"):
            total += (rows if scale == 1 else rows * scale).sum(axis=0, dtype=np.float64)
        np.minimum(low, rows.min(axis=0, initial=np.inf), out=low)
        np.maximum(high, rows.max(axis=0, initial=-np.inf), out=high)
    return Sums(total, low, high)


def _mean(sums: list[Sums], count: int, scale: float) -> np.ndarray:
    """The mean of each column. It is not finite if a sum overflowed."""
    totals, lows, highs = map(np.array, zip(*sums, strict=True))
    with np.errstate(over="ignore", invalid="ignore"):
        total = totals.sum(axis=0)
        mean = total / count / scale
    # Rounding must not move the mean of equal values off them, or it would leave them a direction.
    return np.clip(mean, lows.min(axis=0), highs.max(axis=0)) if np.isfinite(total).all() else total


def _subtract(
    raw: Table, all_rows: bool, mean: np.ndarray, centred: SharedFile, task: range
) -> np.ndarray:
    zero = []
    for start, rows in _blocks(raw, task):
        with np.errstate(over="ignore"):
            moved = rows - mean
        if rows.dtype == np.float64 and (huge := np.isinf(moved).any(axis=1)).any():
            moved[huge] = rows[huge] / 2 - mean / 2  # Halving a row changes no cosine.
        moved[~(rows.any(axis=1) | all_rows)] = 0
        centred.write(start * moved[0].nbytes, moved)
        zero.append(start + np.flatnonzero(~(moved.any(axis=1) | all_rows)))
    return np.concatenate(zero)
