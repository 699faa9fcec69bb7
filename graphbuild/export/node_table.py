"""Tables with a row for each node, made and written one batch at a time."""

from collections.abc import Iterable, Iterator, Sized
from itertools import chain
from typing import BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.progress import Progress

Batch = TypeVar("Batch", bound=Sized)


def numbered(batches: Iterable[Batch]) -> Iterator[tuple[int, Batch]]:
    """Each batch, with the number of its first row."""
    start = 0
    for batch in batches:
        yield start, batch
        start += len(batch)


def column(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """`pa.array` without its import of pandas. Rows that are not `valid` are null."""

    def buffer(array: np.ndarray) -> pa.Buffer:
        return pa.py_buffer(np.packbits(array, bitorder="little") if array.dtype == bool else array)

    buffers = [None if valid is None else buffer(valid), buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def write_rows(file: BinaryIO, batches: Iterator[pa.RecordBatch], label: str, rows: int) -> None:
    """Writes Parquet. There is at least one batch, which gives the schema."""
    with Progress(label, rows, "rows") as progress:
        first = next(batches)
        with pq.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
            for batch in chain([first], batches):
                writer.write_batch(batch)
                progress.advance(len(batch))
