"""The writer of a build whose output is NSL's TSV. Its tasks write Parquet parts, as any do."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.execute.budget import Budget, release_memory
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import check_node_count
from graphbuild.export.tsv import TsvFormat
from graphbuild.graph.edges import Edges
from graphbuild.graph.manifest import Manifest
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
        tsv = self._format(vectors)
        tsv.check_ids(vectors.sides)
        self._edge_bytes = tsv.least_bytes(1)
        del tsv
        release_memory()

    def text_bytes(self, edges: int) -> int:
        """The least that the TSV of this many edges takes, on top of their parts."""
        return self._edge_bytes * edges

    def commit(
        self, vectors: Vectors, parts: Parts, done: Mapping[str, Done], summary: dict[str, Any]
    ) -> Manifest:
        """Scores every edge again in float64, which six true decimals need, and prints it."""
        release_memory()
        tsv, metric = self._format(vectors), metric_named(self.settings.metric_name)
        # The allocator keeps some of what the join used, so only half of the rest counts as free.
        rows = vectors.rows.held(2 * vectors.rows.nbytes < tsv.spare_bytes)
        tasks = [done[task] for task in sorted(done)]
        total = sum(task.edges for task in tasks)
        self.check_room(tsv.least_bytes(total))

        def score(edges: Edges) -> np.ndarray:
            return metric.scores(rows, edges.src, edges.dst)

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
        return cast(Manifest, from_json(to_json(manifest)))

    def graph(self, manifest: Manifest) -> Graph:
        return TsvGraph(open_folder(self._path), manifest)

    def _format(self, vectors: Vectors) -> TsvFormat:
        settings, ids = self.settings, vectors.nodes_file
        directed = bool(settings.k) and not settings.mutual
        metric, budget = metric_named(settings.metric_name), Budget.of(settings)
        return TsvFormat(ids, vectors.count, directed, metric, budget, settings.tuning)
