"""`protocol.Backend` on one GPU, within a budget of its memory."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from graphbuild.backends import GPU_HOST_BYTES
from graphbuild.backends.codes import Encoded, Projection
from graphbuild.backends.costs import Costs, GpuCosts
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.cuda import encoding, filtering, hashing, sorting
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Gpu
from graphbuild.backends.cuda.joining import Join
from graphbuild.backends.cuda.kmeans import MANY_CELLS, faiss_means, has_faiss_gpu
from graphbuild.backends.cuda.ranking import best_edges
from graphbuild.backends.cuda.stream import Stream
from graphbuild.backends.kmeans import chained
from graphbuild.backends.protocol import Planes, Polytopes, Space, Tiles
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges
from graphbuild.progress import log
from graphbuild.vectors.table import Table

FREE_SHARE = 0.8
_MOST_STREAM_BYTES = 1 << 30


class CudaBackend(CpuBackend):
    """The threads' streams share up to a quarter of `memory`, and the cache has the rest."""

    kind, host_bytes, refines = "cuda", GPU_HOST_BYTES, False
    costs: Costs = GpuCosts()

    def __init__(self, gpu: Gpu, memory: int | None = None, threads: int | None = None) -> None:
        super().__init__(device=f"cuda:{gpu.index}")
        self.gpu, self.name = gpu, gpu.name
        memory = int(FREE_SHARE * gpu.free_bytes) if memory is None else memory
        threads = threads or max(16, default_threads())
        self._stream_bytes = min(memory // 4 // threads, _MOST_STREAM_BYTES)
        self._cache = DeviceCache(gpu, memory - threads * self._stream_bytes)
        # Streams are dear to make, so they last from stage to stage: as long as a build's rows.
        self._streams: weakref.WeakKeyDictionary[Table, list[Stream]]
        self._streams = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def encode(self, rows: Table, span: tuple[int, int], projection: Projection) -> list[Encoded]:
        if projection.fine_scale or not projection.metric.has_kernel:
            return super().encode(rows, span, projection)
        with self._stream(rows) as stream:
            return [encoding.encode(stream, self._cache, rows, span, projection)]

    def find_centroids(self, sample: np.ndarray, count: int, threads: Threads) -> np.ndarray:
        if count >= MANY_CELLS and has_faiss_gpu():
            try:
                return chained(faiss_means(sample, count, self.gpu))
            except RuntimeError as error:
                log.warning("faiss cannot use the GPU (%s), so k-means runs without it.", error)
        return super().find_centroids(sample, count, threads)

    def assign_cells(self, codes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        with self._stream() as stream:
            return encoding.assign_cells(stream, codes, centroids)

    def count_candidates(self, space: Space, tiles: Tiles, counts: np.ndarray) -> None:
        left, right, busy = tiles.left, tiles.right, np.flatnonzero(tiles.first < tiles.last)
        with self._stream(space.rows) as stream:
            both_ways = replace(tiles, directed=True)
            filtering.count_candidates(
                filtering.Filter(stream, self._cache, space, both_ways, {}), counts
            )
        alone = left.nodes[left.starts[busy]] == right.nodes[right.starts[tiles.first[busy]]]
        for group in busy[alone]:  # Each of its rows has passed with itself.
            counts[left.starts[group] : left.starts[group + 1]] -= 1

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
            with self._stream(space.rows) as stream:
                join = Join(stream, self._cache, space, tiles, tally)
                yield from best_edges(join) if tiles.best else join.batches()

    @contextmanager
    def _stream(self, rows: Table | None = None) -> Iterator[Stream]:
        with self._lock:
            idle = next(iter(self._streams.values()), [])
            if rows is not None:
                self._streams[rows] = idle
            stream = idle.pop() if idle else None
        stream = stream or Stream(self.gpu, self._stream_bytes)
        try:
            with stream.scope():
                yield stream
        finally:
            stream.wait()
        idle.append(stream)  # Not after an error, which may have left its scopes open.
