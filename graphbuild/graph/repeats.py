"""Looks for a pair that is stored twice, in fixed memory.

Each pair becomes a 64-bit key by a mixing that can be undone, so equal keys are equal pairs and
ranges of keys fill evenly. Sorted runs of keys go to a temporary file, and each range is then
gathered from all the runs. Where the file has no room for every key, the ranges take turns.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np

from graphbuild.errors import GraphBuildError
from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.protocol import Executor
from graphbuild.graph.reader import StoredGraph, part_names, read_part
from graphbuild.progress import Progress

MAX_PASSES = 16
_MAX_RANGES = 4096  # In one pass: each run keeps an offset for each.
_MIX = 0x9E3779B97F4A7C15


def find_repeat(graph: StoredGraph, executor: Executor, memory: int) -> tuple[int, int] | None:
    run = max(1, min(memory // (8 * executor.slots), 1 << 22, graph.num_edges))
    ranges = -(-graph.num_edges // run)
    room = shutil.disk_usage(tempfile.gettempdir()).free // 2
    at_once = min(_MAX_RANGES, max(1, room // (8 * run)))
    passes = -(-ranges // at_once)
    if graph.num_nodes > 2**32:
        raise GraphBuildError(f"{graph.path}: repeated pairs are found only among 2^32 nodes.")
    if passes > MAX_PASSES:
        raise GraphBuildError(
            f"{graph.path}: its files are whole, but {tempfile.gettempdir()} is too small to look "
            "for repeated pairs. Set TMPDIR to a disk with a byte free for each edge."
        )
    lows = np.array([(number << 64) // ranges for number in range(ranges)], np.uint64)
    with Progress("Comparing pairs", (passes + 1) * graph.num_edges) as progress:
        for first in range(0, ranges, at_once):
            with tempfile.TemporaryFile() as file:
                runs = _Runs(graph, file, run, lows[first : first + at_once + 1], at_once)
                names = part_names(graph)
                executor.map(runs.spill, names, progress, [graph._parts[n].edges for n in names])
                numbers = range(min(at_once, ranges - first))
                costs = [graph.num_edges / ranges] * len(numbers)
                for keys in executor.map(runs.repeated, numbers, progress, costs):
                    for key in keys:
                        return divmod(key * pow(_MIX, -1, 2**64) % 2**64, graph.num_nodes)
    return None


class _Runs:
    """The keys of one pass. `lows` starts each of its ranges, and the next pass's first."""

    def __init__(
        self, graph: StoredGraph, file: IO[bytes], size: int, lows: np.ndarray, ranges: int
    ) -> None:
        self._graph, self._file, self._size, self._lows = graph, file, size, lows
        self._high = lows[ranges] if len(lows) > ranges else None
        self._starts: list[np.ndarray] = []  # Of each range in each run, in keys, with the end.
        self._lock = threading.Lock()

    def spill(self, name: str) -> None:
        run, count = np.empty(self._size, np.uint64), 0
        for keys in self._keys(name):
            while len(keys):
                taken, keys = keys[: self._size - count], keys[self._size - count :]
                run[count : count + len(taken)] = taken
                count += len(taken)
                if count == self._size:
                    self._store(run)
                    count = 0
        self._store(run[:count])

    def repeated(self, number: int) -> list[int]:
        """Sorts one range of keys, and returns a list of one that it holds twice, if any."""
        spans = [(starts[number], starts[number + 1]) for starts in self._starts]
        keys, count = np.empty(sum(stop - start for start, stop in spans), np.uint64), 0
        for start, stop in spans:
            piece = keys[count : count + stop - start]
            if len(piece):
                os.preadv(self._file.fileno(), [piece.data], 8 * start)
            count += len(piece)
        keys.sort()
        return keys[1:][keys[1:] == keys[:-1]][:1].tolist()

    def _keys(self, name: str) -> Iterator[np.ndarray]:
        done = 0
        for src, dst, _ in read_part(self._graph, name, weights=False):
            keys = src.astype(np.uint64)
            keys *= np.uint64(self._graph.num_nodes)
            keys += dst.astype(np.uint64)
            keys *= np.uint64(_MIX)
            if self._lows[0]:
                keys = keys[keys >= self._lows[0]]
            yield keys if self._high is None else keys[keys < self._high]
            done += len(src)
            heartbeat(done / self._graph._parts[name].edges)

    def _store(self, run: np.ndarray) -> None:
        run.sort()
        starts = np.append(np.searchsorted(run, self._lows), len(run))
        with self._lock:
            self._starts.append(starts + self._file.tell() // 8)
            try:
                self._file.write(run.data)
                self._file.flush()
            except OSError as error:
                raise GraphBuildError(
                    f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a larger disk."
                ) from error
