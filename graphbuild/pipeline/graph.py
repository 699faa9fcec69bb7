"""The public `Graph`: a stored graph, with its conversions and its display."""

from functools import partial
from typing import Any

from graphbuild.graph.reader import StoredGraph, open_stored
from graphbuild.markup import tag
from graphbuild.report.facts import facts, recall_text
from graphbuild.storage import Location


class Graph(StoredGraph):
    """A graph from `open_graph` or a build. Edges are read only when asked for.

    Each file is compared with its checksum when it is read, and damage raises GraphBuildError.
    """

    def to_scipy(self, *, normalize: bool = False) -> Any:
        """The symmetric matrix of weights, as a `scipy.sparse.csr_array` in memory.

        With `normalize` it is a GCN's D^-1/2 (A + I) D^-1/2 instead.
        """
        from graphbuild.export.memory import to_scipy

        return to_scipy(self, normalize=normalize)

    def to_pyg(self, *, features: Any = None, normalize: bool = False, device: Any = "cpu") -> Any:
        """A `torch_geometric.data.Data` on `device`, with every edge in both directions.

        `features`, an array with a row for each node or the build's inputs, becomes its `x`.
        """
        from graphbuild.export.memory import to_pyg

        return to_pyg(self, features=features, normalize=normalize, device=device)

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
