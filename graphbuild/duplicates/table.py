"""Writes the result of `dedup`: a row for each node, with what it is a duplicate of."""

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.duplicates import greedy, matches
from graphbuild.duplicates.copies import Copies
from graphbuild.duplicates.crowds import Crowds
from graphbuild.duplicates.pairs import Pairs
from graphbuild.execute.budget import Budget, release_memory
from graphbuild.export.ids import ids_at, ids_in
from graphbuild.export.node_table import column, numbered, write_rows
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import SCAN_BYTES
from graphbuild.graph.decoding import reading_bytes
from graphbuild.graph.edges import turned
from graphbuild.graph.reader import StoredGraph, as_weight, nodes_file, sides_of
from graphbuild.progress import log
from graphbuild.sources.files.file import File
from graphbuild.sources.tables.columns import ids_of
from graphbuild.storage.checksums import StoredFile
from graphbuild.units import counted

SUMMARY = b"graphbuild.dedup"  # The key in the schema's metadata.
# A build warns of copies and of isolated rows. To `dedup` they are the answer, and no fault.
_EXPECTED = ("copies", "isolated_nodes")
_NODE_BYTES = 44  # The most held for a row: while the ranks are sorted, or matches are found.


def room_for_dedup(budget: Budget, nodes: int, ids: StoredFile) -> Budget:
    """The budget that is left for reading edges, once every row has its rank and its match."""
    # The matches' IDs are read last, and are held twice while they are joined into one array.
    working = max(greedy.LEAST_BYTES, SCAN_BYTES + 2 * ids.bytes + reading_bytes(ids))
    return budget.take(_NODE_BYTES * nodes, working)


def write_dedup(
    pairs: Pairs,
    ranks: np.ndarray,
    copies: Copies,
    crowds: Crowds | None,
    out: ExportOutput,
    budget: Budget,
) -> dict[str, Any]:
    """Writes the table's draft and returns its summary. `budget` comes from `room_for_dedup`."""
    graph, threads = pairs.graph, budget.threads_for(SCAN_BYTES)
    release_memory()
    if sides_of(graph).are_two:
        found = matches.in_second_set(pairs, threads)
    else:
        first_edges = out.settings.tuning.dedup_edges
        found = greedy.matches_of(pairs, ranks, copies, crowds, budget, first_edges)
    release_memory()
    summary, ids = summary_of(found, as_weight(graph, pairs.threshold), graph), nodes_file(graph)
    write_table(found, ids, partial(ids_at, ids), summary, out)
    return summary


def summary_of(
    found: matches.Matches, threshold: float, graph: StoredGraph | None
) -> dict[str, Any]:
    """`graph` has the pairs that were searched for, unless that was an exact search of an index."""
    rows, dropped = len(found.nodes), int(np.count_nonzero(found.nodes != matches.NONE))
    notes = graph.manifest["diagnostics"] if graph else []
    left = _most_pairs_left(graph, rows - dropped) if graph else 0
    if graph and left:
        two_sets = sides_of(graph).are_two
        log.warning(
            "The search was approximate, with a recall of %.4f. So up to %s that reach the "
            "threshold may be left %s (at 95%% confidence). An exact search leaves none.",
            math.floor(graph.recall * 1e4) / 1e4,
            counted(left, "pair"),
            "between kept rows and the second set" if two_sets else "among the kept rows",
        )
    return {
        "nodes": rows,
        "kept": rows - dropped,
        "duplicates": dropped,
        "threshold": threshold,
        "recall": graph.recall if graph else 1.0,
        "pairs_left": left,
        "diagnostics": [note for note in notes if note["kind"] not in _EXPECTED],
    }


def write_table(
    found: matches.Matches,
    ids: StoredFile,
    names: Callable[[np.ndarray], pa.Array],
    summary: dict[str, Any],
    out: ExportOutput,
) -> None:
    """Writes the output's draft. `ids` lists the rows, and `names` gives ascending matches' IDs."""
    with out.create() as file:
        write_rows(file, _rows(found, ids, names, summary), "Writing rows", len(found.nodes))


def is_dedup(file: File) -> bool:
    """Whether `dedup` wrote this file."""
    with file.open() as stream:
        try:
            return SUMMARY in (pq.read_schema(stream).metadata or {})
        except (pa.ArrowException, OSError):
            return False


def _most_pairs_left(graph: StoredGraph, kept: int) -> int:
    """The most duplicate pairs that may remain. Each is an edge that the search missed."""
    sides, low = sides_of(graph), graph.recall_low
    possible = kept * len(sides.right) if sides.are_two else math.comb(kept, 2)
    return min(possible, math.ceil(graph.num_edges * (1 / low - 1) - 1e-6)) if low else possible


def _rows(
    found: matches.Matches,
    ids: StoredFile,
    names: Callable[[np.ndarray], pa.Array],
    summary: dict[str, Any],
) -> Iterator[pa.RecordBatch]:
    originals = np.unique(found.nodes[found.nodes != matches.NONE])
    their_ids = names(originals)
    for start, own in numbered(ids_in(ids)):
        _, nodes, weights = turned(found.edges(start, start + len(own)), found.metric)
        if own.type != their_ids.type:  # Two sets' IDs have the type that holds both.
            own = ids_of(own).as_kind(ids_of(their_ids).kind).to_arrow()
        dropped = nodes != matches.NONE
        places = column(originals.searchsorted(nodes), dropped)
        columns = {
            "id": own[: len(nodes)],
            "keep": column(~dropped),
            "duplicate_of": their_ids.take(places).cast(own.type),
            "weight": column(weights, dropped),
        }
        yield pa.record_batch(columns).replace_schema_metadata({SUMMARY: json.dumps(summary)})
        if start + len(own) >= len(found.nodes):  # The second set's rows are not listed.
            return
