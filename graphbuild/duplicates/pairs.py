"""The pairs of a graph that reach a threshold, which may be stricter than the graph's own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from graphbuild.errors import InputError
from graphbuild.export.scan import scan_batches
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import StoredGraph
from graphbuild.lazy import lazy
from graphbuild.metrics import metric_of
from graphbuild.metrics.base import Metric
from graphbuild.vectors.table import Table


@dataclass(frozen=True)
class Pairs:
    graph: StoredGraph
    threshold: float
    rows: Table | None  # The vectors, to settle in float64 what float32 weights leave in doubt.

    @lazy
    def metric(self) -> Metric:
        return metric_of(self.graph.manifest)

    def scan(self, take: Callable[[Edges], None], label: str, threads: int, weights: bool) -> None:
        """Calls `take` with each batch, from several threads."""
        built = self.graph.manifest["settings"]
        if self.threshold == built["similarity_threshold"] and not built.get("min_neighbors"):
            scan_batches(self.graph, take, label, threads, weights)
        else:
            scan_batches(self.graph, lambda edges: take(self._reaching(edges)), label, threads)

    def _reaching(self, edges: Edges) -> Edges:
        metric, least = self.metric, self.metric.flipped(self.threshold)
        above = metric.flipped(edges.weight.astype(np.float64)) - least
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
