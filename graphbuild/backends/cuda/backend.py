"""`protocol.Backend` on one GPU, within a budget of its memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from graphbuild.backends import GPU_HOST_BYTES
from graphbuild.backends.codes import Encoded, Projection
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.cuda import encoding, filtering, folding, hashing, offers, sorting
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Gpu, GpuError, GpuFullError
from graphbuild.backends.cuda.joining import Join
from graphbuild.backends.cuda.kmeans import MANY_CELLS, faiss_means, has_faiss_gpu
from graphbuild.backends.cuda.ranking import best_edges
from graphbuild.backends.cuda.shortlists import DeviceLists
from graphbuild.backends.cuda.stream import Stream
from graphbuild.backends.gpu_costs import (
    FREE_SHARE,
    MOST_STREAM_BYTES,
    STREAM_SHARE,
    USUAL_STREAMS,
    GpuCosts,
)
from graphbuild.backends.kmeans import chained
from graphbuild.backends.meetings import KeptLists, Members
from graphbuild.backends.protocol import Groups, Planes, Polytopes, Space, Tiles
from graphbuild.execute.cancel import RedoTask
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges
from graphbuild.progress import log
from graphbuild.vectors.table import Table

_LEAST_STREAM_BYTES = 1 << 20

Step = TypeVar("Step", bound=Callable[..., Any])


def _or_on_cpu(step: Step) -> Step:
    """Runs the CPU's version of a method once the build has given its GPU up."""

    @wraps(step)
    def either(self: "CudaBackend", *args: Any, **named: Any) -> Any:
        if not self._given_up:
            try:
                return step(self, *args, **named)
            except GpuError as error:
                self._give_up(error)
        return getattr(CpuBackend, step.__name__)(self, *args, **named)

    return cast(Step, either)


