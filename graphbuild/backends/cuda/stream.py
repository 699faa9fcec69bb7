"""One host thread's share of the GPU. Streams overlap: one copies while another computes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphbuild.backends.cuda.device import Argument, Buffer, Gpu
from graphbuild.execute.cancel import heartbeat
from graphbuild.vectors.table import Table

WARP = 32
SPAN = 1024  # As in scan.cuh.
_ALIGN = 256
_PINNED_SHARE = 64  # So that all streams together pin at most a few hundred megabytes.

Allocate = Callable[[int], Buffer]
Read = Callable[[int, int], np.ndarray]  # Gives the rows from a start up to a stop.


class Stream:
    """A CUDA stream, with pinned memory for its copies and a stack of scratch memory."""

    def __init__(self, gpu: Gpu, nbytes: int) -> None:
        self.nbytes = nbytes
        self.gpu = gpu
        self._handle, self._event = gpu.stream(), gpu.event()
        self._arena, self._top = gpu.allocate(nbytes), 0
        pinned = max(4096, min(nbytes // 4, 1 << 20), nbytes // _PINNED_SHARE)
        self._pinned = gpu.pin(_aligned(pinned))
        self._staging, self._staged = self._pinned.on_host(), 0
        self._in_use: list[Any] = []  # Keeps alive what queued work refers to.

    @property
    def spare(self) -> int:
        return self.nbytes - self._top

    def scratch(self, nbytes: int) -> Buffer:
        """Device memory until the enclosing `scope` ends."""
        if self._top + nbytes > self.nbytes:
            return self.gpu.allocate(nbytes)
        buffer = self._arena.part(self._top, nbytes)
        self._top += _aligned(nbytes)
        return buffer

    @contextmanager
    def scope(self) -> Iterator[None]:
        top = self._top
        try:
            yield
        finally:
            self._top = top  # Work on one stream runs in order, so reuse needs no wait.

    def launch(self, kernel: str, threads: int, *args: Argument, shared: int = 0) -> None:
        self._in_use.append(args)
        self.gpu.launch(self._handle, kernel, threads, args, shared)

    def wait(self) -> None:
        if self._in_use:
            self.gpu.wait(self._handle, self._event)
        self._staged = 0
        self._in_use.clear()

    @contextmanager
    def timed(self, name: str, tally: dict[str, float]) -> Iterator[None]:
        """Adds the time spent inside. Queued work counts where it is waited for."""
        start = time.perf_counter()
        yield
        tally[name] = tally.get(name, 0.0) + time.perf_counter() - start

    def upload(self, array: np.ndarray, allocate: Allocate | None = None) -> Buffer:
        buffer = (allocate or self.scratch)(array.nbytes)
        self.write(buffer, array)
        return buffer

    def write(self, to: Buffer, array: np.ndarray) -> None:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        for start in range(0, len(data), len(self._staging)):
            piece = data[start : start + len(self._staging)]
            if self._staged + len(piece) > len(self._staging):
                self.wait()
            at = self._staged
            self._staging[at : at + len(piece)] = piece
            self._staged += _aligned(len(piece))
            self._in_use.append(to)
            source = self._pinned.part(at, len(piece))
            self.gpu.copy(self._handle, to.part(start, len(piece)), source)

    def write_rows(self, to: Buffer, row_bytes: int, read: Read) -> Buffer:
        """Fills `to` with `read(start, stop)` a little at a time, padding rows to `row_bytes`."""
        count, step = to.nbytes // row_bytes, max(1, len(self._staging) // row_bytes)
        for start in range(0, count, step):
            heartbeat()
            rows = read(start, min(start + step, count))
            wide = padded(rows, row_bytes // rows.itemsize)
            self.write(to.part(start * row_bytes, wide.nbytes), wide)
        return to

    def download(self, source: Buffer, dtype: Any, count: int, first: int = 0) -> np.ndarray:
        """Waits for the queued work, and returns `count` values as an array of the caller's."""
        array = np.empty(count, dtype)
        data = array.view(np.uint8)
        for start in range(0, len(data), len(self._staging)):
            nbytes = min(len(self._staging), len(data) - start)
            piece = source.part(first * array.itemsize + start, nbytes)
            self._in_use.append(piece)
            self.gpu.copy(self._handle, self._pinned.part(0, nbytes), piece)
            self.wait()
            data[start : start + nbytes] = self._staging[:nbytes]
        return array

    def counters(self, count: int) -> Buffer:
        """Room for `count` int32 values and their total."""
        return self.scratch(4 * (count + 1))

    def scan(self, counters: Buffer, count: int) -> None:
        """Replaces the counters with their exclusive prefix sum, followed by the total."""
        whole = (count - 1) // SPAN
        with self.scope():
            sums = self.scratch(4 * whole)
            if whole:
                self.launch("sum_spans", WARP * whole, counters, whole, sums)
            self.launch("scan_spans", WARP * (whole + 1), counters, count, sums)

    def total(self, counters: Buffer, count: int) -> int:
        """Scans the counters and waits for their total."""
        self.scan(counters, count)
        return int(self.download(counters, np.int32, 1, count)[0])


def reader(table: Table, first: int) -> Read:
    """Of the table's rows from `first` on."""
    return lambda start, stop: table.read(first + start, first + stop)


def padded(rows: np.ndarray, width: int) -> np.ndarray:
    if rows.shape[1] == width:
        return rows
    wide = np.zeros((len(rows), width), rows.dtype)
    wide[:, : rows.shape[1]] = rows
    return wide


def _aligned(nbytes: int) -> int:
    return -(-nbytes // _ALIGN) * _ALIGN
