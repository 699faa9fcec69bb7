"""HDF5 files, read by h5py. An array in a group is named by its path."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from graphbuild.errors import InputError
from graphbuild.sources.libraries import library
from graphbuild.sources.named_arrays import Arrays, NamedArrays
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.tables import damage

CACHE_BYTES = 16 << 20  # Of chunks, so that one that spans two batches is inflated once.


@contextmanager
def _opened(name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Arrays]:
    h5py = library("h5py", name)
    arrays = {}

    def note(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            arrays[path] = item

    try:
        with h5py.File(stream, "r", rdcc_nbytes=CACHE_BYTES) as file:
            file.visititems(note)
            yield arrays
    except (OSError, RuntimeError, KeyError) as error:
        raise InputError(
            f"{name}: h5py cannot read it ({damage(error)}). Copy it again, or save it with gzip "
            "or no compression."
        ) from None


def _held_bytes(array: Any) -> int:
    chunk = math.prod(array.chunks or (0,)) * array.dtype.itemsize
    return 3 * chunk if chunk > CACHE_BYTES // 2 else 0


FORMAT = NamedArrays(_opened, _held_bytes)
