"""Reads a finished graph.

Its files hold weights, as users see them. Code that ranks or compares edges takes scores, of which
the higher is always the better: a distance changes its sign. This module turns one into the other.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from graphbuild.errors import GraphBuildError, InputError, raise_if_exhausted
from graphbuild.graph.decoding import BATCH_EDGES, BATCH_NODES, joined, read_batches, read_edges
from graphbuild.graph.edges import Edges, turned
from graphbuild.graph.manifest import (
    EDGES,
    FINGERPRINTS,
    MANIFEST,
    NODES,
    Manifest,
    Part,
    check_manifest,
    is_directed,
    read_manifest,
    sides_in,
)
from graphbuild.graph.parts import Done, Parts
from graphbuild.lazy import lazy
from graphbuild.metrics import metric_of
from graphbuild.sides import Sides
from graphbuild.storage import Folder, Location, open_folder
from graphbuild.storage.checksums import StoredFile
from graphbuild.storage.folder import WORK, LocalFolder
from graphbuild.storage.index_names import INDEX_MANIFEST

if TYPE_CHECKING:
    import pyarrow as pa


class StoredGraph:
    """A graph's folder and manifest. Edges are read only when asked for.

    Each file is compared with its checksum when it is read, and damage raises GraphBuildError.
    """

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder = folder
        self.manifest = manifest
        self.path: Path | str = folder.path if isinstance(folder, LocalFolder) else str(folder)
        self.num_nodes: int = manifest["nodes"]
        self.num_edges: int = manifest["edges"]
        self.directed: bool = is_directed(manifest)
        self.method: str = manifest.get("method", "exact")
        self.recall: float = manifest.get("recall", 1.0)
        self.recall_low: float = manifest.get("recall_low", self.recall)
        self.recall_high: float = manifest.get("recall_high", self.recall)

    def edges(
        self, *, ids: bool = False, batch_size: int = BATCH_EDGES
    ) -> Iterator["pa.RecordBatch"]:
        """Each edge once, in batches of at most `batch_size` rows of `src`, `dst` and `weight`.

        `src` and `dst` are node numbers, or with `ids` the original IDs, which are then all held
        in memory.
        """
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        batches = (
            batch
            for part in self._parts.values()
            if part.edges
            for batch in read_batches(part_file(self, part.name), batch_size)
        )
        return with_ids(batches, self) if ids else batches

    def nodes(self) -> "pa.Table":
        """Row n holds `node` n and its original `id`."""
        import pyarrow as pa

        return pa.Table.from_batches(node_batches(self))

    @lazy
    def _parts(self) -> dict[str, Part]:
        return {
            entry["name"]: Part(entry["name"], entry["edges"], entry["bytes"], entry["crc32c"])
            for entry in self.manifest["parts"]
        }

    def _part_file(self, part: Part) -> StoredFile:
        return StoredFile(self._folder, f"{EDGES}/{part.name}", part.bytes, part.crc32c)

    def _nodes_file(self) -> StoredFile:
        entry = self.manifest["nodes_file"]
        return StoredFile(self._folder, NODES, entry["bytes"], entry["crc32c"])


class UnpublishedGraph(StoredGraph):
    """The edges that a search has found, where its tasks left them."""

    def __init__(
        self, nodes: int, nodes_file: StoredFile, parts: Parts, done: dict[str, Done], facts: Any
    ) -> None:
        files = [file for task in done.values() for file in task.files]
        counts = {"nodes": nodes, "edges": sum(file.edges for file in files)}
        manifest = facts | counts | {"parts": [file._asdict() for file in files]}
        super().__init__(parts.folder, cast(Manifest, manifest))
        self._nodes, self._stored = nodes_file, parts.stored

    def _part_file(self, part: Part) -> StoredFile:
        return self._stored(part)

    def _nodes_file(self) -> StoredFile:
        return self._nodes


def open_stored(path: Location) -> StoredGraph:
    """The graph in a folder or at a URL. Reads only its manifest."""
    folder = open_folder(path)
    try:
        manifest = read_manifest(folder)
        if manifest is None:
            raise _why_no_graph(folder)
    except OSError as error:
        raise_if_exhausted(error)
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from error
    check_manifest(folder, manifest)
    return StoredGraph(folder, manifest)


def sides_of(graph: StoredGraph) -> Sides:
    return sides_in(graph.manifest)


def as_score(graph: StoredGraph, weight: float) -> float:
    """A weight or a threshold that a user gave for this graph, as a score."""
    return metric_of(graph.manifest).flipped(weight)


def as_weight(graph: StoredGraph, score: float) -> float:
    """A score as it is shown to users. `edges.turned` does the same for a batch of edges."""
    return metric_of(graph.manifest).flipped(score)


def threshold_of(graph: StoredGraph) -> float:
    """The threshold of the graph's build as a score, or minus infinity if it had none."""
    threshold = graph.manifest["settings"]["similarity_threshold"]
    return -math.inf if threshold is None else as_score(graph, threshold)


