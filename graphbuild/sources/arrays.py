"""A matrix in the caller's memory as a source, with or without IDs."""

import mmap
from typing import Any

import numpy as np

from graphbuild.errors import InputError
from graphbuild.sources.batch import (
    PEEK_ROWS,
    Batch,
    Batches,
    Span,
    batch_rows,
    check_matrix,
    text_id_rows,
)
from graphbuild.sources.faults import Fault
from graphbuild.sources.ids import Ids, Kind, from_python
from graphbuild.sources.options import ReadOptions


class Array:
    def __init__(self, name: str, vectors: Any, ids: Any = None) -> None:
        self.name = name
        try:
            self.rows = np.asarray(vectors)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{name}: NumPy cannot read it ({error}).") from None
        check_matrix(name, self.rows.shape, self.rows.dtype)
        if ids is not None and len(ids) != len(self.rows):
            raise InputError(
                f"{name}: there are {len(ids):,} IDs for {len(self.rows):,} rows. "
                "Give one ID for each row."
            )
        self.ids = ids
        masked = isinstance(vectors, np.ndarray) and np.ndim(getattr(vectors, "mask", 0)) == 2
        self._mask: Any = vectors.mask if masked else None
        self._pages = _read_only_mapping(self.rows)

    def spans(self, options: ReadOptions) -> list[Span]:
        count = len(self.rows)
        step = batch_rows(options.tuning, self.rows.shape[-1], self.rows.itemsize)
        bounds = [(start, min(start + step, count)) for start in range(0, count, step)]
        return [Span(self.rows[a:b].nbytes, b - a, a, b) for a, b in bounds]

    def read(self, span: Span, options: ReadOptions) -> Batches:
        start, stop = span.start, min(span.stop or 0, len(self.rows))
        step = stop if self.ids is None else PEEK_ROWS
        while start < stop:
            rows = slice(start, min(start + step, stop))
            ids = None if self.ids is None else self._ids(rows)
            batch = Batch.of_matrix(start, ids, self.rows[rows])
            if self._mask is not None:
                batch.mark(self._mask[rows].any(axis=1), Fault.NULL_VALUE)
            batch.progress = (rows.stop - span.start) / (stop - span.start)
            yield batch
            start = rows.stop
            if ids is not None:
                step = stop if ids.kind == Kind.INTEGER else text_id_rows(int(ids.lengths.max()))
        if self._pages:  # Mapped pages would count against the memory budget.
            self._pages.madvise(mmap.MADV_DONTNEED)

    def peek(self, options: ReadOptions) -> Batches:
        for start in range(0, len(self.rows), PEEK_ROWS):
            yield from self.read(Span(0, None, start, start + PEEK_ROWS), options)

    def _ids(self, rows: slice) -> Ids:
        try:
            return from_python(getattr(self.ids, "iloc", self.ids)[rows])
        except ValueError as error:
            raise InputError(
                f"{self.name}: {error}. Give IDs as strings, as bytes or as integers."
            ) from None


def _read_only_mapping(array: Any) -> mmap.mmap | None:
    """The read-only mapping under an array. Releasing a writable one's pages would lose edits."""
    while isinstance(array, np.ndarray):
        if isinstance(array.base, mmap.mmap) and getattr(array, "mode", "") == "r":
            return array.base
        array = array.base
    return None
