"""The memory and threads that an export may use."""

from dataclasses import dataclass, replace

from graphbuild import budget, limits
from graphbuild.errors import InputError
from graphbuild.units import human_bytes

BASE_BYTES = 130_000_000  # Python, NumPy and Arrow, with what their allocators hold back.


@dataclass(frozen=True)
class Allowance:
    memory: int
    room: int  # What is left of `memory`.
    threads: int
    later: int = 0  # The least that advice allows for, as steps to come may need this much.

    @classmethod
    def of(cls, memory: int | None, threads: int | None) -> "Allowance":
        memory = budget.default_memory() if memory is None else memory
        return cls(memory, memory - BASE_BYTES, threads or limits.default_threads())

    def less(self, held: int, working: int = 0) -> "Allowance":
        """What is left beside `held` bytes. Refuses if that is under `working` bytes."""
        if self.room < held + working:
            raise self.refusal(held + working)
        return replace(self, room=self.room - held)

    def expecting(self, more: int) -> "Allowance":
        """Makes a refusal advise a budget that also has room for `more` bytes from here on."""
        return replace(self, later=max(self.later, self.memory - self.room + more))

    def refusal(self, need: int, cause: str = "") -> InputError:
        least = self.memory - self.room + need
        return InputError(
            f"This needs at least {human_bytes(least)} of memory{cause}, and the budget is "
            f"{human_bytes(self.memory)}. {budget.advice(max(least, self.later))}"
        )

    def threads_for(self, each: int) -> int:
        """How many threads fit if each takes this many bytes."""
        return max(1, min(self.threads, self.room // max(1, each)))
