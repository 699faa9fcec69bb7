"""The exports that list the edges by their IDs."""

from collections.abc import Iterator

import pyarrow as pa

from graphbuild.execute.budget import Budget
from graphbuild.export.ids import ids_in, names_bytes
from graphbuild.export.node_table import column, write_rows
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import SCAN_BYTES, check_edge_count, stored_edges
from graphbuild.export.tsv import TsvFormat
from graphbuild.graph.decoding import joined, reading_bytes
from graphbuild.graph.edges import Edges, turned
from graphbuild.graph.reader import StoredGraph, nodes_file, part_names, sides_of
from graphbuild.metrics import metric_of
from graphbuild.sources.tables.columns import ids_of

_GROUP_BYTES = 8 << 20  # Of a row group, before it is compressed.


def _write_tsv(graph: StoredGraph, out: ExportOutput, budget: Budget) -> None:
    metric, tuning = metric_of(graph.manifest), out.settings.tuning
    tsv = TsvFormat(nodes_file(graph), graph.num_nodes, graph.directed, metric, budget, tuning)
    tsv.check_ids(sides_of(graph))
    out.check_room(tsv.least_bytes(graph.num_edges))
    with out.create() as file:
        batches = stored_edges(graph, part_names(graph))
        written = tsv.write(file, batches, graph.num_edges, lambda e: e.weight.astype("float64"))
    check_edge_count(graph, written)


def _write_parquet(graph: StoredGraph, out: ExportOutput, budget: Budget) -> None:
    """The IDs are held twice while they are joined into one array."""
    ids = nodes_file(graph)
    budget.take(2 * names_bytes(ids, graph.num_nodes) + reading_bytes(ids), SCAN_BYTES)
    out.check_room(4 * graph.num_edges)
    names, metric = joined(pa.chunked_array(ids_in(ids))), metric_of(graph.manifest)
    step = 1 + _GROUP_BYTES // (8 + 2 * _longest(names))

    def batches() -> Iterator[pa.RecordBatch]:
        none = Edges.joined([])
        written = 0
        for edges in stored_edges(graph, part_names(graph)) if graph.num_edges else [none]:
            for at in range(0, max(1, len(edges.src)), step):
                src, dst, weights = map(column, turned(edges.only(slice(at, at + step)), metric))
                yield pa.record_batch(
                    [names.take(src), names.take(dst), weights], list(Edges._fields)
                )
            written += len(edges.src)
        check_edge_count(graph, written)

    with out.create() as file:
        write_rows(file, batches(), "Writing edges", graph.num_edges)


def _longest(ids: pa.Array) -> int:
    return 8 if ids.type == pa.int64() else int(ids_of(ids).lengths.max(initial=0))


EDGE_LISTS = {"tsv": _write_tsv, "parquet": _write_parquet}
