"""Joins `.npy` files into the one file that `torch.load` reads, without torch and in a stream.

That file is an uncompressed zip archive: a pickle that describes the tensors, and their bytes.
`torch.save` would need torch installed, and all the arrays in memory. `pickle` refuses to name a
function that it cannot import, so the calls that make a tensor are put together from opcodes.
"""

import pickle
import struct
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import BinaryIO

import numpy as np

from graphbuild.progress import Progress

_STORAGES = {"int64": "LongStorage", "float32": "FloatStorage"}
_ALIGNMENT = 64  # Lets `torch.load(mmap=True)` use the bytes where they lie.


def write_torch_file(file: BinaryIO, arrays: list[Path], nodes: int) -> None:
    """A dict of `num_nodes` and a tensor per file, named by its stem. Deletes the files."""
    pickled = pickle.dumps({"num_nodes": nodes}, protocol=2).removesuffix(pickle.STOP)
    total = sum(array.stat().st_size for array in arrays)
    with (
        zipfile.ZipFile(file, "w") as archive,
        Progress("Joining arrays", total, "bytes") as progress,
    ):
        for key, array in enumerate(arrays):
            entry = _aligned(f"graph/data/{key}", file.tell())
            with open(array, "rb") as source, archive.open(entry, "w", force_zip64=True) as target:
                np.lib.format.read_magic(source)
                shape, _, dtype = np.lib.format.read_array_header_1_0(source)
                progress.advance(source.tell())
                while block := source.read(4 << 20):
                    target.write(block)
                    progress.advance(len(block))
            array.unlink()
            pickled += _value(array.stem) + _tensor(str(key), dtype, shape) + pickle.SETITEM
        archive.writestr(zipfile.ZipInfo("graph/data.pkl"), pickled + pickle.STOP)
        archive.writestr(zipfile.ZipInfo("graph/byteorder"), "little")
        archive.writestr(zipfile.ZipInfo("graph/version"), "3\n")


def _aligned(name: str, position: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    # Before the data come the local header (30 bytes), the name, our field (4) and zip64's (20).
    padding = -(position + 30 + len(name) + 4 + 20) % _ALIGNMENT
    entry.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
    return entry


def _tensor(key: str, dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """The call `_rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks)`."""
    kind = _global("torch", _STORAGES[dtype.name])
    count = int(np.prod(shape))
    storage = _tuple(_value("storage"), kind, _value(key), _value("cpu"), _value(count))
    strides = (max(1, shape[1]), 1) if len(shape) == 2 else (1,)
    rest: tuple[object, ...] = (0, shape, strides, False, OrderedDict())
    arguments = _tuple(storage + pickle.BINPERSID, *map(_value, rest))
    return _global("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE


def _value(value: object) -> bytes:
    """The opcodes that make a value: its pickle, less the protocol's number and the final STOP."""
    return pickle.dumps(value, protocol=2)[2:-1]


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _global(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()
