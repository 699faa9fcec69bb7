"""The memory and threads that an export may use."""

from dataclasses import dataclass, replace

from graphbuild import budget
from graphbuild.errors import InputError
from graphbuild.units import human_bytes

BASE_BYTES = 130_000_000  # Python, NumPy and Arrow, with what their allocators hold back.


@dataclass(frozen=True)
class Allowance:
    memory: int
    room: int  # What is left of `memory`.
    threads: int

    @classmethod
    def of(cls, memory: int | None, threads: int | None) -> "Allowance":
        memory = budget.default_memory() if memory is None else memory
        return cls(memory, memory - BASE_BYTES, threads or budget.default_threads())

    def less(self, held: int, working: int = 0) -> "Allowance":
        """What is left beside `held` bytes. Refuses if that is under `working` bytes."""
        if self.room < held + working:
            least = -(-(self.memory - self.room + held + working) // 10**7) * 10
            raise InputError(
                f"This needs at least {least:,} MB of memory, and the budget is "
                f"{human_bytes(self.memory)}. Try --memory {least}MB or more."
            )
        return replace(self, room=self.room - held)

    def threads_for(self, each: int) -> int:
        """How many threads fit if each takes this many bytes."""
        return max(1, min(self.threads, self.room // max(1, each)))
