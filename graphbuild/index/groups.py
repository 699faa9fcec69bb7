"""Cuts cells and buckets into groups, the runs of nodes that the kernels take at once."""

from typing import Any

import numpy as np

from graphbuild.tuning import Tuning
from graphbuild.vectors.sparse import SparseTable
from graphbuild.vectors.table import Table

GROUP_BYTES = 6 << 20  # The most that one group's rows may take.


def group_rows(rows: Table, tuning: Tuning) -> int:
    if isinstance(rows, SparseTable):
        return max(16, min(tuning.group_rows, rows.group_rows))
    return dense_group_rows(rows.width, tuning)


def dense_group_rows(dim: int, tuning: Tuning) -> int:
    return max(16, min(tuning.group_rows, GROUP_BYTES // max(1, 4 * dim)))


def split_runs(starts: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Splits runs evenly into groups of 1 to `most` rows: their starts, and the run of each."""
    sizes = np.diff(starts)
    counts = -(-sizes // most)
    run = np.repeat(np.arange(len(sizes)), counts)
    within = np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
    return np.append(starts[run] + within * sizes[run] // counts[run], starts[-1]), run


def size_histogram(sizes: np.ndarray) -> np.ndarray:
    """How many sizes are 1, 2-3, 4-7 and so on."""
    return np.bincount(np.frexp(sizes)[1] - 1, minlength=64)


def size_summary(histogram: np.ndarray, largest: int) -> dict[str, Any]:
    """The manifest's `buckets`."""
    counts = np.trim_zeros(histogram, "b").tolist()
    return {"largest": largest, "count": sum(counts), "histogram": counts}


def ranges(begin: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The numbers of many ranges, one range after another."""
    return np.arange(sizes.sum()) + (begin - (np.cumsum(sizes) - sizes)).repeat(sizes)
