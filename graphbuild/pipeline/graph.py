"""The public `Graph`: a stored graph, with its conversions and its display."""

import os
import shutil
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from graphbuild.checks import checked, switch
from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.graph.reader import StoredGraph, open_stored, sides_of
from graphbuild.graph.writer import GraphWriter
from graphbuild.markup import tag
from graphbuild.metrics import metric_of
from graphbuild.pipeline.keywords import (
    OutputKeywords,
    ReadingKeywords,
    ResourceKeywords,
    named_in_full,
)
from graphbuild.progress import showing
from graphbuild.report.facts import facts, recall_text
from graphbuild.storage import Location, redact
from graphbuild.storage.scratch import scratch_folder, temporary_folder

if TYPE_CHECKING:
    import pyarrow as pa
    from typing_extensions import Unpack


class Graph(StoredGraph):
    """A graph from `open_graph` or a build. Edges are read only when asked for.

    Each file is compared with its checksum when it is read, and damage raises GraphBuildError.
    """

    def to_arrow(self, *, ids: bool = True) -> "pa.Table":
        """Each edge once, as `src`, `dst` and `weight`. Without `ids` the ends are node numbers."""
        from graphbuild.export.memory import to_arrow

        return to_arrow(self, ids)

    def to_pandas(self, *, ids: bool = True) -> Any:
        """`to_arrow` as a `pandas.DataFrame`."""
        from graphbuild.export.memory import to_pandas

        return to_pandas(partial(self.to_arrow, ids=ids))

    def neighbors(self, id: str | bytes | int) -> "pa.Table":
        """The `id` and `weight` of each neighbour of one row, best first. Reads all the edges.

        In a directed graph they are the row's own list. An ID that both sets of an `against` graph
        have means the first set's row.
        """
        from graphbuild.export.pairs import neighbors

        return neighbors(self, id)

    def to_knn(self, *, mode: str = "weight", include_self: bool = False) -> tuple[Any, Any]:
        """The lists of a graph built with `k`: int64 indices and float32 weights, each (rows, K).

        A list is best first, and a short one is padded with -1 and NaN. Under `against` the rows
        are the first set's, and the indices are row numbers in the second. `mode` is as in
        `to_scipy`. `include_self` puts each row itself first, as UMAP and Scanpy want it.
        """
        from graphbuild.export.lists import shaped

        return shaped(self._lists, self._metric_name, self._has_two_sets, mode, include_self)

    def _lists(self) -> tuple[Any, Any]:
        from graphbuild.export.lists import to_knn

        return to_knn(self)

    @property
    def _metric_name(self) -> str:
        return metric_of(self.manifest).name

    @property
    def _has_two_sets(self) -> bool:
        return sides_of(self).are_two

    def to_scipy(self, *, normalize: bool = False, mode: str = "weight") -> Any:
        """The matrix of weights, as a `scipy.sparse.csr_array` in memory.

        It is symmetric, unless the graph is directed: then row i is the list of node i. With
        `mode="distance"` it holds 1 - cosine or the Euclidean distance, and zeros are stored. With
        `normalize` it is a GCN's D^-1/2 (A + I) D^-1/2.
        """
        from graphbuild.export.memory import to_scipy

        return to_scipy(self, normalize=normalize, mode=mode)

    def to_pyg(self, *, features: Any = None, normalize: bool = False, device: Any = "cpu") -> Any:
        """A `torch_geometric.data.Data` on `device`. An undirected edge is in it both ways.

        `features`, an array with a row for each node or the build's inputs, becomes its `x`.
        """
        from graphbuild.export.memory import to_pyg

        return to_pyg(self, features=features, normalize=normalize, device=device)

    def groups(self, **settings: "Unpack[ResourceKeywords]") -> "pa.Table":
        """The connected components: each node's `id`, `group`, `size` and `first` node."""
        import pyarrow.parquet as pq

        from graphbuild.export.groups import write_groups

        config = checked(Settings(**named_in_full(self.groups, ResourceKeywords, settings)))
        with showing(config.progress), scratch_folder(config.scratch) as folder:
            write_groups(self, folder / "groups.parquet", config)
            with pq.ParquetFile(folder / "groups.parquet") as file:
                return file.read()

    def pairs(
        self,
        *,
        near: float | None = None,
        id: str | bytes | int | None = None,
        limit: int = 10,
        show: str | None = None,
        inputs: Any = None,
        against: Any = None,
        **settings: "Unpack[ReadingKeywords]",
    ) -> "pa.Table":
        """The pairs whose weight is nearest to `near` (by default the weakest), or those of `id`.

        `show` names a column of the build's `inputs`, to give as `src_text` and `dst_text`.
        """
        import pyarrow as pa

        from graphbuild.export.pairs import chosen, columns_of
        from graphbuild.export.texts import texts_of

        given = named_in_full(self.pairs, ReadingKeywords, settings, against=against)
        with showing((config := checked(Settings(**given))).progress):
            texts = texts_of(self, inputs, show, config)
            return pa.table(columns_of(self, chosen(self, near, id, limit)[0], texts))

    def report(
        self,
        path: Location,
        *,
        show: str | None = None,
        inputs: Any = None,
        against: Any = None,
        **settings: "Unpack[OutputKeywords]",
    ) -> None:
        """Writes one HTML page. `show` names a column of the build's `inputs` to show in it."""
        from graphbuild.report.page import report_on

        given = named_in_full(self.report, OutputKeywords, settings, against=against)
        with showing((config := checked(Settings(**given))).progress):
            report_on(self, path, show, inputs, config)

    def export(
        self,
        format: Literal["parquet", "tsv", "csr", "pyg", "graphbolt"],
        path: Location,
        *,
        normalize: bool = False,
        inputs: Any = None,
        against: Any = None,
        **settings: "Unpack[OutputKeywords]",
    ) -> dict[str, Any]:
        """Writes the graph in fixed memory. The build's `inputs` become the node features."""
        from graphbuild.export.formats import export_graph

        given = named_in_full(self.export, OutputKeywords, settings, against=against)
        with showing((config := checked(Settings(**given))).progress):
            how: dict[str, Any] = {"inputs": inputs, "normalize": switch("normalize", normalize)}
            return export_graph(self, path, format, config, **how)

    def verify(
        self,
        inputs: Any = None,
        *,
        against: Any = None,
        random_seed: int | None = None,
        **settings: "Unpack[ReadingKeywords]",
    ) -> dict[str, Any]:
        """Raises GraphBuildError at any damage. Given the build's inputs, measures the recall."""
        from graphbuild.pipeline.recheck import verified

        short = {"against": against, "random_seed": random_seed}
        config = checked(Settings(**named_in_full(self.verify, ReadingKeywords, settings, **short)))
        with showing(config.progress):
            return verified(self, inputs, config)

    def save(self, path: Location, *, overwrite: bool = False) -> "Graph":
        """Copies the graph to a folder or URL, whole or not at all, and returns the copy."""
        if str(path).lower().endswith(".tsv"):
            raise InputError(
                f"{redact(str(path))}: save writes a folder. For a TSV, save the graph and run "
                "`graphbuild export --format tsv`, or build to that name."
            )
        with GraphWriter(path, checked(Settings(overwrite=overwrite))) as writer:
            writer.copy(self)
        return open_graph(path)

    def __repr__(self) -> str:
        return (
            f"<Graph {str(self.path)!r}: {self.num_nodes:,} nodes, {self.num_edges:,} edges, "
            f"{self.method}, recall {recall_text(vars(self))}>"
        )

    def _repr_html_(self) -> str:
        notes = [("Note", note["finding"]) for note in self.manifest.get("diagnostics", ())]
        left = partial(tag, style="text-align: left")
        rows = (
            tag("tr", left("th", name), left("td", value))
            for name, value in (*facts(self.manifest), *notes)
        )
        return str(tag("table", left("caption", "Graph ", tag("code", self.path)), *rows))


def open_graph(path: Location) -> Graph:
    """Opens the graph in a folder or at a URL. Reads only its manifest."""
    stored = open_stored(path)
    return Graph(stored._folder, stored.manifest)


def temporary(build: Callable[[Path], Graph], scratch: Location | None) -> Graph:
    """The graph that `build` writes to a path, which is deleted with the object."""
    folder = temporary_folder(scratch)
    try:
        graph = build(folder / "graph")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(graph._folder, _remove, folder, os.getpid())
    return graph


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child, such as a data loader's, must leave it.
        shutil.rmtree(folder, ignore_errors=True)
