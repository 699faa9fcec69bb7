"""Runs the tasks that no earlier run has finished, and writes their edges as parts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from graphbuild.backends.protocol import SCORED, Backend, Space, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done, Parts
from graphbuild.methods.tasks import LISTS, Task
from graphbuild.progress import Progress, log

Produce = Callable[[Task, dict[str, float]], Iterator[Edges]]
TilesOf = Callable[[Task], Tiles | Iterable[Tiles]]


class Runner:
    def __init__(self, resources: Resources, parts: Callable[[str], Parts]) -> None:
        """`parts` gives the checkpoint's folder of parts with that name."""
        self._resources, self.parts = resources, parts
        self.kernel_seconds: dict[str, float] = {}  # Of this run.
        self._scored: dict[tuple[str, str], float] = {}  # By folder and task, resumed ones too.
        self._resumed: dict[str, dict[str, bool]] = {}  # By folder, then by task.

    def join(
        self, folder: str, space: Space, tasks: Sequence[Task], tiles: TilesOf
    ) -> dict[str, Done]:
        """Runs tasks that each join some tiles. `tiles` must be picklable."""
        self.drop_stale(folder, tasks, of_lists=False)
        with self._resources.clock("join"):
            joiner = _Joiner(self._resources.backend, space, tiles)
            return self.run("Joining", joiner, tasks, folder)

    def run(
        self, label: str, produce: Produce, tasks: Sequence[Task], folder: str
    ) -> dict[str, Done]:
        """`produce` is picklable, and gives a task's edges. Returns every task's record."""
        parts, resumed = self.parts(folder), self._resumed.setdefault(folder, {})
        finished = parts.finished()
        done = {task.name: finished[task.name] for task in tasks if task.name in finished}
        waiting = [task for task in tasks if task.name not in done]
        resumed |= dict.fromkeys(done.keys() - resumed.keys(), True)
        costs, run = [task.cost + 1 for task in waiting], partial(_run, produce, parts)
        with Progress(label, sum(costs)) as progress:
            progress.advance(0, sum(record.edges for record in done.values()))
            for record in self._resources.executor.map(run, waiting, progress, costs):
                done[record.task], resumed[record.task] = record, False
                for kernel, seconds in record.tally.items():
                    if kernel != SCORED:
                        self.kernel_seconds[kernel] = self.kernel_seconds.get(kernel, 0) + seconds
        self._scored |= {(folder, task): done[task].tally.get(SCORED, 0) for task in done}
        return done

    def drop_stale(self, folder: str, tasks: Sequence[Task], of_lists: bool) -> None:
        """Drops finished work under other names than these tasks', which could repeat pairs."""
        names = {n for n in self.parts(folder).finished() if n.startswith(LISTS) == of_lists}
        if names - {task.name for task in tasks}:
            log.warning(
                "This machine cuts the work into other tasks than the last run. Redoing it."
            )
            self.clear(folder)

    def clear(self, folder: str) -> None:
        self.parts(folder).clear()
        self._resumed.pop(folder, None)

    def counts(self) -> dict[str, int]:
        """The graph's tasks, those that an earlier run had finished, and the pairs scored."""
        flags = [flag for tasks in self._resumed.values() for flag in tasks.values()]
        scored = round(sum(self._scored.values()))
        return {"tasks": len(flags), "tasks_resumed": sum(flags), "candidates": scored}


@dataclass(frozen=True, eq=False)
class _Joiner:
    backend: Backend
    space: Space
    tiles: TilesOf

    def __call__(self, task: Task, tally: dict[str, float]) -> Iterator[Edges]:
        tiles = self.tiles(task)
        for some in [tiles] if isinstance(tiles, Tiles) else tiles:
            for src, dst, scores in self.backend.join(self.space, some, tally):
                yield Edges(src, dst, self.space.metric.flipped(scores))
                del src, dst, scores  # The back end is about to make the next batch.


def _run(produce: Produce, parts: Parts, task: Task) -> Done:
    tally: dict[str, float] = {}
    return parts.write(task.name, produce(task, tally), tally)
