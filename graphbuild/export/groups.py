"""Connected components: the groups of near-duplicates, and the one node of each to keep."""

import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.config import Settings
from graphbuild.execute.budget import Budget
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import SCAN_BYTES, opened, scan
from graphbuild.graph.decoding import reading_bytes
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import StoredGraph, node_batches, nodes_file
from graphbuild.native import _export
from graphbuild.progress import Progress


def write_groups(graph: Any, output: Any, settings: Settings) -> dict[str, Any]:
    """Writes one Parquet row per node, in node order: `id`, `group`, `size` and `keep`."""
    graph = opened(graph)
    held = 9 * graph.num_nodes + reading_bytes(nodes_file(graph))
    budget = Budget.of(settings).take(held, SCAN_BYTES)
    with ExportOutput(output, settings, sources=[graph.path]) as out:
        roots, sizes = _components(graph, budget.threads_for(SCAN_BYTES))
        with out.create() as file:
            _write_rows(graph, roots, sizes, file)
        out.publish()
    groups = int(np.count_nonzero(sizes))
    return {
        "path": out.name,
        "nodes": graph.num_nodes,
        "groups": groups,
        "duplicates": graph.num_nodes - groups,
        "largest": int(sizes.max(initial=0)),
    }


def _components(graph: StoredGraph, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each node's lowest connected node, and the size of the component at that node."""
    roots, lock = np.arange(graph.num_nodes, dtype=np.int32), threading.Lock()

    def unite(batches: Iterator[Edges]) -> None:
        for edges in batches:
            with lock:  # Decoding takes longer than this, and runs on every thread.
                _export.unite(roots, edges.src, edges.dst)

    scan(graph, unite, "Grouping", threads, weights=False)
    sizes = np.zeros_like(roots)
    _export.flatten(roots, sizes)
    return roots, sizes


def _write_rows(graph: StoredGraph, roots: np.ndarray, sizes: np.ndarray, file: BinaryIO) -> None:
    writer, start = None, 0
    with Progress("Writing groups", graph.num_nodes, "rows") as progress:
        try:
            for nodes in node_batches(graph):
                group = roots[start : start + len(nodes)]
                keep = group == np.arange(start, start + len(nodes))
                columns = {
                    "id": nodes["id"],
                    "group": _column(pa.int32(), group, len(group)),
                    "size": _column(pa.int32(), sizes[group], len(group)),
                    "keep": _column(pa.bool_(), np.packbits(keep, bitorder="little"), len(group)),
                }
                if "side" in nodes.schema.names:
                    columns["side"] = nodes["side"]
                rows = pa.record_batch(columns)
                writer = writer or pq.ParquetWriter(file, rows.schema, use_dictionary=False)
                writer.write_batch(rows)
                start += len(nodes)
                progress.advance(len(nodes))
        finally:
            if writer:
                writer.close()


def _column(kind: pa.DataType, values: np.ndarray, count: int) -> pa.Array:
    """`pa.array` without its import of pandas."""
    return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(values)])
