"""How many threads and how much memory a build may use, and what it spends them on."""

import ctypes
import math
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from graphbuild.errors import InputError
from graphbuild.limits import machine_memory
from graphbuild.units import human_bytes

if TYPE_CHECKING:
    from graphbuild.vectors.table import Table

BASE = 160_000_000  # Python, NumPy, Arrow, faiss and the planner's samples.
GPU_BASE = 1_000_000_000  # The CUDA context, CuPy, NVRTC and faiss-gpu, on the host; a guess.
PER_THREAD = 80_000_000  # A block of unit rows, one tile, two batches and the encoder.
PER_NODE = 24  # The order of the nodes, its inverse, their cells and their crowding.
PER_SORTED_NODE = 40  # Held only while the nodes are sorted or sampled.
PER_THREAD_NODE = 8  # Under LSH a thread may hold the members of a bucket with every node in it.


def default_memory() -> int:
    """Half of the machine, so that the page cache and the caller keep the rest."""
    machine = machine_memory()
    return max(machine // 2, min(machine, 2 * (BASE + PER_THREAD)))


def release_memory() -> None:
    """Hands back what the allocators have kept of freed memory, which would stay resident."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    with suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def advice(memory: int) -> str:
    return f"Try --memory {math.ceil(memory / 1e8) * 100}MB."


@dataclass
class Budget:
    """One process's memory: a part that the build must have, and the rest for mapping tables."""

    memory: int
    threads: int
    fixed: int
    sorting: int = 0  # The part of `fixed` that one sort of all nodes takes.
    mapped: int = 0
    reached: int = 0  # The peak of a stage that is over.

    @classmethod
    def plan(
        cls, memory: int, threads: int, gpu: bool, nodes: int = 0, dim: int = 0, planes: int = 0
    ) -> "Budget":
        """With as many of `threads` as fit. `planes` is LSH's splits times rounds."""
        base, each = cls.needs(gpu, nodes, dim, planes)
        if memory < base + each:
            needs = f"{nodes:,} nodes of dimension {dim:,} need" if nodes else "a build needs"
            raise InputError(
                f"A memory budget of {human_bytes(memory)} is too small: {needs} at least "
                f"{human_bytes(base + each)}. {advice(base + each)}"
            )
        threads = min(threads, (memory - base) // each)
        return cls(memory, threads, base + threads * each, nodes * PER_SORTED_NODE)

    @staticmethod
    def needs(gpu: bool, nodes: int = 0, dim: int = 0, planes: int = 0) -> tuple[int, int]:
        """The memory for the process, and for each of its threads."""
        base = BASE + gpu * GPU_BASE + nodes * (PER_NODE + PER_SORTED_NODE)
        base += 32 * dim * min(dim, 2048 if dim <= 2048 else 640) + 12 * dim * planes
        return base, PER_THREAD + nodes * PER_THREAD_NODE * bool(planes)

    @property
    def working(self) -> int:
        """What the threads have between them, which is also all that staging may use."""
        return self.threads * PER_THREAD

    @property
    def spare(self) -> int:
        return self.memory - self.fixed - self.mapped

    def hold(self, table: "Table", leaving: int = 0) -> "Table":
        """The table, mapped into memory if that leaves enough of the budget."""
        if table.nbytes + leaving > self.spare:
            return table
        self.mapped += table.nbytes
        return table.held()

    def reserve(self, each: int, most: int, included: int = 0) -> int:
        """Sets memory aside for up to `most` jobs at once, and says for how many; at least one."""
        count = max(1, min(most, (self.spare + included) // max(1, each)))
        self.fixed += max(0, count * each - included)
        return count
