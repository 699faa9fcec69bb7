"""NumPy's .npy files, read in blocks. Nothing is mapped, and nothing is unpickled."""

import io
import math
import tokenize
from functools import lru_cache
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from graphbuild.errors import InputError
from graphbuild.sources.batch import (
    Batch,
    Batches,
    Plain,
    Span,
    batch_rows,
    check_matrix,
)
from graphbuild.sources.faults import Fault
from graphbuild.sources.options import ReadOptions

MAX_HEADER_BYTES = 10_000  # NumPy's own limit, which it applies only after reading that much.
COLUMN_BLOCK_BYTES = 8 << 20  # In Fortran order, each block costs one read for each column.


class Header(NamedTuple):
    rows: int
    dim: int
    dtype: np.dtype
    by_column: bool
    offset: int
    whole_rows: int  # Fewer than `rows` if the file is truncated.


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    header = _header(name, stream)
    row_bytes = header.dim * header.dtype.itemsize
    plain = isinstance(stream, io.FileIO) and header.dtype == np.float32 and not header.by_column
    kind = Plain.ROWS if plain and header.whole_rows == header.rows > 0 else Plain.NO
    step = max(1, (options.tuning.plain_bytes if kind else span_bytes) // max(1, row_bytes))
    found = []
    for start in range(0, max(1, header.whole_rows), step):
        rows, at = min(step, header.whole_rows - start), header.offset + start * row_bytes
        found.append(Span(rows * row_bytes, rows, start, start + rows, start, kind, at))
    return found


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    header = _header(name, stream)
    stop = header.whole_rows if span.stop is None else span.stop
    step = batch_rows(options.tuning, header.dim, header.dtype.itemsize)
    block_rows = step
    if header.by_column:
        block_rows = max(step, COLUMN_BLOCK_BYTES // (header.dim * header.dtype.itemsize))
    for start in range(span.start, stop, block_rows):
        block = _block(stream, header, start, min(start + block_rows, stop))
        for skip in range(0, len(block), step):
            batch = Batch.of_matrix(start + skip, None, block[skip : skip + step])
            batch.progress = (batch.first + len(batch) - span.start) / (stop - span.start)
            yield batch
    if stop == header.whole_rows < header.rows:
        yield Batch.of_fault(stop, Fault.CUT_SHORT)


def _header(name: str, stream: BinaryIO) -> Header:
    size = stream.seek(0, 2)
    try:
        stream.seek(0)
        major, _ = npy_format.read_magic(stream)
        length = int.from_bytes(stream.read(2 if major == 1 else 4), "little")
        if major not in (1, 2, 3) or length > MAX_HEADER_BYTES:
            raise ValueError
        stream.seek(npy_format.MAGIC_LEN)
        shape, by_column, dtype = _parse(major, stream.read(length + (2 if major == 1 else 4)))
        if min(shape, default=0) < 0:
            raise ValueError
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError):
        raise InputError(f"{name}: the .npy header is corrupt. Save the file again.") from None
    check_matrix(name, shape, dtype)
    rows, dim, offset = shape[0], shape[-1], stream.tell()
    if rows and not dim:
        raise InputError(f"{name}: its shape is {shape}, so its rows are empty. Save it again.")
    held = (size - offset) // dtype.itemsize
    if held > math.prod(shape):
        raise InputError(
            f"{name}: more data follows the array of shape {shape}, as after repeated np.save "
            "calls. Save one array in each file."
        )
    by_column = by_column and rows > 0
    whole_rows = max(0, held - rows * (dim - 1)) if by_column else held // max(1, dim)
    return Header(rows, dim, dtype, by_column, offset, whole_rows)


@lru_cache(8)
def _parse(major: int, header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Parses a header. It is cached, as every span needs it and NumPy's parser is slow."""
    parse = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    return parse(io.BytesIO(header))


def _block(stream: BinaryIO, header: Header, start: int, stop: int) -> np.ndarray:
    def fill(values: np.ndarray, index: int) -> None:
        stream.seek(header.offset + index * header.dtype.itemsize)
        rest = values.reshape(-1).view(np.uint8)
        while rest.size:
            if not (count := stream.readinto(rest.data)):  # type: ignore[attr-defined]
                raise OSError("the file shrank while it was being read")
            rest = rest[count:]

    if not header.by_column:
        rows = np.empty((stop - start, header.dim), header.dtype)
        fill(rows, start * header.dim)
        return rows
    columns = np.empty((header.dim, stop - start), header.dtype)
    for index, column in enumerate(columns):
        fill(column, index * header.rows + start)
    return columns.T
