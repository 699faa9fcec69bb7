"""Reads a stored graph's edges, checked so that native code can index with their ends.

The ends are int32, and each `weight` is a score. An export turns it back as it writes it.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import StoredGraph, open_stored, part_names, read_scores
from graphbuild.metrics import metric_of
from graphbuild.progress import Progress
from graphbuild.storage import redact

SCAN_BYTES = 48_000_000  # What one thread holds while it decodes a part.
MAX_NODES = 2**31 - 1


def opened(graph: Any) -> StoredGraph:
    graph = graph if isinstance(graph, StoredGraph) else open_stored(graph)
    check_node_count(graph.num_nodes)
    return graph


def check_node_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise InputError(
            f"Exports hold up to {MAX_NODES:,} nodes, not {nodes:,}. Read the Parquet."
        )


def stored_edges(graph: StoredGraph, parts: Iterable[str], weights: bool = True) -> Iterator[Edges]:
    metric = metric_of(graph.manifest)
    low, high = metric.lowest - 0.001, metric.highest + 0.001
    for name in parts:
        for edges in read_scores(graph, name, weights):
            heartbeat()
            src, dst = edges.src, edges.dst
            a, b = (np.minimum(src, dst), np.maximum(src, dst)) if graph.directed else (src, dst)
            if len(src) and (a.min() < 0 or b.max() >= graph.num_nodes or (a >= b).any()):
                raise damaged(graph, f"{name} holds an impossible edge")
            if weights and len(src) and not low <= edges.weight.min() <= edges.weight.max() <= high:
                raise damaged(graph, f"{name} holds an impossible weight")
            yield Edges(np.asarray(src, np.int32), np.asarray(dst, np.int32), edges.weight)


def scan(
    graph: StoredGraph,
    consume: Callable[[Iterator[Edges]], None],
    label: str,
    threads: int,
    weights: bool = True,
) -> None:
    """Calls `consume` once on each thread. Together the calls get every edge once."""
    waiting = deque(part_names(graph))

    def claimed() -> Iterator[str]:
        while True:
            try:
                yield waiting.popleft()
            except IndexError:
                return

    def batches() -> Iterator[Edges]:
        for edges in stored_edges(graph, claimed(), weights):
            yield edges
            progress.advance(len(edges.src))

    threads = max(1, min(threads, len(waiting)))
    with Progress(label, graph.num_edges, "edges") as progress:
        Threads(threads).map(lambda _: consume(batches()), range(threads))
        check_edge_count(graph, int(progress.done))


def scan_batches(
    graph: StoredGraph,
    take: Callable[[Edges], None],
    label: str,
    threads: int,
    weights: bool = True,
) -> None:
    """Calls `take` with each batch of edges, from several threads."""

    def consume(batches: Iterator[Edges]) -> None:
        for edges in batches:
            take(edges)

    scan(graph, consume, label, threads, weights)


def check_edge_count(graph: StoredGraph, found: int) -> None:
    if found != graph.num_edges:
        raise damaged(graph, f"it holds {found:,} edges, not {graph.num_edges:,}")


def damaged(graph: StoredGraph, cause: str) -> GraphBuildError:
    where = redact(str(graph.path))
    return GraphBuildError(f"{where} is damaged: {cause}. See `graphbuild verify`.")
