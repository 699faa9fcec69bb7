"""The writer of a build whose output is NSL's TSV.

Tasks write Parquet parts to `OUTPUT.partial/` through a `GraphWriter`, so a killed build resumes.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from graphbuild import __version__
from graphbuild.budget import release_memory
from graphbuild.edges import Edges
from graphbuild.errors import InputError
from graphbuild.export.allowance import Allowance
from graphbuild.export.output import BUILD, Output
from graphbuild.export.scan import check_node_count
from graphbuild.export.tsv import TsvFormat
from graphbuild.graph.manifest import EDGES, from_json, to_json
from graphbuild.graph.parts import Done, Parts
from graphbuild.graph.reader import Graph
from graphbuild.graph.writer import GraphWriter, staged_nodes
from graphbuild.storage import Location, is_url, open_folder
from graphbuild.storage.urls import Url
from graphbuild.vectors.staged import Vectors


class TsvGraph(Graph):
    """The counts and manifest of a graph that is stored only as a TSV."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"{self.path} is a TSV. Read it with graphbuild.nsl.read_tsv_graph, or build to a "
            "folder, from which `graphbuild export` writes a TSV too."
        )

    edges = nodes = to_scipy = to_pyg = _refuse


class TsvWriter:
    """Has `GraphWriter`'s interface. `memory` and `threads` are the build's."""

    scratch: Path

    def __init__(
        self,
        output: Location,
        *,
        overwrite: bool = False,
        scratch: Location | None = None,
        memory: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.file, self._allowance = output, Allowance.of(memory, threads)
        with ExitStack() as stack:
            self._output = Output(output, overwrite=overwrite, scratch=scratch)
            stack.enter_context(self._output)
            work = _below(self._output.work_path, BUILD)
            self._work = stack.enter_context(GraphWriter(work, overwrite=False, scratch=scratch))
            self._open = stack.pop_all()
        self.scratch = self._work.scratch

    def __enter__(self) -> "TsvWriter":
        return self

    def __exit__(self, *error: Any) -> None:
        self._open.__exit__(*error)

    def free_bytes(self) -> int | None:
        return self._work.free_bytes()

    def text_bytes(self, edges: int) -> int:
        """The least that the TSV of this many edges takes, on top of their parts."""
        return self._edge_bytes * edges

    def witness(self) -> Callable[[], None]:
        return self._work.witness()

    def begin(self, vectors: Vectors, settings: dict[str, Any]) -> None:
        """Refuses IDs that a TSV cannot hold. They are not kept in memory during the join."""
        check_node_count(vectors.count)
        tsv = TsvFormat(staged_nodes(vectors), vectors.count, vectors.side_start, self._allowance)
        self._edge_bytes = tsv.least_bytes(1)
        del tsv
        release_memory()
        self._work.begin(vectors, settings)

    def save(self, name: str, data: bytes) -> None:
        self._work.save(name, data)

    def load(self, name: str) -> bytes | None:
        return self._work.load(name)

    def parts(self, name: str = EDGES) -> Parts:
        return self._work.parts(name)

    def commit(
        self, vectors: Vectors, parts: Parts, done: Mapping[str, Done], summary: dict[str, Any]
    ) -> Graph:
        """Scores every edge again in float64, which six true decimals need, and prints it."""
        from graphbuild.backends.cpu import cosines

        release_memory()
        tsv = TsvFormat(staged_nodes(vectors), vectors.count, None, self._allowance)
        # The allocator keeps some of what the join used, so only half of the rest counts as free.
        rows = vectors.rows
        rows = rows if rows.resident else rows.held(2 * rows.nbytes < tsv.spare_bytes)
        tasks = [done[task] for task in sorted(done)]
        total = sum(task.edges for task in tasks)
        self._output.check_room(tsv.least_bytes(total))

        def score(edges: Edges) -> np.ndarray:
            return np.asarray(cosines(rows, edges.src, edges.dst))

        with self._output.create() as file:
            batches = (edges for task in tasks for edges in parts.read(task, weights=False))
            written = tsv.write(file, batches, total, score)
        size = self._output.publish()
        self._work.discard()
        manifest = {
            **summary,
            "format": "tsv",
            "graphbuild_version": __version__,
            "nodes": vectors.count,
            "edges": written,
            "parts": [
                {
                    "name": Path(self._output.name).name,
                    "edges": written,
                    "bytes": size,
                    "crc32c": None,
                }
            ],
        }
        return TsvGraph(open_folder(self.file), from_json(to_json(manifest)) or {})


def _below(path: str, name: str) -> str:
    if not is_url(path):
        return f"{path}/{name}"
    url = Url.split(path)
    return "".join(url._replace(place=f"{url.place}/{name}"))
