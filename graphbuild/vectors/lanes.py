"""Runs fewer tasks at once than the executor could, when memory is short."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic

from graphbuild.errors import InputError
from graphbuild.execute.protocol import Executor, Result, Task
from graphbuild.execute.pulse import pulse
from graphbuild.execute.threads import Threads
from graphbuild.progress import Progress
from graphbuild.units import human_bytes

TASK_MEMORY = 48 << 20  # What a staging task holds, with room for Parquet's pages.


class LargeInput(InputError):
    """An input that cannot be read within the memory that staging was allowed."""

    need = 0  # The memory that would do.
    rows = 0  # In all inputs, as far as is known.

    @classmethod
    def of(cls, cause: str, need: int, rows: int) -> "LargeInput":
        error = cls(cause)
        error.need, error.rows = need, rows
        return error


class ReadingMemory:
    """Gives out threads for reading inputs, fewer for those that need much memory at once."""

    def __init__(self, executor: Executor, usual: int, most: int | None) -> None:
        """Tasks share `usual` bytes, and up to `most` if an input needs that."""
        self._executor, self._usual, self._most = executor, usual, most
        self.used = 0

    def lanes(self, extra: int = 0, name: str = "", rows: int = 0, unseen: int = 0) -> "Lanes":
        """For tasks that hold `extra` bytes of the input `name`, and later perhaps `unseen`."""
        if not extra or self._most is None:
            return Lanes(self._executor, self._usual, extra)
        if TASK_MEMORY + extra > self._most:
            cause = f"{name} has a page, footer or record that takes {human_bytes(extra)} to read"
            raise LargeInput.of(cause, TASK_MEMORY + extra + unseen, rows)
        lanes = Lanes(self._executor, self._most, extra)
        self.used = max(self.used, lanes.threads * (TASK_MEMORY + extra))
        return lanes


class Lanes:
    """An executor with as many of another's threads as `memory` allows in each process.

    Each task holds TASK_MEMORY and `extra`.
    """

    def __init__(self, executor: Executor, memory: int, extra: int = 0) -> None:
        self._executor, self.memory = executor, executor.memory
        self.threads = max(1, min(executor.threads, memory // (TASK_MEMORY + extra)))
        self.slots = max(1, executor.slots * self.threads // executor.threads)
        if isinstance(executor, Threads):  # Even a waiting thread keeps the memory that it freed.
            self._executor = Threads(self.threads)

    def map(
        self,
        run: Callable[[Task], Result],
        tasks: Sequence[Task],
        progress: Progress | None = None,
        costs: Sequence[float] | None = None,
    ) -> list[Result]:
        if self.threads < self._executor.threads:
            run = _Limited(run, self.threads)
        return self._executor.map(run, tasks, progress, costs) if tasks else []


class _Limited(Generic[Task, Result]):
    """Each process that unpickles it counts its own threads."""

    def __init__(self, run: Callable[[Task], Result], most: int) -> None:
        self._run, self._most, self._free = run, most, threading.Semaphore(most)

    def __call__(self, task: Task) -> Result:
        with self._free:
            pulse()
            return self._run(task)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Limited, (self._run, self._most)
