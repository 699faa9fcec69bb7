"""Safetensors files: a JSON header, and then each tensor as it would lie in memory.

The format's library cannot stand in: it maps the whole file, opens no URL, and needs PyTorch for
bfloat16.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from graphbuild.errors import InputError
from graphbuild.sources.formats.named_arrays import Arrays, NamedArrays
from graphbuild.sources.formats.stored_array import StoredArray
from graphbuild.sources.records.batch import BFLOAT16
from graphbuild.sources.records.options import ReadOptions

MAX_HEADER_BYTES = 100_000_000  # The format's own limit.
_TYPES = {"BF16": BFLOAT16, "BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind in "fiu"
    for size in (1, 2, 4, 8)[kind == "f" :]
}

# The bits of the exponent, its bias, and the bytes that are no finite number.
_FLOAT8 = {
    "F8_E4M3": (4, 7, [0x7F, 0xFF]),
    "F8_E5M2": (5, 15, [*range(0x7C, 0x80), *range(0xFC, 0x100)]),
    "F8_E4M3FNUZ": (4, 8, [0x80]),
    "F8_E5M2FNUZ": (5, 16, [0x80]),
}
_TYPES |= dict.fromkeys(_FLOAT8, np.dtype("u1"))


class _Float8:
    """A tensor of 8-bit floats. NumPy has no such type, so each byte is looked up in a table."""

    dtype = np.dtype(np.float32)

    def __init__(self, stored: StoredArray, kind: str) -> None:
        self._stored, self.shape, (width, bias, odd) = stored, stored.shape, _FLOAT8[kind]
        exponent, fraction = np.divmod(np.arange(128), steps := 128 >> width)
        sizes = (fraction / steps + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - bias)
        self._values = np.append(sizes, -sizes).astype(np.float32)
        self._values[odd] = np.nan

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._values[self._stored[rows]]


@contextmanager
def _opened(name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Arrays]:
    size = stream.seek(0, 2)
    stream.seek(0)
    length, arrays = int.from_bytes(stream.read(8), "little"), {}
    try:
        entries = json.loads(stream.read(min(length, MAX_HEADER_BYTES)))
        entries.pop("__metadata__", None)
        for key, entry in entries.items():
            shape, (start, stop) = tuple(entry["shape"]), entry["data_offsets"]
            dtype = _TYPES.get(entry["dtype"], np.dtype([(entry["dtype"], "V1")]))
            fits = entry["dtype"] not in _TYPES or stop - start == math.prod(shape) * dtype.itemsize
            if not (fits and min((start, *shape)) >= 0 and 8 + length + stop <= size):
                raise ValueError
            array = StoredArray(stream, shape, dtype, 8 + length + start, size)
            arrays[key] = _Float8(array, entry["dtype"]) if entry["dtype"] in _FLOAT8 else array
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError(
            f"{name}: the safetensors file is truncated or corrupt. Copy or write it again."
        ) from None
    yield arrays


FORMAT = NamedArrays(_opened)
