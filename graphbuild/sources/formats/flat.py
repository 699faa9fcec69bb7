"""Matrices with no magic number: .fvecs, .fbin and similar files, and raw bytes."""

import struct
from typing import BinaryIO

import numpy as np

from graphbuild.errors import InputError
from graphbuild.native._io import MAX_DIMENSION
from graphbuild.sources.formats.stored_array import StoredArray
from graphbuild.sources.records.batch import Batch, Batches, Span, check_matrix
from graphbuild.sources.records.dtypes import RAW_TYPES, stored_width
from graphbuild.sources.records.faults import Fault
from graphbuild.sources.records.options import ReadOptions

# Each row starts with its dimension, as an int32.
_VECS = {"fvecs": "<f4", "bvecs": "u1", "ivecs": "<i4"}
# The file starts with its number of rows and their dimension, as two uint32.
_BINS = {"fbin": "<f4", "u8bin": "u1", "i8bin": "i1", "ibin": "<i4", "f16bin": "<f2"}


def is_flat(name: str, head: bytes, size: int, options: ReadOptions) -> bool:
    """Whether the file's name or first bytes give the layout of its rows, without `--dim`."""
    return _suffix(name) in _VECS | _BINS or _counted_shape(head, size, options) is not None


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    return _matrix(name, stream, options).spans(span_bytes, options)


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    return _matrix(name, stream, options).read(span, options)


class _Vecs(StoredArray):
    """A .fvecs, .bvecs or .ivecs file. Its `dtype` is a whole row: the dimension, then values."""

    def _batch(self, first: int, rows: np.ndarray) -> Batch:
        batch = Batch.of_matrix(first, None, rows["values"])
        if (odd := rows["dim"] != rows["values"].shape[1]).any():
            detail = f"{rows['dim'][odd][0]} values, but the first has {rows['values'].shape[1]}"
            batch.mark(odd, Fault.OTHER_DIMENSION, detail)
        return batch


def _suffix(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _counted_shape(head: bytes, size: int, options: ReadOptions) -> tuple[int, int] | None:
    """The (rows, dim) that the file starts with, if they match its size under `--dtype`."""
    if not options.dtype or len(head) <= 8:
        return None
    rows, dim = struct.unpack_from("<II", head)
    fits = size == 8 + rows * dim * RAW_TYPES[options.dtype].numpy.itemsize
    return (rows, dim) if fits and stored_width(options) in (0, dim) else None


def _matrix(name: str, stream: BinaryIO, options: ReadOptions) -> StoredArray:
    size, suffix = stream.seek(0, 2), _suffix(name)
    stream.seek(0)
    head = stream.read(16)
    first, second = struct.unpack_from("<II", head.ljust(8, b"\0"))
    if suffix in _VECS and 0 < first <= MAX_DIMENSION and stored_width(options) in (0, first):
        row = np.dtype([("dim", "<i4"), ("values", _VECS[suffix], (first,))])
        return _Vecs(stream, (-(-size // row.itemsize),), row, 0, size)
    if options.dtype and (shape := _counted_shape(head, size, options)):
        array = StoredArray(stream, shape, RAW_TYPES[options.dtype].numpy, 8, size)
    elif options.dtype and options.dim:
        dtype, width = RAW_TYPES[options.dtype].numpy, stored_width(options)
        rows, rest = divmod(size, width * dtype.itemsize)
        if rest:
            raise InputError(
                f"{name}: its {size:,} bytes are no whole number of rows of {options.dim:,} "
                f"{options.dtype} values. Check --dtype and --dim, and that the file is whole."
            )
        array = StoredArray(stream, (rows, width), dtype, 0, size)
    else:
        array = StoredArray(stream, (first, second), np.dtype(_BINS.get(suffix, "u1")), 8, size)
        if suffix in _VECS or not 0 < second <= MAX_DIMENSION or size > 8 + first * array.row_bytes:
            raise InputError(
                f"{name}: its first bytes and its size are not those of a .{suffix} file of this "
                "dimension. If it holds raw values, give --dtype and --dim."
            )
    check_matrix(name, array.shape, array.dtype)
    return array
