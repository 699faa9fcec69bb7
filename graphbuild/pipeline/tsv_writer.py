"""The writer of a build whose output is NSL's TSV. Its tasks write Parquet parts, as any do."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.execute.budget import Budget, release_memory
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import check_node_count
from graphbuild.export.tsv import TsvFormat
from graphbuild.graph.edges import Edges
from graphbuild.graph.manifest import is_directed
from graphbuild.graph.parts import Done, Parts
from graphbuild.metrics import metric_named
from graphbuild.pipeline.graph import Graph
from graphbuild.storage import Location, open_folder
from graphbuild.storage.records import from_json, to_json
from graphbuild.vectors.staged import Vectors
from graphbuild.version import __version__


class TsvGraph(Graph):
    """The counts and manifest of a graph that is stored only as a TSV."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"{self.path} is a TSV. Read it with graphbuild.nsl.read_tsv_graph, or build to a "
            "folder, from which `graphbuild export` writes a TSV too."
        )

    edges = nodes = to_knn = to_scipy = to_pyg = save = _part_file = _nodes_file = _refuse


class TsvWriter(ExportOutput):
    """Has the `begin` and `commit` of `GraphWriter`."""

    def __init__(self, output: Location, settings: Settings) -> None:
        self._path = output
        super().__init__(output, settings)

    def begin(self, vectors: Vectors, key: str) -> None:
        """Refuses IDs that a TSV cannot hold. They are not kept in memory during the search."""
        check_node_count(vectors.count)
        self._edge_bytes = self._format(vectors, vectors.side_start).least_bytes(1)
        release_memory()

    def text_bytes(self, edges: int) -> int:
        """The least that the TSV of this many edges takes, on top of their parts."""
        return self._edge_bytes * edges

    def commit(
        self, vectors: Vectors, parts: Parts, done: Mapping[str, Done], summary: dict[str, Any]
    ) -> dict[str, Any]:
        """Scores every edge again in float64, which six true decimals need, and prints it."""
        release_memory()
        tsv, metric = self._format(vectors, None), metric_named(self.settings.metric_name)
        # The allocator keeps some of what the join used, so only half of the rest counts as free.
        rows = vectors.rows.held(2 * vectors.rows.nbytes < tsv.spare_bytes)
        tasks = [done[task] for task in sorted(done)]
        total = sum(task.edges for task in tasks)
        self.check_room(tsv.least_bytes(total))

        def score(edges: Edges) -> np.ndarray:
            return metric.flipped(metric.scores(rows, edges.src, edges.dst))

        with self.create() as file:
            batches = (edges for task in tasks for edges in parts.read(task, weights=False))
            written = tsv.write(file, batches, total, score)
        size = self.publish()
        manifest = {
            **summary,
            "format": "tsv",
            "graphbuild_version": __version__,
            "nodes": vectors.count,
            "edges": written,
            "parts": [
                {"name": Path(self.name).name, "edges": written, "bytes": size, "crc32c": None}
            ],
        }
        return from_json(to_json(manifest)) or {}

    def graph(self, manifest: dict[str, Any]) -> Graph:
        return TsvGraph(open_folder(self._path), manifest)

    def _format(self, vectors: Vectors, side_start: int | None) -> TsvFormat:
        budget, tuning = Budget.of(self.settings), self.settings.tuning
        directed = is_directed({"settings": vars(self.settings)})
        how = side_start, directed, metric_named(self.settings.metric_name), budget, tuning
        return TsvFormat(vectors.nodes_file, vectors.count, *how)
