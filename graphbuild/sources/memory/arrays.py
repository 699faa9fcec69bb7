"""Vectors that can be sliced, with or without IDs: a matrix, a column or a list."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from graphbuild.errors import InputError
from graphbuild.native import _io
from graphbuild.sources.memory.slices import library_of, sliced
from graphbuild.sources.records.batch import (
    PEEK_ROWS,
    Batch,
    Batches,
    Span,
    batch_rows,
    check_matrix,
    narrowed,
    text_id_rows,
)
from graphbuild.sources.records.faults import Fault
from graphbuild.sources.records.ids import Ids, Kind, from_python
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.sparse import ENTRY, SparseRows, by_rows

USUAL_DIM = 1024  # Sizes the batches if the first rows are all null.


class Array:
    def __init__(self, name: str, vectors: Any, ids: Any = None, stored: bool = False) -> None:
        """With `stored`, `vectors` is a matrix in a file, of which only slices are taken."""
        self.name, self.ids = name, ids
        self.rows = vectors if stored else _sliceable(name, vectors)
        self._is_sparse = hasattr(self.rows, "nnz")
        if not _is_column(self.rows):
            dtype = self.rows.dtype if library_of(self.rows) != "torch" else np.dtype(np.float32)
            check_matrix(name, tuple(self.rows.shape or ()), dtype, self._is_sparse)
        if ids is not None and len(ids) != len(self):
            raise InputError(
                f"{name}: there are {len(ids):,} IDs for {len(self):,} rows. "
                "Give one ID for each row."
            )
        masked = isinstance(vectors, np.ndarray) and np.ndim(getattr(vectors, "mask", 0)) >= 2
        self._mask: Any = vectors.mask if masked else None
        self._pages = _read_only_mapping(self.rows)

    def __len__(self) -> int:
        return self.rows.shape[0] if hasattr(self.rows, "shape") else len(self.rows)

    def spans(self, options: ReadOptions) -> list[Span]:
        step, row_bytes = self._batch_rows(options)
        bounds = [(start, min(start + step, len(self))) for start in range(0, len(self), step)]
        return [Span((b - a) * row_bytes, b - a, a, b) for a, b in bounds]

    def read(self, span: Span, options: ReadOptions) -> Batches:
        start, stop = span.start, len(self) if span.stop is None else min(span.stop, len(self))
        most = self._batch_rows(options)[0] if span.stop is None else stop
        step = most if self.ids is None or _knows_lengths(self.ids) else PEEK_ROWS
        while start < stop:
            rows = slice(start, min(start + step, start + most, stop))
            ids = None if self.ids is None else replace(self._ids(rows), untyped=True)
            if ids is not None and ids.is_large:
                step = text_id_rows(int(ids.lengths.max()))
                rows = slice(start, min(rows.stop, start + step))
                ids = ids.between(0, rows.stop - start)
            elif ids is not None and not _knows_lengths(self.ids):
                step = most if ids.kind == Kind.INTEGER else text_id_rows(int(ids.lengths.max()))
            for batch in self._batches(rows, ids, options):
                batch.progress = (rows.stop - span.start) / (stop - span.start)
                yield batch
            start = rows.stop
        if self._pages:  # Mapped pages would count against the memory budget.
            self._pages.madvise(mmap.MADV_DONTNEED)

    def peek(self, options: ReadOptions) -> Batches:
        for start in range(0, len(self), PEEK_ROWS):
            yield from self.read(Span(0, None, start, start + PEEK_ROWS), options)

    def _batch_rows(self, options: ReadOptions) -> tuple[int, int]:
        """How many rows go in a batch, and how many bytes a row takes."""
        if self._is_sparse:
            dim, itemsize = 1 + self.rows.nnz // max(1, len(self)), ENTRY.itemsize
        elif len(getattr(self.rows, "shape", ())) > 1:
            dim, itemsize = self.rows.shape[-1], getattr(self.rows.dtype, "itemsize", 4)
        else:
            first = list(self._batches(slice(0, PEEK_ROWS), None, options)) if len(self) else []
            dim = max(map(_most_values, first), default=0) or USUAL_DIM
            itemsize = max((batch.values.itemsize for batch in first), default=4)
        return batch_rows(options.tuning, dim, itemsize), dim * itemsize

    def _batches(self, rows: slice, ids: Ids | None, options: ReadOptions) -> Iterator[Batch]:
        block = sliced(self.rows, rows)
        if self._is_sparse:
            yield from _of_scipy(block, rows.start, ids, options)
        elif isinstance(block, np.ndarray) and block.ndim > 1:
            check_matrix(self.name, block.shape, block.dtype)
            batch = Batch.of_matrix(rows.start, ids, block)
            if self._mask is not None:
                batch.mark(batch.rows_with(self._mask[rows].ravel()), Fault.NULL_VALUE)
            yield batch
        elif library_of(block) != "pyarrow" and (joined := _joined(block)):
            yield Batch.of(rows.start, ids, *joined)
        else:
            from graphbuild.sources.tables import columns

            yield from columns.read(
                self.name, rows.start, ids, self._arrow(block, rows.start), options
            )

    def _arrow(self, block: Any, first: int) -> Any:
        import pyarrow as pa

        if library_of(block) == "pyarrow":
            return block
        rows = list(map(_plain, block))
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            return pa.array(rows)
        odd = next((at for at, row in enumerate(rows) if not _is_numbers(row)), 0)
        raise InputError(
            f"{self.name}, record {first + odd}: its rows are not all vectors. "
            "Give a list or an array of numbers for each."
        )

    def _ids(self, rows: slice) -> Ids:
        try:
            some = sliced(self.ids, rows)
            if library_of(some) == "pyarrow":
                from graphbuild.sources.tables.columns import ids_of

                return ids_of(some)
            # HDF5 gives all its text as bytes.
            is_text = library_of(self.ids) == "h5py" or hasattr(self.ids, "bytes_are_text")
            return from_python(some, Kind.TEXT if is_text else Kind.BINARY)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"{self.name}: {error}. Give IDs as strings, as bytes or as integers."
            ) from None


def _of_scipy(block: Any, first: int, ids: Ids | None, options: ReadOptions) -> Iterator[Batch]:
    count, dim = block.shape
    if options.sparse is not False or dim > _io.MAX_DIMENSION:
        yield Batch.of_sparse(first, ids, SparseRows.of_scipy(block), np.full(count, dim))
        return
    for at in range(0, count, step := batch_rows(options.tuning, dim, block.dtype.itemsize)):
        some = None if ids is None else ids.between(at, at + step)
        yield Batch.of_matrix(first + at, some, block[at : at + step].toarray())


def _most_values(batch: Batch) -> int:
    return int((np.diff(batch.sparse.starts) if batch.sparse else batch.lengths).max())


def _is_column(vectors: Any) -> bool:
    """Whether this is a sequence with a whole vector in each element, and not a matrix."""
    if isinstance(vectors, np.ndarray):
        return vectors.ndim == 1 and vectors.dtype == object
    if library_of(vectors) in ("pandas", "polars", "pyarrow"):
        return not hasattr(vectors, "columns")
    return not hasattr(vectors, "shape") and hasattr(vectors, "__getitem__")


def _knows_lengths(ids: Any) -> bool:
    """Whether the IDs are in Arrow's layout, where a slice's size is known without a copy."""
    in_arrow = getattr(getattr(ids, "dtype", None), "storage", "") == "pyarrow"
    return in_arrow or library_of(ids) in ("pyarrow", "polars")


def _sliceable(name: str, vectors: Any) -> Any:
    library = library_of(vectors)
    if library == "scipy":
        return by_rows(name, vectors)
    if library == "torch":
        return vectors.to_dense()
    if library == "h5py" or _is_column(vectors):
        return vectors
    try:
        return np.asarray(vectors)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name}: NumPy cannot read it ({error}).") from None


def _joined(rows: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The values end to end and each row's length, or None unless all rows are plain vectors."""
    rows = rows.tolist() if isinstance(rows, np.ndarray) else list(rows)
    dtype = rows[0].dtype if type(rows[0]) is np.ndarray else None
    if dtype is not None and dtype.kind in "fiub":
        found = _io.join_rows(rows, np.ndarray, dtype)
        if found:
            return narrowed(found[0].view(dtype)), found[1]
    try:
        values, lengths = np.concatenate(rows), np.fromiter(map(len, rows), np.int64, len(rows))
    except (TypeError, ValueError, RuntimeError):
        return None
    return (narrowed(values), lengths) if values.ndim == 1 and values.dtype.kind in "fiub" else None


def _is_numbers(row: Any) -> bool:
    return row is None or (isinstance(row, list) and all(isinstance(x, Real | None) for x in row))


def _plain(row: Any) -> Any:
    """A row as a Python list that Arrow can convert, or None if it is missing."""
    if type(row).__name__ == "NAType" or (isinstance(row, float) and row != row):
        return None  # As pandas marks a missing row.
    row = row.tolist() if hasattr(row, "tolist") else row
    return row[0] if isinstance(row, list) and len(row) == 1 and isinstance(row[0], list) else row


def _read_only_mapping(array: Any) -> mmap.mmap | None:
    """The read-only mapping under an array. Releasing a writable one's pages would lose edits."""
    while isinstance(array, np.ndarray):
        if isinstance(array.base, mmap.mmap) and getattr(array, "mode", "") == "r":
            return array.base
        array = array.base
    return None
