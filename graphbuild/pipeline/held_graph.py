"""The answer of a short search, which is in memory until something needs its folder.

Writing that takes far longer than the search took, above all with the nodes of a large index.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.graph.decoding import BATCH_EDGES
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.graph.writer import GraphWriter
from graphbuild.metrics import metric_named
from graphbuild.pipeline import summary
from graphbuild.pipeline.build import fingerprinted, goal_for, index_and_sample
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.graph import Graph, temporary
from graphbuild.pipeline.inputs import held_question, lone_table, searched_store
from graphbuild.pipeline.question import FEW_QUERIES
from graphbuild.pipeline.resources import for_rows, open_resources, read_inputs
from graphbuild.pipeline.small import is_plain, most_bytes, small_search
from graphbuild.planning.diagnostics import diagnose
from graphbuild.progress import hiding, showing
from graphbuild.search.collectors.held import TooLarge
from graphbuild.segments.nodes import node_ids, with_index
from graphbuild.segments.snapshot import Snapshot
from graphbuild.sources.records.ids import Ids
from graphbuild.sources.records.options import ReadOptions
from graphbuild.staging.in_memory import HeldRows, stage_in_memory

if TYPE_CHECKING:
    import pyarrow as pa

MOST_EDGES = 1 << 22
EDGE_BYTES = 64  # While edges are collected, joined and converted.
ROW_COPIES = 3  # The rows as they are read, their copy, and their codes.
SAMPLED_EDGES = 1024  # They show how much memory a table of all would take.
_OF_FOLDER = ("path", "manifest", "_folder")


def held_graph(data: Any, settings: Settings) -> "HeldGraph | None":
    """None unless a few rows in memory ask an index, each other or a few more, for few edges."""
    store = None if settings.against is None else searched_store(data, settings)
    if not (store or is_plain(settings)) or (first := lone_table(data)) is None:
        return None
    with hiding(not settings.progress), suppress(TooLarge):
        if store:
            return _from_index(first, store.current(), settings)
        sets = [first] if settings.against is None else [first, lone_table(settings.against)]
        return None if any(own is None for own in sets) else _from_rows(sets, settings)
    return None


def _from_index(source: Any, snapshot: Snapshot, settings: Settings) -> "HeldGraph | None":
    needs_staging = (settings.scheduler, settings.within, settings.across)
    if len(source) > FEW_QUERIES or any(own is not None for own in needs_staging):
        return None
    options = replace(ReadOptions.of(settings), sparse=False)
    held = stage_in_memory([source], options, np.inf)
    if not held or not isinstance(held.rows, np.ndarray):
        return None
    queries = held.vectors(metric_named(settings.metric_name))
    with showing(settings.progress), held_question(queries, snapshot, settings) as asked:
        edges, facts = asked.held(_most_edges(held, asked.resources))
    facts |= summary.of_search(asked.goal.metric, asked.resources, settings)
    return HeldGraph(edges, held, snapshot, settings, facts)


def _from_rows(sets: list[Any], settings: Settings) -> "HeldGraph | None":
    if not (most := most_bytes([len(source) for source in sets], settings)):
        return None
    metric, options = metric_named(settings.metric_name), ReadOptions.of(settings)
    options = options if metric.has_kernel else replace(options, sparse=False)
    with open_resources(replace(settings, device="cpu"), Path()) as resources:
        with resources.clock("read"):
            most = min(most, resources.budget.spare / ROW_COPIES)
            if not (held := stage_in_memory(sets, options, most)):
                return None
            vectors = held.vectors(metric)
        resources = for_rows(resources, settings, vectors)
        edges, facts = small_search(vectors, settings, resources, _most_edges(held, resources))
    return HeldGraph(edges, held, None, settings, facts)


def _most_edges(held: HeldRows, resources: Resources) -> int:
    return min(MOST_EDGES, (resources.budget.spare - ROW_COPIES * held.nbytes) // EDGE_BYTES)


class HeldGraph(Graph):
    """Its nodes are the held rows, and then those of the index if one was asked."""

    def __init__(
        self,
        edges: Edges,
        held: HeldRows,
        snapshot: Snapshot | None,
        settings: Settings,
        facts: dict[str, Any],
    ) -> None:
        self.num_nodes = len(held.rows) + (snapshot.count if snapshot else 0)
        self.num_edges, self.directed, self.method = len(edges.src), bool(settings.k), "exact"
        self.recall = self.recall_low = self.recall_high = 1.0
        self._edges, self._held, self._snapshot = edges, held, snapshot
        self._facts, self._lock = facts, threading.Lock()
        # The caller's second set is neither kept alive nor read again.
        self._settings = replace(settings, against=settings.against is not None or None)

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_FOLDER:
            raise AttributeError(f"'Graph' object has no attribute {name!r}")
        with self._lock:
            if name not in vars(self):
                stored = temporary(self._write, self._settings.scratch)
                Graph.__init__(self, stored._folder, stored.manifest)
        return vars(self)[name]

    def _write(self, path: Path) -> Graph:
        settings, (first, *second) = self._settings, self._held.inputs()
        plain = Settings(threads=settings.threads, memory=settings.memory, device="cpu")
        plain.metric, plain.against = settings.metric, second[0] if second else None
        plain.sparse = not isinstance(self._held.rows, np.ndarray)
        with (
            showing(settings.progress),
            GraphWriter(path, plain) as writer,
            open_resources(plain, writer.scratch) as resources,
        ):
            vectors, resources = read_inputs(first, plain, resources)
            if self._snapshot:
                vectors = with_index(vectors, self._snapshot, resources)
                facts = self._facts | summary.of_indexed(vectors)
            else:
                vectors = fingerprinted(vectors, settings, resources)
                goal = goal_for(replace(settings, recall=1.0), vectors, resources)
                findings = diagnose(index_and_sample(vectors, goal, resources))
                facts = self._facts | summary.of_indexed(vectors) | {"diagnostics": findings}
            checkpoint = Checkpoint(writer, vectors, summary.settings(settings))
            writer.begin(vectors, checkpoint.key)
            checkpoint.begin()
            done = (parts := checkpoint.parts()).write("found", self._batches(BATCH_EDGES), {})
            return Graph(writer.root, writer.commit(vectors, parts, {done.task: done}, facts))

    def edges(
        self, *, ids: bool = False, batch_size: int = BATCH_EDGES
    ) -> Iterator["pa.RecordBatch"]:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        return (self._arrow(edges, ids) for edges in self._batches(batch_size))

    def to_arrow(self, *, ids: bool = True) -> "pa.Table":
        import pyarrow as pa

        if self.num_edges <= BATCH_EDGES:
            return pa.Table.from_batches([self._arrow(self._edges, ids)])
        from graphbuild.export.memory import budget_beside

        first = next(self.edges(ids=ids, batch_size=SAMPLED_EDGES))
        budget_beside(first.nbytes * self.num_edges // len(first), "csr")
        return pa.Table.from_batches(self.edges(ids=ids))

    def to_scipy(self, *, normalize: bool = False, mode: str = "weight") -> Any:
        from graphbuild.export.memory import check_mode, library

        if normalize:
            return super().to_scipy(normalize=normalize, mode=mode)
        sparse, edges = library("scipy.sparse", "scipy"), self._edges
        check_mode(mode, self._metric_name)
        if not self.directed:
            edges = Edges.joined([edges, Edges(edges.dst, edges.src, edges.weight)])
        is_turned = mode == "distance" and not metric_named(self._metric_name).is_distance
        ends = [own.astype(node_dtype(self.num_nodes)) for own in edges[:2]]
        weights = 1 - edges.weight if is_turned else edges.weight
        return sparse.csr_array((weights, ends), shape=(self.num_nodes, self.num_nodes))

    @property
    def _metric_name(self) -> str:
        return self._settings.metric_name

    @property
    def _has_two_sets(self) -> bool:
        return self._settings.against is not None

    def _lists(self) -> tuple[Any, Any]:
        (src, dst, weight), shape = self._edges, (len(self._held.ids[0]), self._settings.k or 0)
        if not 0 < shape[0] * shape[1] <= MOST_EDGES:
            return super()._lists()
        indices, weights = np.full(shape, -1, np.int64), np.full(shape, np.nan, np.float32)
        ranks = self._edges.ranks()
        indices[src, ranks], weights[src, ranks] = dst - shape[0] * self._has_two_sets, weight
        return indices, weights

    def _batches(self, size: int) -> Iterator[Edges]:
        return (self._edges.only(slice(at, at + size)) for at in range(0, self.num_edges, size))

    def _arrow(self, edges: Edges, ids: bool) -> "pa.RecordBatch":
        import pyarrow as pa

        from graphbuild.export.node_table import column

        ends = column(both := np.append(edges.src, edges.dst).astype(node_dtype(self.num_nodes)))
        if ids:
            ends = self._ids(both)
        columns = [ends[: len(edges.src)], ends[len(edges.src) :], column(edges.weight)]
        named = zip(Edges._fields, columns, strict=True)
        fields = [pa.field(name, own.type, nullable=ids) for name, own in named]  # As on disk.
        return pa.record_batch(columns, schema=pa.schema(fields))

    def _ids(self, nodes: np.ndarray) -> "pa.Array":
        from graphbuild.export.node_table import column

        if self._snapshot:
            distinct, places = np.unique(nodes, return_inverse=True)
            return node_ids(self._held.ids, self._snapshot, distinct).take(column(places))
        kind = max(ids.kind for ids in self._held.ids)
        every = Ids.join([ids.as_kind(kind) for ids in self._held.ids])
        return every.to_arrow().take(column(nodes))

    def __repr__(self) -> str:
        return f"<Graph in memory: {self.num_nodes:,} nodes, {self.num_edges:,} edges, exact>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self._folder, self.manifest)
