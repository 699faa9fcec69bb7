"""The collectors of a build, whose tasks write what they find into the checkpoint."""

from dataclasses import replace

from graphbuild.graph.parts import Done
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.list_table import ListTable
from graphbuild.search.ranker import Ranker
from graphbuild.search.runner import EdgeFiles, Runner
from graphbuild.search.tasks import Produce, task_cost


class EdgeCollector(Collector):
    """Keeps every pair that reaches the threshold. Later searches add to earlier ones."""

    def __init__(self, threshold: float, runner: Runner) -> None:
        super().__init__(threshold, runner.resources)
        self.runner = runner
        self.carried: dict[str, Done] = {}  # What an update has taken from an earlier graph.
        self.found: dict[str, Done] = {}

    @property
    def done(self) -> dict[str, Done]:
        return self.carried | self.found

    def files(self) -> EdgeFiles:
        return self.runner.files(self.done)

    def task_cycles(self, queries: Queries, cycles: float) -> float:
        return task_cost(cycles, self.resources.tuning)

    def collect(self, layout: Layout, found: Produce) -> None:
        self.found |= self.runner.run("Joining", found, layout.tasks, layout.key)


class ListCollector(EdgeCollector):
    """Keeps each query's best pairs. A later search starts from the lists that it has."""

    ranker: Ranker

    def __init__(self, ranker: Ranker, mapped: int, runner: Runner) -> None:
        """`mapped` is the bytes that the index has mapped."""
        super().__init__(ranker.threshold, runner)
        self.ranker, self._mapped = ranker, mapped

    def table(self, beside: int = 0) -> ListTable:
        """`beside` is the bytes that other tables have mapped."""
        beside += self._mapped + (self.rest.mapped_bytes if self.rest else 0)
        with self.resources.clock("merge"):
            return ListTable.of(self.files(), self.ranker.space.rows.count, beside, self.resources)

    def task_cycles(self, queries: Queries, cycles: float) -> float:
        """Each join for lists reads every code, so these tasks are larger."""
        return 4 * super().task_cycles(queries, cycles)

    def ranker_for(self, layout: Layout) -> Ranker:
        if not self.found or layout.refines:
            return self.ranker
        known = self.table(layout.rest.mapped_bytes if layout.rest else 0)
        return replace(self.ranker, known=known)

    def collect(self, layout: Layout, found: Produce) -> None:
        label = "Joining locally" if layout.refines else "Ranking"
        self.found = self.runner.run(label, found, layout.tasks, layout.key)
