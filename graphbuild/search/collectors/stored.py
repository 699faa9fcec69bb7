"""The collectors of a build, whose tasks write what they find into the checkpoint."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from threading import Lock

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done
from graphbuild.index.index import Index
from graphbuild.search.engine import Collector, Layout, Queries
from graphbuild.search.list_table import ListTable
from graphbuild.search.ranker import Ranker
from graphbuild.search.runner import EdgeFiles, Runner
from graphbuild.search.shortlists import Shortlists, shortlist_size
from graphbuild.search.tasks import Produce, Tally, Task, task_cost


class EdgeCollector(Collector):
    """Keeps every pair that reaches the threshold. Later searches add to earlier ones."""

    def __init__(self, threshold: float, runner: Runner) -> None:
        super().__init__(threshold, runner.resources)
        self.runner = runner
        self.carried: dict[str, Done] = {}  # What an update has taken from an earlier graph.
        self.found: dict[str, Done] = {}
        self._candidates: dict[str, Done] = {}

    @property
    def done(self) -> dict[str, Done]:
        return self.carried | self.found

    def files(self) -> EdgeFiles:
        return self.runner.files(self.done)

    def candidates(self) -> EdgeFiles:
        """The pairs that wait to be scored. They may repeat."""
        return self.runner.files(self._candidates)

    def task_cycles(self, queries: Queries, cycles: float) -> float:
        return task_cost(cycles, self.resources.tuning)

    def collect(self, layout: Layout, found: Produce) -> None:
        done = self.runner.run("Joining", found, layout.tasks, layout.key)
        if layout.scored:
            self.found, self._candidates = self.found | done, {}
        else:
            self._candidates |= done


class ListCollector(EdgeCollector):
    """Keeps each query's best pairs. A later search starts from the lists that it has."""

    ranker: Ranker

    def __init__(self, ranker: Ranker, mapped: int, runner: Runner) -> None:
        """`mapped` is the bytes that the index has mapped."""
        super().__init__(ranker.threshold, runner)
        self.ranker, self._mapped = ranker, mapped
        self.unscored: Shortlists | None = None

    def table(self, beside: int = 0) -> ListTable:
        """`beside` is the bytes that other tables have mapped."""
        beside += self._mapped + (self.rest.mapped_bytes if self.rest else 0)
        with self.resources.clock("merge"):
            return ListTable.of(self.files(), self.ranker.space.rows.count, beside, self.resources)

    def task_cycles(self, queries: Queries, cycles: float) -> float:
        """Each join for lists reads every code, so these tasks are larger."""
        return 4 * super().task_cycles(queries, cycles)

    def ranker_for(self, layout: Layout) -> Ranker:
        if not self.found:
            return self.ranker
        known = self.table(layout.rest.mapped_bytes if layout.rest else 0)
        return replace(self.ranker, known=known.lists)

    def collect(self, layout: Layout, found: Produce) -> None:
        self.found = self.runner.run("Ranking", found, layout.tasks, layout.key)

    def shortlists(self, index: Index) -> Shortlists:
        if not self.unscored:
            self.unscored = Shortlists(index, shortlist_size(self.ranker.most), self.resources)
        return self.unscored

    def drop_shortlists(self) -> None:
        if self.unscored:
            self.unscored.close()
        self.unscored = None

    def last_scores(self) -> np.ndarray:
        """The score of each node's last entry; NaN if it has none."""
        files, lock = self.files(), Lock()
        scores = np.full(self.ranker.space.rows.count, np.nan, np.float32)

        def read(task: Task) -> None:
            for entries in files.read(task):
                src, _, last = entries.only(entries.runs()[1:] - 1)
                with lock:
                    scores[src] = np.fmin(scores[src], last)

        files.map("Reading lists", read, self.resources.threads)
        return scores

    def drop(self, nodes: np.ndarray) -> None:
        """Forgets these nodes' lists, so that the next search makes them anew."""
        files, kept = self.files(), np.ones(self.ranker.space.rows.count, bool)
        kept[nodes] = False
        if files.count:
            keep = partial(_of_nodes, files, kept)
            self.carried = self.runner.run("Carrying over", keep, files.tasks(), files.key)
        self.found = {}

    def set_aside(self) -> None:
        """Keeps the lists so far as they are. The next search is for other nodes."""
        self.carried, self.found = self.done, {}


def _of_nodes(files: EdgeFiles, kept: np.ndarray, task: Task, tally: Tally) -> Iterator[Edges]:
    return (entries.only(kept[entries.src]) for entries in files.read(task))
