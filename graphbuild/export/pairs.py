"""A few edges of a graph to look at: those of one row, or those near a weight.

Edges hold scores until `neighbors` or `described` hands them to the user.
"""

import math
import numbers
import re
import threading
from collections.abc import Callable
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuild.errors import InputError
from graphbuild.execute.limits import default_threads
from graphbuild.export.ids import ids_at, ids_in, shown
from graphbuild.export.node_table import column, numbered
from graphbuild.export.scan import opened, scan_batches
from graphbuild.export.texts import Texts
from graphbuild.graph.edges import Edges, turned
from graphbuild.graph.reader import StoredGraph, as_score, as_weight, least_score, nodes_file
from graphbuild.markup import as_text
from graphbuild.metrics import METRICS, metric_of
from graphbuild.progress import log

READERS = 4  # These scans have no budget, and each reader holds a part's batch.
_NONE = Edges(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))


def neighbors(graph: StoredGraph, id: object) -> pa.Table:
    _, dst, weight = turned(edges_of(graph, node_of(graph, id)), metric_of(graph.manifest))
    return pa.table({"id": ids_of(graph, dst), "weight": column(weight)})


def edges_of(graph: StoredGraph, node: int) -> Edges:
    """The edges of one node, best first, with that node as `src`."""
    found = [_NONE]

    def collect(edges: Edges) -> None:
        for own, others in (edges[:2], edges[1::-1])[: 2 - graph.directed]:
            found.append(Edges(own, others, edges.weight).only(np.flatnonzero(own == node)))

    _read(graph, collect)
    edges = _joined(*found)
    if graph.directed:  # A list is stored in one run, in its float64 order.
        return edges
    return edges.only(np.lexsort((edges.dst, -edges.weight)))


def edges_near(graph: StoredGraph, weight: float | None, limit: int) -> Edges:
    """The edges whose weights are nearest to `weight`, or else the weakest; best first."""
    wanted = None if weight is None else as_score(graph, weight)
    best, bar, lock = _NONE, np.inf, threading.Lock()

    def gaps(edges: Edges) -> np.ndarray:
        scores = edges.weight.astype(np.float64)
        return scores if wanted is None else abs(scores - wanted)

    def collect(edges: Edges) -> None:
        nonlocal best, bar
        edges = edges.only(np.flatnonzero(gaps(edges) <= bar))
        with lock:
            edges = _joined(best, edges)
            best = edges.only(np.lexsort((edges.dst, edges.src, gaps(edges)))[:limit])
            bar = gaps(best)[-1] if len(best.src) == limit else np.inf

    _read(graph, collect)
    return best.only(np.lexsort((best.dst, best.src, -best.weight)))


def node_of(graph: StoredGraph, id: object) -> int:
    """The first node with this ID. An integer and its digits stand for each other."""
    if not isinstance(id, str | bytes | numbers.Integral | UUID) or isinstance(id, bool):
        raise InputError(f"An ID is a string, bytes or an integer, not a {type(id).__name__}.")
    name = id if isinstance(id, bytes) else str(id).encode(errors="surrogateescape")
    is_int64 = re.fullmatch(rb"-?\d{1,19}", name) and -(2**63) <= int(name) < 2**63
    example = ""
    for start, ids in numbered(ids_in(nodes_file(graph))):
        example = example or "".join(f" It has IDs such as {v!r:.80}." for v in ids[:1].to_pylist())
        if ids.type != pa.int64():
            row = pc.index(ids.cast(pa.binary()), name).as_py()
        else:
            row = pc.index(ids, int(name)).as_py() if is_int64 else -1
        if row >= 0:
            return start + row
    raise InputError(f"No node of {graph.path} has the ID {shown(name)}.{example}")


def ids_of(graph: StoredGraph, nodes: np.ndarray) -> pa.Array:
    """The IDs of any nodes."""
    distinct, places = np.unique(nodes, return_inverse=True)
    return ids_at(nodes_file(graph), distinct).take(column(places))


def chosen(graph: StoredGraph, near: float | None, id: Any, limit: int) -> tuple[Edges, int]:
    """The pairs of `pairs`, and from how many they were chosen."""
    if near is not None and id is not None:
        raise InputError("--near and --id are two ways to choose the pairs. Give one of the two.")
    if limit < 1:
        raise InputError(f"--limit is {limit}, but it must be 1 or more.")
    if id is not None:
        edges = edges_of(graph, node_of(graph, id))
        return edges.only(slice(limit)), len(edges.src)
    if near is not None:
        _check_near(near, graph)
    return edges_near(graph, near, limit), graph.num_edges


def _check_near(near: float, graph: StoredGraph) -> None:
    metric = metric_of(graph.manifest)
    lowest, highest = METRICS[metric.name]
    if not (math.isfinite(near) and lowest <= near <= highest):
        raise InputError(
            f"--near is {near:g}, but under the metric {metric.name} it must be a finite number "
            f"from {lowest:g} to {highest:g}."
        )
    if as_score(graph, near) < least_score(graph):
        own = as_weight(graph, least_score(graph))
        log.warning("The graph stops at %g. To see pairs near %g, build it with that.", own, near)


def columns_of(graph: StoredGraph, edges: Edges, texts: Texts | None) -> dict[str, pa.Array]:
    """Each edge's IDs and weight, and with `texts` those of its ends."""
    ids, count = ids_of(graph, nodes := np.append(edges.src, edges.dst)), len(edges.src)
    weights = column(turned(edges, metric_of(graph.manifest)).weight)
    columns = {"src": ids[:count], "dst": ids[count:], "weight": weights}
    if texts:
        values = pa.array(texts.of(nodes), pa.large_string())
        columns |= {"src_text": values[:count], "dst_text": values[count:]}
    return columns


def described(graph: StoredGraph, edges: Edges, texts: Texts | None) -> list[dict[str, Any]]:
    """The same for each edge. Binary IDs become text."""
    return [
        {name: as_text(own) if isinstance(own, bytes) else own for name, own in row.items()}
        for row in pa.table(columns_of(graph, edges, texts)).to_pylist()
    ]


def _read(graph: StoredGraph, collect: Callable[[Edges], None]) -> None:
    scan_batches(opened(graph), collect, "Reading the graph", min(READERS, default_threads()))


def _joined(*batches: Edges) -> Edges:
    return Edges(*map(np.concatenate, zip(*batches, strict=True)))
