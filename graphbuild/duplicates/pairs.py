"""The pairs of a graph that reach a threshold, which may be stricter than the graph's own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from graphbuild.errors import InputError
from graphbuild.execute.threads import Threads
from graphbuild.export.scan import scan_batches
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import StoredGraph, least_score
from graphbuild.lazy import lazy
from graphbuild.metrics import metric_of
from graphbuild.metrics.base import Metric
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.tasks import Task
from graphbuild.vectors.table import Table


@dataclass(frozen=True)
class Pairs:
    graph: StoredGraph
    threshold: float  # A score.
    rows: Table | None  # The vectors. They decide in float64 where float32 is too coarse.
    border: EdgeFiles | None = None  # More pairs: those of the crowded rows, which the graph lacks.

    @lazy
    def metric(self) -> Metric:
        return metric_of(self.graph.manifest)

    @property
    def count(self) -> int:
        return self.graph.num_edges + (self.border.count if self.border else 0)

    def scan(self, take: Callable[[Edges], None], label: str, threads: int, weights: bool) -> None:
        """Calls `take` with each batch of pairs and their scores, from several threads."""
        if self.threshold <= least_score(self.graph):
            scan_batches(self.graph, take, label, threads, weights)
        else:
            scan_batches(self.graph, lambda edges: take(self._reaching(edges)), label, threads)
        if border := self.border:

            def read(task: Task) -> None:
                for edges in border.read(task, weights):
                    take(edges)

            border.map(label, read, Threads(threads))

    def _reaching(self, edges: Edges) -> Edges:
        """The edges that reach the threshold. One that is very near it is scored again."""
        metric, least = self.metric, self.threshold
        above = edges.weight.astype(np.float64) - least
        reaching = above >= 0
        doubtful = np.flatnonzero(abs(above) <= 2 * metric.error(least))
        if len(doubtful):
            if self.rows is None:
                raise InputError(
                    f"{self.graph.path} was built with --min-neighbors, so it has edges beyond its "
                    "threshold, and one is too close to it to be judged by its float32 weight. "
                    "Give the build's inputs too, with --inputs (inputs= in Python)."
                )
            reaching[doubtful] = metric.reach(self.rows, *edges.only(doubtful)[:2], least)
        return edges.only(reaching)
