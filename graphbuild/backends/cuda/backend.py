"""`protocol.Backend` on one GPU, within a budget of its memory."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from graphbuild.backends import GPU_HOST_BYTES
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.cuda import hashing, sorting
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Gpu
from graphbuild.backends.cuda.joining import Join
from graphbuild.backends.cuda.kmeans import faiss_means, has_faiss_gpu
from graphbuild.backends.cuda.stream import Stream
from graphbuild.backends.kmeans import chained
from graphbuild.backends.protocol import Planes, Polytopes, Space, Tiles
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges
from graphbuild.progress import log

FREE_SHARE = 0.8
_MOST_STREAM_BYTES = 512 << 20


class CudaBackend(CpuBackend):
    """The threads' streams share up to a quarter of `memory`, and the cache has the rest."""

    kind, host_bytes, prunes_top_k, refines = "cuda", GPU_HOST_BYTES, False, False

    def __init__(self, gpu: Gpu, memory: int | None = None, threads: int | None = None) -> None:
        super().__init__(device=f"cuda:{gpu.index}")
        self.gpu, self.name = gpu, gpu.name
        memory = int(FREE_SHARE * gpu.free_bytes) if memory is None else memory
        threads = threads or max(16, os.cpu_count() or 1)
        self._stream_bytes = min(memory // 4 // threads, _MOST_STREAM_BYTES)
        self._cache = DeviceCache(gpu, memory - threads * self._stream_bytes)
        self._local = threading.local()  # A thread's streams are freed when it ends.

    def find_centroids(self, sample: np.ndarray, count: int, threads: Threads) -> np.ndarray:
        if has_faiss_gpu():
            try:
                return chained(faiss_means(sample, count, self.gpu))
            except RuntimeError as error:
                log.warning("faiss cannot use the GPU (%s), so k-means runs on the CPU.", error)
        return super().find_centroids(sample, count, threads)

    def hash_rows(self, rows: np.ndarray, planes: Planes) -> np.ndarray:
        with self._stream() as stream:
            return hashing.hash_rows(stream, self._cache, rows, planes)

    def hash_codes(self, codes: np.ndarray, polytopes: Polytopes) -> np.ndarray:
        with self._stream() as stream:
            return hashing.hash_codes(stream, codes, polytopes)

    def bucket(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(keys):
            return np.zeros(0, np.int64), np.zeros(1, np.int64)
        nbytes = sorting.sort_bytes(keys)
        with self._cache.lend(nbytes if nbytes > self._stream_bytes else 0) as fits:
            if fits and len(keys) < 2**30:
                with self._stream() as stream:
                    return sorting.bucket(stream, keys)
        return super().bucket(keys)

    def _join(self, space: Space, tiles: Tiles, tally: dict[str, float]) -> Iterator[Edges]:
        if np.any(tiles.first < tiles.last):
            with self._stream() as stream:
                yield from Join(stream, self._cache, space, tiles, tally).batches()

    @contextmanager
    def _stream(self) -> Iterator[Stream]:
        idle: list[Stream] = vars(self._local).setdefault("idle", [])
        stream = idle.pop() if idle else Stream(self.gpu, self._stream_bytes)
        try:
            with stream.scope():
                yield stream
        finally:
            stream.wait()
        idle.append(stream)  # Not after an error, which may have left its scopes open.
