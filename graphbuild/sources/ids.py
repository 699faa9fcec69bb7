"""IDs as Arrow arrays of three types: int64, BINARY, and TEXT, which may yet prove not UTF-8.

Arrays are made from buffers here, because `pyarrow.array` and `to_numpy` import pandas.
"""

from typing import Any

import numpy as np
import pyarrow as pa

INTEGER, TEXT, BINARY = pa.int64(), pa.large_string(), pa.large_binary()


def to_arrow(numbers: np.ndarray) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def to_numpy(numbers: pa.Array) -> np.ndarray:
    """A view of the numbers. What stands in the place of a null is arbitrary."""
    name = str(numbers.type)
    dtype = np.dtype({"halffloat": "f2", "float": "f4", "double": "f8"}.get(name, name))
    if not len(numbers):
        return np.empty(0, dtype)
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)


def nulls(array: pa.Array) -> np.ndarray:
    """A mask of the array's nulls."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count > 0)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)] == 0


def select(ids: pa.Array, keep: np.ndarray) -> pa.Array:
    return ids.take(to_arrow(np.flatnonzero(keep)))


def from_strings(offsets: np.ndarray, data: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def as_strings(ids: pa.Array) -> tuple[np.ndarray, Any]:
    """Offsets and bytes for `graphbuild._io`. An integer is its eight bytes."""
    if ids.type == INTEGER or not len(ids):
        data = to_numpy(ids) if len(ids) else b""
        return np.arange(0, 8 * len(ids) + 1, 8, dtype=np.int64), data
    _, offsets, data = ids.buffers()
    return np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset), data or b""


def is_utf8(ids: pa.Array) -> bool:
    try:
        ids.view(TEXT).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def from_arrow(column: pa.Array) -> pa.Array:
    """The column as one of the three types, nulls kept. Raises ValueError if it cannot be."""
    kind, types = column.type, pa.types
    if isinstance(column, pa.ExtensionArray):
        return from_arrow(column.storage)
    if types.is_dictionary(kind):
        return from_arrow(column.dictionary_decode())
    if kind in (INTEGER, TEXT, BINARY):
        return column
    if types.is_integer(kind) or (types.is_decimal(kind) and kind.scale == 0):
        try:
            return column.cast(INTEGER)
        except pa.ArrowInvalid:
            raise ValueError("an ID does not fit int64") from None
    if kind in (pa.string(), pa.string_view(), pa.null()):
        return column.cast(TEXT)
    if kind in (pa.binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return column.cast(BINARY)
    raise ValueError(f"the IDs are of type {kind}")


def from_python(ids: Any) -> pa.Array:
    """A sequence of str, bytes or integers; None is a null. Raises ValueError for others."""
    if isinstance(ids, pa.ChunkedArray):
        ids = ids.combine_chunks()
    if isinstance(ids, pa.Array):
        return from_arrow(ids)
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "iu":
        if np.can_cast(ids.dtype, np.int64):
            return to_arrow(ids.astype(np.int64))
        return from_arrow(to_arrow(ids.astype(np.uint64)))
    items = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
    try:
        column = pa.array(items, from_pandas=True)
    except OverflowError:
        raise ValueError("an ID does not fit int64") from None
    except (pa.ArrowException, UnicodeError) as error:
        raise ValueError(f"the IDs are not all of one kind ({error})") from None
    return from_arrow(column)
