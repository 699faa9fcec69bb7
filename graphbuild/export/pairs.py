"""A few edges of a graph to look at: those of one row, or those near a weight.

Edges hold scores until `neighbors` or `described` hands them to the user.
"""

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
from graphbuild.graph.reader import StoredGraph, as_score, nodes_file
from graphbuild.markup import as_text
from graphbuild.metrics import metric_of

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


def described(graph: StoredGraph, edges: Edges, texts: Texts | None) -> list[dict[str, Any]]:
    """Each edge's IDs and weight, and with `texts` those of its ends. Binary IDs become text."""
    nodes = np.stack(edges[:2], axis=1).ravel()
    ids = [as_text(id) if isinstance(id, bytes) else id for id in ids_of(graph, nodes).to_pylist()]
    weights = turned(edges, metric_of(graph.manifest)).weight
    columns = {"src": ids[::2], "dst": ids[1::2], "weight": weights.tolist()}
    if texts:
        values = texts.of(nodes)
        columns |= {"src_text": values[::2], "dst_text": values[1::2]}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _read(graph: StoredGraph, collect: Callable[[Edges], None]) -> None:
    scan_batches(opened(graph), collect, "Reading the graph", min(READERS, default_threads()))


def _joined(*batches: Edges) -> Edges:
    return Edges(*map(np.concatenate, zip(*batches, strict=True)))
