"""Connected components: the groups that chains of edges form."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuild.config import Settings
from graphbuild.execute.budget import Budget
from graphbuild.export.ids import ids_in
from graphbuild.export.node_table import column, numbered, write_rows
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import SCAN_BYTES, opened, scan_batches
from graphbuild.graph.decoding import reading_bytes
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import StoredGraph, node_batches, nodes_file, sides_of
from graphbuild.native import _export, _io
from graphbuild.sources.records.ids import Kind
from graphbuild.sources.tables.columns import ids_of


def write_groups(graph: Any, output: Any, settings: Settings) -> dict[str, Any]:
    """Writes one Parquet row per node, in node order: `id`, `group`, `size` and `first`."""
    graph = opened(graph)
    held = 17 * graph.num_nodes + reading_bytes(nodes_file(graph))
    budget = Budget.of(settings).take(held, SCAN_BYTES)
    with ExportOutput(output, settings, sources=[graph.path]) as out:
        roots, sizes = _components(graph, budget.threads_for(SCAN_BYTES))
        with out.create() as file:
            write_rows(file, _rows(graph, roots, sizes), "Writing groups", graph.num_nodes)
        out.publish()
    groups = int(np.count_nonzero(sizes))
    return {
        "path": out.name,
        "nodes": graph.num_nodes,
        "groups": groups,
        "largest": int(sizes.max(initial=0)),
    }


def _components(graph: StoredGraph, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each node's lowest connected node, and the size of the component at that node."""
    roots, lock = np.arange(graph.num_nodes, dtype=np.int32), threading.Lock()

    def unite(edges: Edges) -> None:
        with lock:  # Decoding takes longer than this, and runs on every thread.
            _export.unite(roots, edges.src, edges.dst)

    scan_batches(graph, unite, "Grouping", threads, weights=False)
    sizes = np.zeros_like(roots)
    _export.flatten(roots, sizes)
    return roots, sizes


def _numbers(graph: StoredGraph, roots: np.ndarray) -> np.ndarray:
    """At each root, the least hash of its members' IDs. No other row, and no order, changes it."""
    numbers, sides = np.full(len(roots), np.iinfo(np.int64).max), sides_of(graph)
    for start, some in numbered(filter(len, ids_in(nodes_file(graph)))):
        ids, nodes = ids_of(some).as_kind(Kind.BINARY), np.arange(start, start + len(some))
        # The two sets may share IDs.
        hashes = _io.hash_ids(ids.offsets, ids.data) * np.where(sides.of(nodes), 3, 1).astype("u8")
        np.minimum.at(numbers, roots[nodes], (hashes >> np.uint64(1)).view(np.int64))
    return numbers


def _rows(graph: StoredGraph, roots: np.ndarray, sizes: np.ndarray) -> Iterator[pa.RecordBatch]:
    numbers = _numbers(graph, roots)
    for start, nodes in numbered(node_batches(graph)):
        first = roots[start : start + len(nodes)]
        columns = {
            "id": nodes["id"],
            "group": column(numbers[first]),
            "size": column(sizes[first]),
            "first": column(first),
        }
        if "side" in nodes.schema.names:
            columns["side"] = nodes["side"]
        yield pa.record_batch(columns)
