"""Runs fewer tasks at once than the executor could, when memory is short."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic

from graphbuild.execute.protocol import Executor, Result, Task
from graphbuild.execute.pulse import pulse
from graphbuild.execute.threads import Threads
from graphbuild.progress import Progress

TASK_MEMORY = 48 << 20  # What a staging task holds, with room for Parquet's pages.


class Lanes:
    """An executor with as many of another's threads as `memory` allows in each process."""

    def __init__(self, executor: Executor, memory: int) -> None:
        self._executor, self.memory = executor, executor.memory
        self.threads = max(1, min(executor.threads, memory // TASK_MEMORY))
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
