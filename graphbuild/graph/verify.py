"""Checks a stored graph against its manifest and against what every graph promises."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from graphbuild.errors import GraphBuildError
from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.protocol import Executor
from graphbuild.graph.edges import Edges
from graphbuild.graph.manifest import EDGES, MANIFEST, NODES
from graphbuild.graph.reader import (
    StoredGraph,
    as_weight,
    fingerprints_file,
    least_score,
    node_batches,
    nodes_file,
    read_scores,
    sides_of,
)
from graphbuild.graph.repeats import find_repeat
from graphbuild.metrics import LARGEST_WEIGHT, METRICS, metric_named, metric_of
from graphbuild.progress import Progress
from graphbuild.storage.checksums import DamagedFile

_LISTED = 20


def verify_stored(graph: StoredGraph, executor: Executor, memory: int = 256 << 20) -> None:
    """Raises with a list of the damage. `executor` is local, and `memory` holds pairs to sort."""
    parts = graph._parts
    total, faults = sum(part.edges for part in parts.values()), []
    if total != graph.num_edges:
        faults = [f"{MANIFEST} counts {graph.num_edges:,} edges, but its parts add up to {total:,}"]
    sizes = [nodes_file(graph).bytes, *(part.bytes for part in parts.values())]
    with Progress("Verifying", sum(sizes), "bytes") as progress:
        found = executor.map(partial(_file_fault, graph), [NODES, *parts], progress, sizes)
    faults += filter(None, found)
    if prints := fingerprints_file(graph):
        try:
            prints.check()
        except DamagedFile as error:
            faults.append(f"{prints.name} {error.finding}")
    # DuckDB's glob takes every *.parquet, and pyarrow.dataset every name but hidden ones.
    strays = (name for name in graph._folder.names(EDGES) if name not in parts)
    faults += [
        f"{EDGES}/{name} is not in the manifest, but other readers would take it for edges"
        for name in strays
        if name.endswith(".parquet") or not name.startswith((".", "_"))
    ]
    if not faults and (pair := find_repeat(graph, executor, memory)):
        faults.append(f"the pair {pair} is stored more than once")
    if faults:
        lines = [f"  {fault}" for fault in faults[:_LISTED]]
        lines += [f"  and {len(faults) - _LISTED:,} more"] * (len(faults) > _LISTED)
        remedy = "Restore it from a copy, or build it again with --overwrite."
        raise GraphBuildError("\n".join([f"{graph.path} is damaged:", *lines, remedy]))


def _file_fault(graph: StoredGraph, name: str) -> str | None:
    """What is wrong with nodes.parquet, or with the part of that name."""
    try:
        return _node_fault(graph) if name == NODES else _part_fault(graph, name)
    except DamagedFile as error:
        return f"{name if name == NODES else f'{EDGES}/{name}'} {error.finding}"


def _node_fault(graph: StoredGraph) -> str | None:
    count = 0
    for batch in node_batches(graph):
        numbers = np.asarray(batch.column("node"))
        if not np.array_equal(numbers, np.arange(count, count + len(batch))):
            return f"{NODES} does not number its nodes from 0 in order"
        count += len(batch)
    if count != graph.num_nodes:
        return f"{NODES} has {count:,} nodes, not {graph.num_nodes:,}"
    return None


def _part_fault(graph: StoredGraph, name: str) -> str | None:
    part, count = graph._parts[name], 0
    for edges in read_scores(graph, name):
        for promise, kept in _promises(graph, edges):
            if not kept.all():
                src, dst, score = (column[kept.argmin()] for column in edges)
                weight = as_weight(graph, score)
                return f"{EDGES}/{name}: the edge ({src}, {dst}, {weight:.7g}) breaks {promise}"
        count += len(edges.src)
        heartbeat(count / max(count, part.edges))
    return (
        None if count == part.edges else f"{EDGES}/{name} has {count:,} edges, not {part.edges:,}"
    )


def _promises(graph: StoredGraph, edges: Edges) -> Iterator[tuple[str, np.ndarray]]:
    """Each rule that the edges must obey, in words, and which of them obey it."""
    src, dst, scores = edges
    sides, metric = sides_of(graph), metric_of(graph.manifest)
    if graph.directed:
        yield "src != dst", src != dst
        in_order = (src[1:] != src[:-1]) | (scores[1:] <= scores[:-1])
        yield "that a list is stored best first", np.append(True, in_order)
    else:
        yield "src < dst", src < dst
    for name, ends, side in (("src", src, sides.left), ("dst", dst, sides.right)):
        first, last = side.start, side.stop - 1
        yield f"{first} <= {name} <= {last}", (first <= ends) & (ends <= last)
    unfitted = metric_named(metric.name)
    in_range = (unfitted.lowest <= scores) & (scores <= unfitted.highest) & np.isfinite(scores)
    yield "{:g} <= weight <= {:g}".format(*METRICS[metric.name]), in_range
    if np.isfinite(least := least_score(graph)):
        bar = np.float32(np.clip(least - metric.error(least), -LARGEST_WEIGHT, LARGEST_WEIGHT))
        sign = "<=" if metric.is_distance else ">="
        yield f"weight {sign} {as_weight(graph, least)}", scores >= bar
