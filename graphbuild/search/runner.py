"""Runs the tasks that are not done."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from graphbuild.blocking.tasks import LISTS, Task
from graphbuild.edges import Edges
from graphbuild.execute import Executor
from graphbuild.graph.parts import Done, Parts
from graphbuild.progress import Progress, log

Produce = Callable[[Task, dict[str, float]], Iterator[Edges]]


@dataclass
class Runner:
    executor: Executor
    ran: set[tuple[str, str]] = field(default_factory=set)  # By this process: parts, task.
    kernel_seconds: dict[str, float] = field(default_factory=dict)

    def run(
        self, label: str, produce: Produce, tasks: Sequence[Task], parts: Parts
    ) -> dict[str, Done]:
        """`produce` is picklable, and gives a task's edges. Returns every task's record."""
        finished = parts.finished()
        done = {task.name: finished[task.name] for task in tasks if task.name in finished}
        waiting = [task for task in tasks if task.name not in done]
        costs = [task.cost + 1 for task in waiting]
        with Progress(label, sum(costs)) as progress:
            progress.advance(0, sum(record.edges for record in done.values()))
            for record in self.executor.map(
                partial(_run, produce, parts), waiting, progress, costs
            ):
                done[record.task] = record
                self.ran.add((parts.name, record.task))
                for kernel, seconds in record.seconds.items():
                    self.kernel_seconds[kernel] = self.kernel_seconds.get(kernel, 0) + seconds
        return done

    def resumed(self, parts: Parts, tasks: Sequence[str]) -> int:
        return sum((parts.name, task) not in self.ran for task in tasks)


def forget_strangers(parts: Parts, tasks: Sequence[Task], of_lists: bool) -> None:
    """A task's name fixes its pairs, so work under other names could repeat some of them."""
    names = {name for name in parts.finished() if name.startswith(LISTS) == of_lists}
    if names - {task.name for task in tasks}:
        log.warning("This machine cuts the work into other tasks than the last run. Redoing it.")
        parts.clear()


def _run(produce: Produce, parts: Parts, task: Task) -> Done:
    seconds: dict[str, float] = {}
    return parts.write(task.name, produce(task, seconds), seconds)
