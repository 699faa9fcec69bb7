"""Node features from the inputs of a build, checked to be the graph's nodes in its order."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.execute.budget import Budget, release_memory
from graphbuild.execute.threads import Threads
from graphbuild.export.ids import ids_in, names_of, shown
from graphbuild.export.inputs import BuildInputs
from graphbuild.export.npy_file import NpyFile, sizes_of
from graphbuild.graph.decoding import reading_bytes
from graphbuild.graph.reader import StoredGraph, nodes_file
from graphbuild.progress import Progress
from graphbuild.staging.labels import Rules
from graphbuild.staging.own_files import OwnFiles
from graphbuild.staging.schedule import TASK_MEMORY
from graphbuild.staging.stage import stage
from graphbuild.vectors.table import Table

_REMEDY = "Give the inputs of the build, in the same order."


class Features:
    def __init__(self, graph: StoredGraph, inputs: Any, settings: Settings, is_ours: OwnFiles):
        """Fails early on inputs that are absent or of the wrong kind."""
        self._graph, self.inputs = graph, BuildInputs(graph, inputs, settings, is_ours)

    def read(self, folder: Path, budget: Budget) -> Table:
        """Stages the inputs. Row n of the table is the vector of node n, without centering."""
        graph, threads = self._graph, Threads(budget.threads)
        budget.take(0, TASK_MEMORY + reading_bytes(nodes_file(graph)))
        first, *others = self.inputs.sets
        second = others[0] if others else None
        options = self.inputs.options  # The labels matter only where a null one drops its row.
        rules = Rules(
            options.labels if options.labels and options.on_bad_record == "skip" else None
        )
        staged = partial(stage, first, second, options, folder, threads, budget, rules=rules)
        vectors = staged()
        release_memory()
        if vectors.count != graph.num_nodes:
            raise InputError(
                f"The inputs have {vectors.count:,} rows, and the graph has "
                f"{graph.num_nodes:,} nodes. {_REMEDY}"
            )
        _check_same_ids(ids_in(nodes_file(graph)), ids_in(vectors.nodes_file))
        same = vectors.digest == graph.manifest.get("input_digest")
        if not same and vectors.numbered and vectors.rows.dim == graph.manifest.get("dim"):
            raise InputError(
                "The inputs have other vectors than the graph was built from, or have them in "
                f"another order, and no ID tells the rows apart. {_REMEDY} For other features, "
                "give them the nodes' numbers as IDs, with --ids."
            )
        # Sparse rows have a digest of their own, so they are checked before they are made dense.
        return (staged(dense_for="node features") if vectors.rows.sparse else vectors).rows


def _check_same_ids(ours: Iterator[pa.Array], theirs: Iterator[pa.Array]) -> None:
    """Raises at the first ID that differs. Both give equally many, in batches of any sizes."""
    node, rest = 0, pa.nulls(0)
    for ids in ours:
        while len(ids):
            rest = rest if len(rest) else next(theirs)
            count = min(len(ids), len(rest))
            stored, given = names_of([ids[:count]]), names_of([rest[:count]])
            if (at := stored.first_difference(given)) < count:
                raise InputError(
                    f"Node {node + at} has the ID {shown(stored[at])} in the graph, but "
                    f"{shown(given[at])} in the inputs. {_REMEDY}"
                )
            node, ids, rest = node + count, ids[count:], rest[count:]


def write_features(rows: Table, path: Path) -> dict[Path, int]:
    file = NpyFile(path, "float32", (rows.count, rows.width))
    with Progress("Writing features", rows.count, "rows") as progress:
        for start, stop in rows.spans():
            file.write(start * rows.width, rows.read(start, stop))
            progress.advance(stop - start)
    return sizes_of(file)