def least_score(graph: StoredGraph) -> float:
    """The score that every edge reaches: the threshold, unless `min_neighbors` adds weaker ones."""
    return -math.inf if graph.manifest["settings"].get("min_neighbors") else threshold_of(graph)


def part_names(graph: StoredGraph) -> list[str]:
    return list(graph._parts)


def part_file(graph: StoredGraph, name: str) -> StoredFile:
    return graph._part_file(graph._parts[name])


def nodes_file(graph: StoredGraph) -> StoredFile:
    return graph._nodes_file()


def fingerprints_file(graph: StoredGraph) -> StoredFile | None:
    """Older releases may leave such a file behind, or copy a graph without it."""
    entry = graph.manifest.get("fingerprints_file")
    if not entry or not graph._folder.is_file(FINGERPRINTS):
        return None
    return StoredFile(graph._folder, FINGERPRINTS, entry["bytes"], entry["crc32c"])


def read_part(graph: StoredGraph, name: str, weights: bool = True) -> Iterator[Edges]:
    """The edges of one part, with their weights as they are stored."""
    return read_edges(part_file(graph, name), weights)


def read_scores(graph: StoredGraph, name: str, weights: bool = True) -> Iterator[Edges]:
    """The edges of one part, with scores in place of their weights."""
    metric = metric_of(graph.manifest)
    return (turned(edges, metric) for edges in read_part(graph, name, weights))


def node_batches(graph: StoredGraph) -> Iterator["pa.RecordBatch"]:
    """The rows of nodes.parquet: at least one batch, even if there is no node."""
    return read_batches(nodes_file(graph), BATCH_NODES)


def with_ids(batches: Iterator["pa.RecordBatch"], graph: StoredGraph) -> Iterator["pa.RecordBatch"]:
    import pyarrow as pa

    ids = joined(graph.nodes()["id"])
    for batch in batches:
        src, dst, weight = batch.columns
        yield pa.record_batch([ids.take(src), ids.take(dst), weight], names=batch.schema.names)


def _why_no_graph(folder: Folder) -> GraphBuildError:
    names = folder.names()
    if INDEX_MANIFEST in names:
        return InputError(f"{folder} is an index. Make a graph of it with `graphbuild build`.")
    if WORK in names:
        return InputError(
            f"{folder} holds an unfinished build and no graph yet. "
            "If the build has stopped, run the same command again to finish it."
        )
    if {MANIFEST, NODES, EDGES} <= set(names):
        return GraphBuildError(f"{folder}/{MANIFEST} is damaged, or is not a graph's manifest.")
    if folder.is_file():
        return InputError(f"{folder} is a file. Give the graph's folder, which holds {MANIFEST}.")
    if names:
        return InputError(f"{folder} is not a graph: it has no {MANIFEST} from graphbuild.")
    return InputError(f"{folder}: there is no graph here; the folder is empty or does not exist.")
