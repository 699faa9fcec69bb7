"""A GPU that does nothing, under the back end's real Python code, to count and time that code.

Where the code waits for a number, such as the words that a pass found, it gets one from `Rates`.
"""

import ctypes
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.gpu.idle_lists import Counted, CpuLists
from graphbuild.backends.best import top_k
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.cuda import device
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.filtering import STRIP_TILES
from graphbuild.backends.cuda.meetings import count_meetings
from graphbuild.backends.cuda.stream import WARP
from graphbuild.backends.cuda.tile import TILE
from graphbuild.backends.meetings import KeptLists, Members
from graphbuild.backends.protocol import SCORED, Groups, Space, Tiles
from graphbuild.graph.edges import Edges
from tests.backends.cuda.emulator import CARDS

H100_BYTES, HOST_THREADS = 79 * 10**9, 16


@dataclass
class Rates:
    strips: float = 1.0  # For each meeting.
    candidates: float = 0.0  # For each strip. Each is taken to be a word of its own.
    edges: float = 0.0  # For each candidate. Each is taken to be a run of its own.

    @classmethod
    def of(cls, tiles: Tiles, candidates: float, edges: float) -> "Rates":
        """Those at which a join of these tiles finds so many candidates and edges."""
        turns = count_meetings(tiles)
        strips = max(1, int(turns @ -(-np.diff(tiles.left.starts) // TILE)))
        return cls(strips / max(1, turns.sum()), candidates / strips, edges / max(1, candidates))


class _IdleCuda:
    """Stands for `cupy.cuda`. Any call that is not written out here returns at once."""

    def __init__(self) -> None:
        self.runtime = self.driver = self.nvrtc = self
        self.launches = self.syncs = 0
        self.answers: dict[int, bytes] = {}  # By device address. All else reads as zeros.
        self._pinned: dict[int, np.ndarray] = {}
        self._addresses = itertools.count(1 << 56, 1 << 40)

    def __getattr__(self, name: str) -> Callable[..., int]:
        return lambda *_: 1

    eventBlockingSync = eventDisableTiming = 0

    def getVersion(self) -> tuple[int, int]:
        return 0, 0

    def getDeviceProperties(self, index: int) -> dict[str, Any]:
        return CARDS[90]

    def memGetInfo(self) -> tuple[int, int]:
        return H100_BYTES, H100_BYTES

    def malloc(self, nbytes: int) -> int:
        return next(self._addresses)

    def hostAlloc(self, nbytes: int, flags: int) -> int:
        block = np.empty(nbytes, np.uint8)
        self._pinned[block.ctypes.data] = block
        return block.ctypes.data

    def memcpyAsync(self, to: int, source: int, nbytes: int, kind: int, stream: int) -> None:
        if to in self._pinned:
            ctypes.memset(to, 0, nbytes)
            answer = self.answers.pop(source, b"")[:nbytes]
            ctypes.memmove(to, answer, len(answer))

    def launchKernel(self, *_: int) -> None:
        self.launches += 1

    def eventSynchronize(self, event: int) -> None:
        self.syncs += 1


class IdleGpu(device.Gpu):
    def __init__(self) -> None:
        self.cuda, self.rates, self._total = _IdleCuda(), Rates(), 0.0
        with mock.patch.object(device, "kernel_image"):
            super().__init__(self.cuda, 0)

    def launch(
        self, stream: device.Handle, name: str, threads: int, args: Sequence[Any], shared: int = 0
    ) -> None:
        super().launch(stream, name, threads, args, shared)
        shares = {"meet": self.rates.strips, "trim": self.rates.strips / WARP}
        shares |= {"count_kept": self.rates.edges, "count_runs": 1}
        if name in shares or name in ("mark_runs", "count_digits", "count_by_word"):
            self._total = threads * shares.get(name, 0)
        elif name == "scan_spans" and self._total:
            self.cuda.answers[args[0].address + 4 * args[1]] = np.int32(self._total).tobytes()
        elif name.startswith("filter"):
            *_, begin, end, (*_, counters, _) = args
            found = round((end - begin) / STRIP_TILES * self.rates.candidates)
            self.cuda.answers[counters.address] = np.array([found, 0, found], np.uint64).tobytes()


class IdleBackend(CudaBackend):
    gpu: IdleGpu

    def __init__(self) -> None:
        super().__init__(IdleGpu(), threads=HOST_THREADS)


class Answered(IdleBackend):
    """Drives the idle GPU for every call, and returns what the CPU answers. For one thread."""

    def __init__(self) -> None:
        super().__init__()
        self._cpu, self.answering_seconds = CpuBackend(), 0.0
        names = ("encode", "assign_cells", "count_candidates", "hash_rows", "hash_codes", "bucket")
        self.downloaded = Counter[str]()
        for name in (*names, "nearest_leaders"):
            setattr(self, name, self._answered(getattr(self, name), getattr(self._cpu, name)))

    def keep_lists(self, space: Space, groups: Groups, ranking: Members, size: int) -> KeptLists:
        idle = super().keep_lists(space, groups, ranking, size)
        cpu = self._aside(lambda: CpuLists(space, groups, ranking, size))

        def call(name: str) -> Any:
            return self._answered(getattr(idle, name), getattr(cpu, name))

        return Counted(call, self.downloaded)

    def _answered(self, drive: Callable[..., Any], answer: Callable[..., Any]) -> Any:
        def call(*args: Any, **named: Any) -> Any:
            drive(*args, **named)
            return self._aside(lambda: answer(*args, **named))

        return call

    def _aside(self, work: Callable[[], Any]) -> Any:
        start = time.process_time()
        result = work()
        self.answering_seconds += time.process_time() - start
        return result

    def _join(self, space: Space, tiles: Tiles, tally: dict[str, float]) -> Iterator[Edges]:
        own: dict[str, float] = {}
        if tiles.best:  # Only those come back.
            batches = self._aside(lambda: [top_k(self._cpu, space, tiles, own)])
        else:
            batches = self._aside(lambda: list(self._cpu.join(space, tiles, own)))
        edges = sum(len(batch.src) for batch in batches)
        self.downloaded["entries"] += edges
        self.gpu.rates = Rates.of(tiles, own[SCORED], edges)
        for _ in super()._join(space, tiles, tally):
            pass
        yield from batches
