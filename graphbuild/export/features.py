"""Node features from the inputs of a build, checked to be the graph's nodes in its order."""

from dataclasses import astuple
from pathlib import Path
from typing import Any

from graphbuild.errors import InputError
from graphbuild.execute.threads import Threads
from graphbuild.export.allowance import Allowance
from graphbuild.export.ids import names_of, shown, staged_ids
from graphbuild.export.npy_file import NpyFile
from graphbuild.graph.reader import Graph, node_batches
from graphbuild.progress import Progress, log
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.vectors.stage import stage
from graphbuild.vectors.table import Table

_REMEDY = "Give the inputs of the build, in the same order."
_SETTINGS = ("id_feature_name", "embedding_feature_name", "on_duplicate_id", "on_bad_record")


class Features:
    def __init__(self, graph: Graph, inputs: Any, against: Any, options: ReadOptions | None):
        """Fails early on inputs that are absent or of the wrong kind."""
        self._graph, self._options = graph, _as_built(graph, options or ReadOptions())
        two_sets = graph.manifest.get("side_start") is not None
        if two_sets and against is None:
            raise InputError(
                "This graph joins two sets. Give the second too, with --against; "
                "or give to_pyg one array that has the rows of both."
            )
        if against is not None and not two_sets:
            raise InputError("This graph was built from one set. Leave --against out.")
        self._sources = resolve(inputs)
        self._against = None if against is None else resolve(against)

    @property
    def paths(self) -> list[str]:
        return [source.name for source in (*self._sources, *(self._against or ()))]

    def read(self, folder: Path, allowance: Allowance) -> Table:
        """Row n is the vector of node n as given, which is not centred."""
        graph, threads = self._graph, Threads(allowance.threads)
        room = allowance.less(0, 32_000_000).room
        vectors = stage(
            self._sources, self._against, self._options, folder, threads, center=False, memory=room
        )
        if vectors.count != graph.num_nodes:
            raise InputError(
                f"The inputs have {vectors.count:,} rows, and the graph has "
                f"{graph.num_nodes:,} nodes. {_REMEDY}"
            )
        ours = names_of((nodes["id"] for nodes in node_batches(graph)), allowance)
        theirs = names_of(staged_ids(vectors), allowance.less(ours.nbytes))
        node = ours.first_difference(theirs)
        if node < graph.num_nodes:
            raise InputError(
                f"Node {node} has the ID {shown(ours[node])} in the graph, but "
                f"{shown(theirs[node])} in the inputs. {_REMEDY}"
            )
        centred = graph.manifest.get("settings", {}).get("center")
        if not centred and vectors.digest != graph.manifest.get("input_digest"):
            log.warning(
                "The inputs have the graph's IDs, but not the vectors it was built from. They are "
                "used as given; if the IDs are row numbers, check that the order is the same."
            )
        return vectors.rows


def _as_built(graph: Graph, options: ReadOptions) -> ReadOptions:
    """An option that is left at its default takes the build's value."""
    built = graph.manifest.get("settings", {})
    given = zip(_SETTINGS, astuple(options), astuple(ReadOptions()), strict=True)
    return ReadOptions(*(built.get(key, own) if own == usual else own for key, own, usual in given))


def write_features(rows: Table, path: Path) -> None:
    file = NpyFile(path, "float32", (rows.count, rows.width))
    with Progress("Writing features", rows.count, "rows") as progress:
        for start, stop in rows.spans():
            file.write(start * rows.width, rows.read(start, stop))
            progress.advance(stop - start)