class CudaBackend(CpuBackend):
    """The threads' streams share up to a quarter of `memory`, and the cache has the rest.

    With `falls_back`, the CPU takes over if the GPU fails or fills up, and keeps the GPU's plan.
    """

    kind, host_bytes, refines = "cuda", GPU_HOST_BYTES, False

    def __init__(
        self,
        gpu: Gpu,
        memory: int | None = None,
        threads: int | None = None,
        falls_back: bool = False,
    ) -> None:
        super().__init__(device="auto" if falls_back else f"cuda:{gpu.index}")
        self.gpu, self.name, self.costs = gpu, gpu.name, GpuCosts(gpu.card)
        memory = int(FREE_SHARE * gpu.free_now()) if memory is None else memory
        threads = threads or max(USUAL_STREAMS, default_threads())
        self._stream_bytes = max(
            1024, min(int(STREAM_SHARE * memory) // threads, MOST_STREAM_BYTES)
        )
        self._cache = DeviceCache(gpu, memory - threads * self._stream_bytes)
        self._folds = folding.Folds(self.costs)
        self._idle_streams: list[Stream] = []
        self._falls_back, self._given_up, self._shrunk = falls_back, False, False
        self._lock = threading.Lock()

    @_or_on_cpu
    def encode(self, rows: Table, span: tuple[int, int], projection: Projection) -> list[Encoded]:
        if projection.fine_scale or not projection.metric.has_kernel:
            return super().encode(rows, span, projection)
        with self._stream() as stream:
            return [encoding.encode(stream, self._cache, rows, span, projection)]

    @_or_on_cpu
    def find_centroids(self, sample: np.ndarray, count: int, threads: Threads) -> np.ndarray:
        if count >= MANY_CELLS and has_faiss_gpu():
            try:
                return chained(faiss_means(sample, count, self.gpu))
            except RuntimeError as error:
                log.warning("faiss cannot use the GPU (%s), so k-means runs without it.", error)
        return super().find_centroids(sample, count, threads)

    @_or_on_cpu
    def assign_cells(self, codes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        with self._stream() as stream:
            return encoding.assign_cells(stream, codes, centroids)

    @_or_on_cpu
    def count_candidates(self, space: Space, tiles: Tiles, counts: np.ndarray) -> None:
        left, right, busy = tiles.left, tiles.right, np.flatnonzero(tiles.first < tiles.last)
        with self._stream() as stream:
            both_ways = replace(tiles, directed=True)
            search = filtering.Filter(stream, self._cache, space, both_ways, {})
            found = list(filtering.count_candidates(search))
        for begin, some in found:  # Only now, as the CPU would start again from zero.
            counts[begin : begin + len(some)] += some
        partners = tiles.first[busy]
        own, other = left.starts[busy], right.starts[partners]
        alone = left.nodes[own] == right.nodes[other]
        for group in busy[alone]:  # Each of its rows has passed with itself.
            counts[left.starts[group] : left.starts[group + 1]] -= 1

    @_or_on_cpu
    def hash_rows(self, rows: np.ndarray, planes: Planes) -> np.ndarray:
        with self._stream() as stream:
            return hashing.hash_rows(stream, self._cache, rows, planes)

    @_or_on_cpu
    def hash_codes(self, codes: np.ndarray, polytopes: Polytopes) -> np.ndarray:
        with self._stream() as stream:
            return hashing.hash_codes(stream, codes, polytopes)

    @_or_on_cpu
    def bucket(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(keys):
            return np.zeros(0, np.int64), np.zeros(1, np.int64)
        nbytes = sorting.sort_bytes(keys)
        with self._cache.lend(nbytes if nbytes > self._stream_bytes else 0) as fits:
            if fits and len(keys) < 2**30:
                with self._stream() as stream:
                    return sorting.bucket(stream, keys)
        return super().bucket(keys)

    @_or_on_cpu
    def nearest_leaders(self, codes: np.ndarray, leaders: np.ndarray, fan: int) -> np.ndarray:
        if fan > offers.MOST_LEADERS_FAN:
            return super().nearest_leaders(codes, leaders, fan)
        with self._stream() as stream:
            return offers.nearest_leaders(stream, codes, leaders, fan)

    def keep_lists(
        self, space: Space, groups: Groups, ranking: Members, size: int
    ) -> KeptLists | None:
        if self._given_up:
            return None
        lists = DeviceLists.of(self._attempt, self._cache, space, groups, ranking, size)
        if not lists:
            log.warning("The GPU is short of memory, so the CPU finds these lists.")
        return lists

    def _join(self, space: Space, tiles: Tiles, tally: dict[str, float]) -> Iterator[Edges]:
        if not np.any(tiles.first < tiles.last):
            return
        folded = space.rows.sparse and self._folds.search(space, tiles)
        # Where labels allow so few pairs that there are no codes, a filter has nothing to do.
        is_plain = space.rows.sparse or (space.labels and not space.scale)
        if self._given_up or (is_plain and not folded):
            yield from super()._join(space, tiles, tally)
            return
        with self._attempt() as stream:
            if folded:
                yield from folding.join(stream, self._cache, *folded, tally)
            else:
                join = Join(stream, self._cache, space, tiles, tally)
                yield from best_edges(join) if tiles.best else join.batches()

    @contextmanager
    def _attempt(self) -> Iterator[Stream]:
        """For work that the CPU cannot take over halfway, as the caller has a part of it."""
        try:
            with self._stream() as stream:
                yield stream
        except GpuError as error:
            self._give_up(error)
            raise RedoTask(str(error)) from None

    def _give_up(self, error: GpuError) -> None:
        if not self._falls_back:
            raise error
        with self._lock:
            if not self._given_up:
                log.warning("THE CPU TAKES OVER this build, and loses no edge, as %s", error)
                self._given_up, self.name = True, f"{self.name}, then the CPU"

    @contextmanager
    def _stream(self) -> Iterator[Stream]:
        with self._lock:
            stream = self._idle_streams.pop() if self._idle_streams else None
        stream = stream or self._new_stream()
        try:
            with stream.scope():
                yield stream
        finally:
            stream.wait()
        self._idle_streams.append(stream)  # Not after an error, which may leave its scopes open.

    def _new_stream(self) -> Stream:
        """A smaller one if another process has taken the memory since this build began."""
        nbytes = self._stream_bytes
        while True:
            try:
                return Stream(self.gpu, nbytes)
            except GpuFullError:
                if (nbytes := nbytes // 4) < _LEAST_STREAM_BYTES:
                    raise
            with self._lock:
                if not self._shrunk:
                    log.warning("The GPU is short of memory, so it works in smaller passes.")
                self._shrunk = True
