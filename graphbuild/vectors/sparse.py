"""Sparse rows in scratch files."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphbuild.lazy import lazy
from graphbuild.native import _cpu
from graphbuild.vectors.table import Table

# A row's start and count in the entries, a power of two by which its values are scaled so that
# their squares stay in range, and the sum of those squares. It is `Place` in csrc/cpu/sparse.hpp.
PLACE = np.dtype([("start", "<i8"), ("count", "<i8"), ("scale", "<f8"), ("squares", "<f8")])


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseTable(Table):
    """Its own rows are the vectors' 128-bit fingerprints, by which copies and changes are found.

    Only the CPU's kernels read the vectors.
    """

    columns: int
    places: Table
    entries: Table
    group_rows: int  # Any so many rows have few enough entries to be a group,
    group_entries: int  # and at most these.
    shared: float  # The mean number of columns that two rows have in common.

    @property
    def dim(self) -> int:
        return self.columns

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.places.nbytes + self.entries.nbytes

    def held(self, resident: bool = True) -> "SparseTable":
        parts = {"places": self.places.held(resident), "entries": self.entries.held(resident)}
        return replace(self, resident=resident and self.count > 0, **parts)  # type: ignore[arg-type]

    @lazy
    def sparse(self) -> Any:
        return _cpu.Sparse(self.places, self.entries)

    def rough_scores(self, metric: Any, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The float32 score of each of `some` nodes with each of the `others`."""
        scores = np.empty((len(others), len(some)), np.float32)
        _cpu.rough_scores(metric, self, some, others, scores)
        return scores.T
