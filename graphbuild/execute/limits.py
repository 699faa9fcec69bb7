"""The cores and the memory that the machine, a container or a Slurm job allows this process."""

import math
import os
import time
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
# By controller: the file with a limit, and the line of memory.stat that counts against it.
# Above memory.high a process is not killed, but it is slowed to a crawl.
_MEMORY_LIMITS = (
    ("", "memory.max", "anon"),
    ("", "memory.high", "anon"),
    ("memory", "memory.limit_in_bytes", "total_rss"),
)


def _cgroup_values(controller: str, name: str) -> list[list[str]]:
    """The words of a control file in this process's cgroup and in each one above it.

    A limit is read once a second at most: that takes a tenth of a small call's time.
    """
    read = _read_values.__wrapped__ if name == "memory.stat" else _read_values
    return read(controller, name, int(time.monotonic()))


@lru_cache(maxsize=8)
def _read_values(controller: str, name: str, second: int) -> list[list[str]]:
    found = []
    for _, controllers, group in (line.split(":", 2) for line in _lines("/proc/self/cgroup")):
        steps = group.rstrip("/").split("/") if controller in controllers.split(",") else []
        for depth in range(len(steps), 0, -1):
            if lines := _lines(f"{CGROUPS}/{controller}{'/'.join(steps[:depth])}/{name}"):
                found.append(" ".join(lines).split())
    return found


def _lines(path: str) -> list[str]:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read()).splitlines()
    except OSError:
        return []


def default_threads() -> int:
    """The cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    old = zip(
        *(_cgroup_values("cpu", f"cpu.cfs_{x}_us") for x in ("quota", "period")), strict=False
    )
    quotas = [*_cgroup_values("", "cpu.max"), *(quota + period for quota, period in old)]
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return max(1, min(filter(None, [cores or 1, _slurm_cores(), *shares])))


def machine_memory() -> int:
    """The machine's memory, or a container's or a job's limit if that is less."""
    limits = [words for *name, _ in _MEMORY_LIMITS for words in _cgroup_values(*name)]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(
        physical, _slurm_memory() or physical, *(int(w[0]) for w in limits if w[0].isdigit())
    )


def available_memory() -> int:
    """What this process could still take, counting cache that the system would give up."""
    free = [machine_memory()]
    with suppress(OSError, KeyError):
        words = Path("/proc/meminfo").read_text().split()
        free.append(1024 * int(dict(pairwise(words))["MemAvailable:"]))
    for controller, limit, used in _MEMORY_LIMITS:
        limits = _cgroup_values(controller, limit)
        for (most,), words in zip(limits, _cgroup_values(controller, "memory.stat"), strict=False):
            if most.isdigit():
                free.append(int(most) - int(dict(pairwise(words)).get(used, 0)))
    return max(0, min(free))


def _slurm(name: str) -> int:
    """The value of SLURM_<name>. 0 means that it is not set, or that there is no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def _slurm_memory() -> int:
    """Many clusters kill a job that passes its share, and set no cgroup that would show it."""
    per_cpu = _slurm("MEM_PER_CPU") * max(1, _slurm_cores())
    per_gpu = _slurm("MEM_PER_GPU") * max(1, _slurm("GPUS_ON_NODE"))
    return min(filter(None, (_slurm("MEM_PER_NODE"), per_cpu, per_gpu)), default=0) << 20
