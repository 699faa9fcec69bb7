"""Sparse vectors in a batch, and the rule for when they stay sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphbuild.errors import InputError
from graphbuild.native import _io

ENTRY = np.dtype([("column", "<u4"), ("value", "<f8")])  # As in csrc/cpu/sparse.hpp.
MAX_COLUMNS = 2**31
SHORT = 256  # Vectors of up to so many values are searched faster as dense ones,
FULL = 0.25  # and so are those in which this share of the values is not zero.


def suits_sparse(dim: int, rows: int, entries: int) -> bool:
    return dim > _io.MAX_DIMENSION or (dim > SHORT and entries < FULL * rows * dim)


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Each row's values that are not zero, by ascending column."""

    starts: np.ndarray  # int64: where each row starts in `entries`, and then the end.
    entries: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> "SparseRows":
        """From so many columns and values for each row. Stored zeros are left out."""
        starts = np.append(0, np.cumsum(counts, dtype=np.int64))
        if len(zeros := np.flatnonzero(values == 0)):
            starts -= zeros.searchsorted(starts)
            columns, values = np.delete(columns, zeros), np.delete(values, zeros)
        entries = np.empty(len(values), ENTRY)
        entries["column"], entries["value"] = columns, values
        return cls(starts, entries)

    @classmethod
    def of_dense(cls, values: np.ndarray, lengths: np.ndarray) -> "SparseRows":
        """From vectors that lie end to end."""
        return cls.of(lengths, places_in(lengths), values)

    @classmethod
    def of_scipy(cls, rows: Any) -> "SparseRows":
        """From a CSR matrix, whose repeated entries add up."""
        if not rows.has_canonical_format:
            (rows := rows.copy()).sum_duplicates()
        return cls.of(np.diff(rows.indptr), rows.indices[: rows.nnz], rows.data[: rows.nnz])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def only(self, kept: np.ndarray) -> "SparseRows":
        counts = np.diff(self.starts)
        return SparseRows(np.append(0, np.cumsum(counts[kept])), self.entries[kept.repeat(counts)])

    def fingerprints(self) -> np.ndarray:
        """Two uint64 for each row."""
        offsets = self.starts * ENTRY.itemsize
        return _io.fingerprint_runs(offsets, self.entries.view(np.uint8)).reshape(-1, 2)

    def hashes(self) -> np.ndarray:
        """As `hash_rows` gives for dense rows, with its two reserved values."""
        hashes = np.maximum(self.fingerprints()[:, 0], np.uint64(_io.NOT_FINITE_ROW + 1))
        hashes[np.diff(self.starts) == 0] = _io.ZERO_ROW
        bad = np.flatnonzero(~np.isfinite(self.entries["value"]))
        hashes[self.starts.searchsorted(bad, "right") - 1] = _io.NOT_FINITE_ROW
        return hashes


def places_in(lengths: np.ndarray) -> np.ndarray:
    """Each value's place in its own vector, for vectors that lie end to end."""
    return np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths).repeat(lengths)


def by_rows(name: str, matrix: Any) -> Any:
    """A SciPy matrix in CSR form. SciPy itself trusts the indices that it was given."""
    try:
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return matrix.tocsr()
    except ValueError as error:
        raise InputError(f"{name}: the sparse matrix is broken ({error}). Make it again.") from None
