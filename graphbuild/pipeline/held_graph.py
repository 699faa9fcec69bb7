"""An index's answer to a few rows, which is in memory until something needs its folder.

A graph lists every node, and for a large index that takes far longer to write than the search took.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.graph.decoding import BATCH_EDGES
from graphbuild.graph.edges import Edges, node_dtype, turned
from graphbuild.graph.writer import GraphWriter
from graphbuild.pipeline import summary
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.graph import Graph, temporary
from graphbuild.pipeline.inputs import few_rows, held_question, searched_store
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.progress import showing
from graphbuild.search.collectors.held import TooManyEdges
from graphbuild.segments.nodes import node_ids, with_index
from graphbuild.segments.snapshot import Snapshot
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.staging.in_memory import HeldRows, stage_in_memory

if TYPE_CHECKING:
    import pyarrow as pa

MOST_EDGES = 1 << 20
_OF_FOLDER = ("path", "manifest", "_folder")


def held_graph(data: Any, settings: Settings) -> "HeldGraph | None":
    """None unless a few rows in memory ask an index, and have few enough edges."""
    store = searched_store(data, settings) if settings.scheduler is None else None
    if not store or settings.against is None or few_rows(data) is None:
        return None
    if settings.within is not None or settings.across is not None:  # Only staging reads labels.
        return None
    with showing(settings.progress):
        if not (queries := stage_in_memory(resolve(data)[0], ReadOptions.of(settings))):
            return None
        with held_question(
            queries.rows, queries.zero, snapshot := store.current(), settings
        ) as asked:
            try:
                edges, facts = asked.held(MOST_EDGES)
            except TooManyEdges:
                return None
    facts |= summary.of_search(asked.goal.metric, asked.resources, settings)
    return HeldGraph(turned(edges, asked.goal.metric), queries, snapshot, settings, facts)


class HeldGraph(Graph):
    def __init__(
        self,
        edges: Edges,
        queries: HeldRows,
        snapshot: Snapshot,
        settings: Settings,
        facts: dict[str, Any],
    ) -> None:
        self.num_nodes, self.num_edges = len(queries.rows) + snapshot.count, len(edges.src)
        self.directed, self.method = bool(settings.k), "exact"
        self.recall = self.recall_low = self.recall_high = 1.0
        self._edges, self._queries, self._snapshot = edges, queries, snapshot
        self._settings, self._facts, self._lock = settings, facts, threading.Lock()

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_FOLDER:
            raise AttributeError(f"'Graph' object has no attribute {name!r}")
        with self._lock:
            if name not in vars(self):
                stored = temporary(self._write, self._settings.scratch)
                Graph.__init__(self, stored._folder, stored.manifest)
        return vars(self)[name]

    def _write(self, path: Path) -> Graph:
        settings, (rows, ids, _) = self._settings, self._queries
        plain = Settings(threads=settings.threads, memory=settings.memory, device="cpu")
        with GraphWriter(path, plain) as writer, open_resources(plain, writer.scratch) as resources:
            plain = replace(plain, metric=settings.metric)
            queries, resources = read_inputs((ids.to_arrow(), rows), plain, resources)
            vectors = with_index(queries, self._snapshot, resources)
            checkpoint = Checkpoint(writer, vectors, summary.settings(settings))
            writer.begin(vectors, checkpoint.key)
            checkpoint.begin()
            done = (parts := checkpoint.parts()).write("found", self._batches(BATCH_EDGES), {})
            facts = self._facts | summary.of_indexed(vectors)
            return Graph(writer.root, writer.commit(vectors, parts, {done.task: done}, facts))

    def edges(
        self, *, ids: bool = False, batch_size: int = BATCH_EDGES
    ) -> Iterator["pa.RecordBatch"]:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        return (self._arrow(edges, ids) for edges in self._batches(batch_size))

    def to_arrow(self, *, ids: bool = True) -> "pa.Table":
        import pyarrow as pa

        return pa.Table.from_batches([self._arrow(self._edges, ids)])

    @property
    def _metric_name(self) -> str:
        return self._settings.metric_name

    @property
    def _has_two_sets(self) -> bool:
        return True

    def _lists(self) -> tuple[Any, Any]:
        if not self._settings.k:
            return super()._lists()
        (src, dst, weight), shape = self._edges, (len(self._queries.rows), self._settings.k)
        indices, weights = np.full(shape, -1, np.int64), np.full(shape, np.nan, np.float32)
        ranks = self._edges.ranks()
        indices[src, ranks], weights[src, ranks] = dst - shape[0], weight
        return indices, weights

    def _batches(self, size: int) -> Iterator[Edges]:
        return (self._edges.only(slice(at, at + size)) for at in range(0, self.num_edges, size))

    def _arrow(self, edges: Edges, ids: bool) -> "pa.RecordBatch":
        import pyarrow as pa

        from graphbuild.export.node_table import column

        ends = column(both := np.append(edges.src, edges.dst).astype(node_dtype(self.num_nodes)))
        if ids:
            nodes, places = np.unique(both, return_inverse=True)
            ends = node_ids([self._queries.ids], self._snapshot, nodes).take(column(places))
        columns = [ends[: len(edges.src)], ends[len(edges.src) :], column(edges.weight)]
        named = zip(Edges._fields, columns, strict=True)
        fields = [pa.field(name, own.type, nullable=ids) for name, own in named]  # As on disk.
        return pa.record_batch(columns, schema=pa.schema(fields))

    def __repr__(self) -> str:
        return f"<Graph in memory: {self.num_nodes:,} nodes, {self.num_edges:,} edges, exact>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self._folder, self.manifest)
