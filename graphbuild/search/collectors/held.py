"""The collector of a short search, which keeps what it finds in memory."""

from collections import Counter

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.ranker import Ranker
from graphbuild.search.tasks import Produce, Tally, Task, task_cost


class TooManyEdges(Exception):
    pass


class HeldCollector(Collector):
    """Raises TooManyEdges once it would hold more than `most`."""

    def __init__(
        self, threshold: float, ranker: Ranker | None, resources: Resources, most: float
    ) -> None:
        super().__init__(threshold, resources)
        self.ranker, self.tally, self.tasks = ranker, Counter[str](), 0
        self._room, self._batches = most, list[Edges]()

    def task_cycles(self, queries: Queries, cycles: float) -> float:
        return task_cost(cycles, self.resources.tuning)

    def collect(self, layout: Layout, found: Produce) -> None:
        def run(task: Task) -> tuple[list[Edges], Tally]:
            batches, tally = list[Edges](), Tally()
            for batch in found(task, tally):
                self._room -= len(batch.src)
                if self._room < 0:
                    raise TooManyEdges
                batches.append(Edges.joined([batch]))  # A view would keep a large buffer alive.
            return batches, tally

        for batches, tally in self.resources.threads.map(run, layout.tasks):
            self._batches += batches
            self.tally.update(tally)
        self.tasks += len(layout.tasks)

    def edges(self) -> Edges:
        return Edges.joined(self._batches)
