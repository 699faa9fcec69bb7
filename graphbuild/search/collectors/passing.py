"""A collector that keeps nothing, but passes each batch of edges to a function."""

from collections.abc import Callable

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.tasks import Produce, Task

THREAD_CYCLES = 3e6  # Less work is not worth a thread.
TASKS_PER_THREAD = 4


class PassingCollector(Collector):
    """Calls `take` from this process's threads."""

    def __init__(self, threshold: float, take: Callable[[Edges], None], resources: Resources):
        super().__init__(threshold, resources)
        self._take = take

    def task_cycles(self, queries: Queries, cycles: float) -> float:
        return max(THREAD_CYCLES, cycles / (TASKS_PER_THREAD * self.resources.budget.threads))

    def collect(self, layout: Layout, found: Produce) -> None:
        def run(task: Task) -> None:
            for batch in found(task, {}):
                self._take(batch)

        self.resources.threads.map(run, layout.tasks)
