"""`protocol.Backend` on one GPU, within a budget of its memory."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from graphbuild.backends.cuda import hashing, sorting
from graphbuild.backends.cuda.device import Gpu
from graphbuild.backends.cuda.joining import Join
from graphbuild.backends.cuda.lane import Lane
from graphbuild.backends.cuda.shelf import Shelf
from graphbuild.backends.protocol import Planes, Space, Tiles
from graphbuild.edges import Edges

FREE_SHARE = 0.8
_MOST_LANE_BYTES = 512 << 20


class CudaBackend:
    """The lanes of `threads` threads share up to a quarter of `memory`; the shelf has the rest."""

    kind = "cuda"

    def __init__(self, gpu: Gpu, memory: int | None = None, threads: int | None = None) -> None:
        self.gpu, self.name = gpu, gpu.name
        memory = int(FREE_SHARE * gpu.free_bytes) if memory is None else memory
        threads = threads or max(16, os.cpu_count() or 1)
        self._lane_bytes = min(memory // 4 // threads, _MOST_LANE_BYTES)
        self._shelf = Shelf(gpu, memory - threads * self._lane_bytes)
        self._local = threading.local()  # A thread's lanes are freed when it ends.

    def hash_rows(self, rows: np.ndarray, planes: Planes) -> np.ndarray:
        with self._lane() as lane:
            return hashing.hash_rows(lane, self._shelf, rows, planes)

    def bucket(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(keys):
            return np.zeros(0, np.int64), np.zeros(1, np.int64)
        nbytes = sorting.sort_bytes(keys)
        with self._shelf.lend(nbytes if nbytes > self._lane_bytes else 0) as fits:
            if fits and len(keys) < 2**30:
                with self._lane() as lane:
                    return sorting.bucket(lane, keys)

        from graphbuild.backends.cpu import CpuBackend

        return CpuBackend().bucket(keys)

    def join(self, space: Space, tiles: Tiles, seconds: dict[str, float]) -> Iterator[Edges]:
        if np.any(tiles.first < tiles.last):
            with self._lane() as lane:
                yield from Join(lane, self._shelf, space, tiles, seconds).batches()

    @contextmanager
    def _lane(self) -> Iterator[Lane]:
        idle: list[Lane] = vars(self._local).setdefault("idle", [])
        lane = idle.pop() if idle else Lane(self.gpu, self._lane_bytes)
        try:
            with lane.scope():
                yield lane
        finally:
            lane.wait()
        idle.append(lane)  # Not after an error, which may have left its scopes open.
