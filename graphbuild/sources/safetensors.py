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
from graphbuild.sources.batch import BFLOAT16
from graphbuild.sources.named_arrays import Arrays, NamedArrays
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.stored_array import StoredArray

MAX_HEADER_BYTES = 100_000_000  # The format's own limit.
_TYPES = {"BF16": BFLOAT16, "BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind in "fiu"
    for size in (1, 2, 4, 8)[kind == "f" :]
}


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
            arrays[key] = StoredArray(stream, shape, dtype, 8 + length + start, size)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError(
            f"{name}: the safetensors file is truncated or corrupt. Copy or write it again."
        ) from None
    yield arrays


FORMAT = NamedArrays(_opened)
