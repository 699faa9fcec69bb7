"""The one memory budget, which builds and exports share out among their stages and threads."""

import ctypes
import math
import sys
from contextlib import suppress
from dataclasses import dataclass, replace

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.execute.limits import default_threads, machine_memory
from graphbuild.units import human_bytes

PROCESS_BYTES = 130_000_000  # Python, NumPy and Arrow, with what their allocators hold back.
THREAD_BYTES = 80_000_000  # A thread of a build: a block of rows, a tile, two batches, an encoder.
SMALLEST_DEFAULT = 480_000_000  # Twice what the smallest build needs.


@dataclass(frozen=True)
class Budget:
    """The memory and threads of one process. A stage that takes memory gets a smaller copy."""

    memory: int
    threads: int
    used: int = PROCESS_BYTES
    expected: int = 0  # What later stages will need, so that a refusal advises enough for them too.

    @classmethod
    def of(cls, settings: Settings, processes: int = 1) -> "Budget":
        """What the settings give, or else this process's share of the machine."""
        threads = settings.threads or max(1, default_threads() // processes)
        return cls(settings.memory or default_memory() // processes, threads)

    @property
    def spare(self) -> int:
        return self.memory - self.used

    def take(self, held: int, working: int = 0, needs: str = "this needs") -> "Budget":
        """Returns the budget less `held` bytes. Raises if fewer than `working` bytes remain."""
        if (least := self.used + held + working) > self.memory:
            advised = math.ceil(max(least, self.expected) / 1e8) * 100
            raise InputError(
                f"A memory budget of {human_bytes(self.memory)} is too small: {needs} at least "
                f"{human_bytes(least)}. Try --memory {advised}MB."
            )
        return replace(self, used=self.used + held)

    def expecting(self, more: int) -> "Budget":
        """Makes a refusal advise a budget that also has room for `more` bytes from here on."""
        return replace(self, expected=max(self.expected, self.used + more))

    def threads_for(self, each: int) -> int:
        """How many of the threads fit if each takes this many bytes; at least one."""
        return max(1, min(self.threads, self.spare // max(1, each)))


def default_memory() -> int:
    """Half of the machine, so that the page cache and the caller keep the rest."""
    machine = machine_memory()
    return max(machine // 2, min(machine, SMALLEST_DEFAULT))


def release_memory() -> None:
    """Hands back what the allocators have kept of freed memory, which would stay resident."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    with suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)
