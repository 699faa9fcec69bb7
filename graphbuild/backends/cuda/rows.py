"""Rows on the device, laid out and scaled as rows.cuh describes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.stream import WARP, Allocate, Stream

Read = Callable[[int, int], np.ndarray]


class Rows(NamedTuple):
    values: Buffer
    squares: Buffer
    quads: int


def quads_in(dim: int) -> int:
    return -(-dim // 4)


def row_bytes(dtype: np.dtype, dim: int) -> int:
    return 4 * quads_in(dim) * dtype.itemsize + 8


def upload_rows(
    stream: Stream,
    allocate: Allocate,
    dtype: np.dtype,
    dim: int,
    count: int,
    read: Read,
    scaled: bool = True,
) -> Rows:
    quads = quads_in(dim)
    rows = Rows(allocate(count * 4 * quads * dtype.itemsize), allocate(8 * count), quads)
    stream.write_rows(rows.values, count, 4 * quads, read)
    stream.launch(f"scale_{dtype.name}", WARP * count, rows, count, int(scaled))
    return rows
