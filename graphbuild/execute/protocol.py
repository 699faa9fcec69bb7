"""What every executor offers."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from graphbuild.progress import Progress

Task = TypeVar("Task")
Result = TypeVar("Result")


class Executor(Protocol):
    slots: int  # How many tasks run at once, over all workers.
    threads: int  # The most that run at once in one process, and so share a memory budget.
    memory: int | None  # What a process may hold, if a cluster limits that.

    def limited(self, threads: int) -> "Executor":
        """The same workers, with at most `threads` tasks at once in a process, and at least one."""

    def map(
        self,
        run: Callable[[Task], Result],
        tasks: Sequence[Task],
        progress: Progress | None = None,
        costs: Sequence[float] | None = None,
    ) -> list[Result]:
        """Starts the tasks in order and returns their results in order.

        `run`, the tasks and the results are picklable and small, and a task can run twice without
        harm. `run` reaches each worker once. A task advances `progress` by its cost, 1 by default.
        The first error, or Ctrl-C, stops the other tasks and is raised as it is.
        """
