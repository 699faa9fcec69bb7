"""How many threads and how much memory a build may use, and what it spends them on."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from graphbuild.errors import InputError
from graphbuild.units import human_bytes

if TYPE_CHECKING:
    from graphbuild.vectors.table import Table

BASE = 160_000_000  # Python, NumPy, Arrow, faiss and the planner's samples.
GPU_BASE = 1_000_000_000  # The CUDA context, CuPy, NVRTC and faiss-gpu, on the host; a guess.
PER_THREAD = 80_000_000  # A block of unit rows, one tile, two batches and the encoder.
PER_NODE = 24  # The order of the nodes, its inverse, their cells and their crowding.
PER_SORTED_NODE = 40  # Held only while the nodes are sorted or sampled.
PER_THREAD_NODE = 8  # Under LSH a thread may hold the members of a bucket with every node in it.
CGROUPS = Path("/sys/fs/cgroup")


def _cgroup_values(controller: str, name: str) -> Iterator[list[str]]:
    """The words of a control file in this process's cgroup and in each one above it."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controller not in controllers.split(","):
            continue
        inside = Path(group.lstrip("/"))
        for folder in (inside, *inside.parents):
            try:
                yield (CGROUPS / controller / folder / name).read_text().split()
            except OSError:
                continue


def default_threads() -> int:
    """The cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    old = zip(
        *(_cgroup_values("cpu", f"cpu.cfs_{x}_us") for x in ("quota", "period")), strict=False
    )
    quotas = [*_cgroup_values("", "cpu.max"), *(quota + period for quota, period in old)]
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return max(1, min([cores or 1, *shares]))


def machine_memory() -> int:
    """The machine's memory, or the container's limit if that is less."""
    limits = [*_cgroup_values("", "memory.max"), *_cgroup_values("memory", "memory.limit_in_bytes")]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(words[0]) for words in limits if words[0].isdigit())])


def available_memory() -> int:
    """What this process could still take, counting cache that the system would give up."""
    free = [machine_memory()]
    with suppress(OSError, KeyError):
        words = Path("/proc/meminfo").read_text().split()
        free.append(1024 * int(dict(pairwise(words))["MemAvailable:"]))
    for controller, limit, used in (("", "max", "anon"), ("memory", "limit_in_bytes", "total_rss")):
        limits = _cgroup_values(controller, f"memory.{limit}")
        for (most,), words in zip(limits, _cgroup_values(controller, "memory.stat"), strict=False):
            if most.isdigit():
                free.append(int(most) - int(dict(pairwise(words)).get(used, 0)))
    return max(0, min(free))


def default_memory() -> int:
    """Half of the machine, so that the page cache and the caller keep the rest."""
    machine = machine_memory()
    return max(machine // 2, min(machine, 2 * (BASE + PER_THREAD)))


@dataclass
class Budget:
    """One process's memory: a part that the build must have, and the rest for mapping tables."""

    memory: int
    threads: int
    fixed: int
    sorting: int = 0  # The part of `fixed` that one sort of all nodes takes.
    mapped: int = 0

    @classmethod
    def plan(
        cls, memory: int, threads: int, gpu: bool, nodes: int = 0, dim: int = 0, planes: int = 0
    ) -> "Budget":
        """With as many of `threads` as fit. `planes` is LSH's splits times rounds."""
        sorting = nodes * PER_SORTED_NODE
        base = BASE + gpu * GPU_BASE + nodes * PER_NODE + sorting
        base += 32 * dim * min(dim, 2048 if dim <= 2048 else 640) + 12 * dim * planes
        each = PER_THREAD + nodes * PER_THREAD_NODE * bool(planes)
        if memory < base + each:
            needs = f"{nodes:,} nodes of dimension {dim:,} need" if nodes else "a build needs"
            enough = math.ceil((base + each) / 1e8) * 100
            raise InputError(
                f"A memory budget of {human_bytes(memory)} is too small: {needs} at least "
                f"{human_bytes(base + each)}. Try --memory {enough}MB."
            )
        threads = min(threads, (memory - base) // each)
        return cls(memory, threads, base + threads * each, sorting)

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
