"""NumPy's .npy files. Nothing is unpickled."""

import io
import math
import tokenize
from functools import lru_cache
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from graphbuild.errors import InputError
from graphbuild.sources.formats.stored_array import StoredArray
from graphbuild.sources.records.batch import BFLOAT16, Batches, Span, check_matrix
from graphbuild.sources.records.options import ReadOptions

MAX_HEADER_BYTES = 10_000  # NumPy's own limit, which it applies only after reading that much.


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    return _matrix(name, stream, options).spans(span_bytes, options)


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    return _matrix(name, stream, options).read(span, options)


def array_in(name: str, stream: BinaryIO, size: int, options: ReadOptions) -> StoredArray:
    """The array in a file of this size, whatever its shape and type."""
    try:
        stream.seek(0)
        major, _ = npy_format.read_magic(stream)
        length = stream.read(2 if major == 1 else 4)
        if major not in (1, 2, 3) or int.from_bytes(length, "little") > MAX_HEADER_BYTES:
            raise ValueError
        header = length + stream.read(int.from_bytes(length, "little"))
        shape, by_column, dtype = _parse(major, header)
        if min(shape, default=0) < 0:
            raise ValueError
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError):
        raise InputError(f"{name}: the .npy header is corrupt. Save the file again.") from None
    if options.dtype == "bfloat16" and dtype.str in ("|V2", "<u2", "<i2"):  # .npy has no such type.
        dtype = BFLOAT16
    by_column = by_column and len(shape) > 1 and math.prod(shape) > 0
    return StoredArray(stream, shape, dtype, stream.tell(), size, by_column)


def _matrix(name: str, stream: BinaryIO, options: ReadOptions) -> StoredArray:
    array = array_in(name, stream, stream.seek(0, 2), options)
    check_matrix(name, shape := array.shape, array.dtype)
    if shape[0] and not shape[-1]:
        raise InputError(f"{name}: its shape is {shape}, so its rows are empty. Save it again.")
    if (array.end - array.offset) // array.dtype.itemsize > math.prod(shape):
        raise InputError(
            f"{name}: more data follows the array of shape {shape}, as after repeated np.save "
            "calls. Save one array in each file."
        )
    return array


@lru_cache(8)
def _parse(major: int, header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Parses a header. It is cached, as every span needs it and NumPy's parser is slow."""
    parse = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    return parse(io.BytesIO(header))
