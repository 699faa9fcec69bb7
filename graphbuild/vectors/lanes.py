"""Runs fewer tasks at once than the executor could, when memory is short."""

from collections.abc import Callable, Sequence

from graphbuild.execute.protocol import Executor, Result, Task
from graphbuild.progress import Progress

TASK_MEMORY = 48 << 20  # The most that a staging task holds, with room for Parquet's pages.


class Lanes:
    """An executor with as many of another's slots as `memory` allows."""

    def __init__(self, executor: Executor, memory: int) -> None:
        self._executor = executor
        self.slots = max(1, min(executor.slots, memory // TASK_MEMORY))

    def map(
        self,
        run: Callable[[Task], Result],
        tasks: Sequence[Task],
        progress: Progress | None = None,
        costs: Sequence[float] | None = None,
    ) -> list[Result]:
        if not tasks:
            return []
        if self.slots == self._executor.slots:
            return self._executor.map(run, tasks, progress, costs)
        results: list[Result] = []
        for start in range(0, len(tasks), self.slots):
            wave = slice(start, start + self.slots)
            results += self._executor.map(run, tasks[wave], progress, costs and costs[wave])
        return results
