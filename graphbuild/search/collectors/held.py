"""The collector of a short search, which keeps what it finds in memory."""

from collections import Counter

from graphbuild.backends.protocol import SCORED
from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.ranker import Ranker
from graphbuild.search.tasks import Produce, Tally, Task, task_cost


class TooLarge(Exception):
    """A search in memory gives way to a build on disk."""


class HeldCollector(Collector):
    """Raises TooLarge once it would hold more than `most`."""

    def __init__(
        self, threshold: float, ranker: Ranker | None, resources: Resources, most: float
    ) -> None:
        super().__init__(threshold, resources)
        self.ranker, self.seconds = ranker, Counter[str]()  # Of each kernel.
        self._tasks = self._scored = 0
        self._room, self._batches = most, list[Edges]()

    def task_cycles(self, queries: Queries, cycles: float) -> float:
        return task_cost(cycles, self.resources.tuning)

    def collect(self, layout: Layout, found: Produce) -> None:
        def run(task: Task) -> tuple[list[Edges], Tally]:
            batches, tally = list[Edges](), Tally()
            for batch in found(task, tally):
                self._room -= len(batch.src)
                if self._room < 0:
                    raise TooLarge
                batches.append(Edges.joined([batch]))  # A view would keep a large buffer alive.
            return batches, tally

        for batches, tally in self.resources.threads.map(run, layout.tasks):
            self._batches += batches
            self._scored += round(tally.pop(SCORED, 0))
            self.seconds.update(tally)
        self._tasks += len(layout.tasks)

    def counts(self) -> dict[str, int]:
        return {"tasks": self._tasks, "tasks_resumed": 0, "candidates": self._scored}

    def edges(self) -> Edges:
        return Edges.joined(self._batches)
