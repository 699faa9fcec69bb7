"""An array that lies in a file as it would in memory. It is read in blocks, and never mapped."""

import io
import math
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from graphbuild.sources.records.batch import Batch, Batches, Plain, Span, batch_rows
from graphbuild.sources.records.faults import Fault
from graphbuild.sources.records.options import ReadOptions

COLUMN_BLOCK_BYTES = 8 << 20  # In Fortran order, each block costs one read for each column.


@dataclass
class StoredArray:
    stream: BinaryIO
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    end: int  # The file's size. A truncated file ends before the array does.
    by_column: bool = False

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        if not self.by_column:
            block = np.empty((stop - start, *self.shape[1:]), self.dtype)
            self._fill(block, start * self.row_bytes)
            return block
        columns = np.empty((self.shape[-1], stop - start), self.dtype)
        for index, column in enumerate(columns):
            self._fill(column, (index * len(self) + start) * self.dtype.itemsize)
        return columns.T

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def whole_rows(self) -> int:
        held = max(0, self.end - self.offset)
        if self.by_column:
            return max(0, held // self.dtype.itemsize - len(self) * (self.shape[-1] - 1))
        return min(len(self), held // max(1, self.row_bytes))

    def spans(self, span_bytes: int, options: ReadOptions) -> list[Span]:
        """Cuts a file that holds only this matrix."""
        whole, row_bytes = self.whole_rows, self.row_bytes
        plain = isinstance(self.stream, io.FileIO) and self.dtype == np.float32
        kind = Plain.ROWS if plain and not self.by_column and whole == len(self) > 0 else Plain.NO
        step = max(1, (options.tuning.plain_bytes if kind else span_bytes) // max(1, row_bytes))
        found = []
        for start in range(0, max(1, whole), step):
            rows, at = min(step, whole - start), self.offset + start * row_bytes
            found.append(Span(rows * row_bytes, rows, start, start + rows, start, kind, at))
        return found

    def read(self, span: Span, options: ReadOptions) -> Batches:
        stop = self.whole_rows if span.stop is None else span.stop
        block_rows = step = batch_rows(options.tuning, self.shape[-1], self.dtype.itemsize)
        if self.by_column:
            block_rows = max(step, COLUMN_BLOCK_BYTES // self.row_bytes)
        for start in range(span.start, stop, block_rows):
            block = self[start : min(start + block_rows, stop)]
            for skip in range(0, len(block), step):
                batch = self._batch(start + skip, block[skip : skip + step])
                batch.progress = (batch.first + len(batch) - span.start) / (stop - span.start)
                yield batch
        if stop == self.whole_rows < len(self):
            yield Batch.of_fault(stop, Fault.CUT_SHORT)

    def _batch(self, first: int, rows: np.ndarray) -> Batch:
        return Batch.of_matrix(first, None, rows)

    def _fill(self, values: np.ndarray, at: int) -> None:
        self.stream.seek(self.offset + at)
        rest = values.reshape(-1).view(np.uint8)
        while rest.size:
            if not (count := self.stream.readinto(rest.data)):  # type: ignore[attr-defined]
                raise OSError("the file shrank while it was being read")
            rest = rest[count:]
