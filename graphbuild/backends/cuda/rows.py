"""Rows on the device, laid out and scaled as rows.cuh describes."""

import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.backends.cuda.blocks import block_bytes
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.stream import WARP, Allocate, Read, Stream, reader
from graphbuild.backends.protocol import Space
from graphbuild.metrics.base import Kernel, Metric
from graphbuild.vectors.table import Table

_PAGE_BYTES = 64 << 20


class Rows(NamedTuple):
    values: Buffer
    squares: Buffer
    quads: int

    @classmethod
    def room(cls, allocate: Allocate, dtype: np.dtype, dim: int, count: int) -> "Rows":
        quads = quads_in(dim)
        return cls(allocate(count * 4 * quads * dtype.itemsize), allocate(8 * count), quads)

    def part(self, start: int, stop: int) -> "Rows":
        each, count = 8 * self.values.nbytes // self.squares.nbytes, stop - start
        values = self.values.part(start * each, count * each)
        return Rows(values, self.squares.part(8 * start, 8 * count), self.quads)

    def fill(self, stream: Stream, dtype: np.dtype, read: Read, scaled: bool) -> "Rows":
        count = self.squares.nbytes // 8
        stream.write_rows(self.values, 4 * self.quads * dtype.itemsize, read)
        stream.launch(f"scale_{dtype.name}", WARP * count, self, count, int(scaled))
        return self


def quads_in(dim: int) -> int:
    return -(-dim // 4)


def row_bytes(dtype: np.dtype, dim: int) -> int:
    return 4 * quads_in(dim) * dtype.itemsize + 8


def upload_rows(
    stream: Stream, dtype: np.dtype, dim: int, count: int, read: Read, scaled: bool = True
) -> Rows:
    """To the stream's scratch memory."""
    return Rows.room(stream.scratch, dtype, dim, count).fill(stream, dtype, read, scaled)


def is_scaled(metric: Metric) -> bool:
    return metric.kernel == Kernel.COSINE


def score_kernel(space: Space, form: str) -> str:
    """For `pairs` or `blocks` (score.cuh)."""
    return f"{space.metric.kernel.name.lower()}_{form}_{space.rows.dtype.name}"


class _Pages:
    """Room for a whole table. Each page is uploaded by the first thread that needs it."""

    def __init__(self, table: Table, allocate: Allocate) -> None:
        self.rows = Rows.room(allocate, table.dtype, table.width, table.count)
        self.size = 1 << max(1, _PAGE_BYTES // table.row_bytes).bit_length() - 1
        self.missing = {start: threading.Lock() for start in range(0, table.count, self.size)}

    def fill(self, stream: Stream, table: Table, start: int, scaled: bool) -> None:
        with self.missing.get(start) or threading.Lock():
            if start in self.missing:
                page = self.rows.part(start, min(start + self.size, table.count))
                try:
                    page.fill(stream, table.dtype, reader(table, start), scaled)
                finally:
                    stream.wait()  # Other streams are about to read it, or to fill it again.
                del self.missing[start]


def resident_rows(
    stream: Stream,
    cache: DeviceCache,
    table: Table,
    metric: Metric,
    code_width: int,
    span: tuple[int, int],
) -> Rows | None:
    """A span of the rows, if the cache has room for them all and for their codes beside them."""
    nbytes, scaled = table.count * row_bytes(table.dtype, table.width), is_scaled(metric)
    if nbytes + block_bytes(table.count, code_width) > cache.nbytes:
        return None
    pages = cache.get(stream, cache.lasting(table), scaled, nbytes, partial(_Pages, table))
    if pages is None:
        return None
    for start in list(pages.missing):
        if span[0] - pages.size < start < span[1]:
            pages.fill(stream, table, start, scaled)
    return pages.rows.part(*span)
