"""NumPy's .npz archives, and the sparse matrices that SciPy saves in them."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from graphbuild.errors import InputError
from graphbuild.lazy import lazy
from graphbuild.sources.formats import npy
from graphbuild.sources.formats.named_arrays import Arrays, NamedArrays
from graphbuild.sources.records.libraries import library
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.sources.records.sparse import by_rows

_OTHER_ARCHIVES = {
    "data.pkl": "a pickle that PyTorch saved, and a pickle is never opened. Load it yourself and "
    "pass the tensor, or save it as safetensors",
    "workbook.xml": "an Excel workbook. Save it as CSV",
}


@dataclass
class _LoadedWhole:
    """An array that is loaded whole, as it is not stored by row and a zip cannot seek fast."""

    shape: tuple[int, ...]
    dtype: np.dtype
    held_bytes: int
    load: Any

    @lazy
    def _array(self) -> Any:
        return self.load()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        return self._array[rows]


@dataclass
class _SparseMatrix(_LoadedWhole):
    nnz: int


@contextmanager
def _opened(name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Arrays]:
    try:
        with zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            if not members:
                leaves = (path.rpartition("/")[2] for path in archive.namelist())
                what = next(filter(None, map(_OTHER_ARCHIVES.get, leaves)), None)
                raise InputError(f"{name}: it is {what or 'a zip archive. Unpack it'}.")
            arrays = {m.filename[:-4]: _member(name, archive, m, options) for m in members}
            if {"format", "shape", "data"} <= arrays.keys():
                held = 3 * sum(member.file_size for member in members)
                shape, sparse = tuple(arrays["shape"][:].tolist()), library("scipy.sparse", name)

                def load() -> Any:
                    stream.seek(0)
                    return by_rows(name, sparse.load_npz(stream))

                dtype, values = arrays["data"].dtype, math.prod(arrays["data"].shape)
                arrays = {"data": _SparseMatrix(shape, dtype, held, load, values)}
            yield arrays
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{name}: the archive is truncated or corrupt ({error}). Copy or write it again."
        ) from None


def _member(name: str, archive: Any, member: zipfile.ZipInfo, options: ReadOptions) -> Any:
    name = f"{name}, array {quote(member.filename[:-4])}"
    array = npy.array_in(name, archive.open(member), member.file_size, options)

    def load() -> np.ndarray:
        if array.dtype.hasobject:
            raise InputError(
                f"{name}: it holds Python objects, and a pickle is never opened. Save it as "
                "numbers, or as text with astype(str)."
            )
        return array[:]

    whole = array.by_column or array.dtype.hasobject
    return _LoadedWhole(array.shape, array.dtype, member.file_size, load) if whole else array


FORMAT = NamedArrays(_opened, lambda array: getattr(array, "held_bytes", 0))
