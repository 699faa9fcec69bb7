"""A column of a graph's inputs, such as their text, to show beside the IDs."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.export.inputs import BuildInputs
from graphbuild.export.node_table import numbered
from graphbuild.graph.reader import StoredGraph, sides_of
from graphbuild.markup import as_text
from graphbuild.sources.alignment import digests, has_ids_of
from graphbuild.sources.side_column import column_batches
from graphbuild.staging.own_files import OwnFiles


class Texts:
    def __init__(
        self, graph: StoredGraph, inputs: Any, name: str, settings: Settings, is_ours: OwnFiles
    ) -> None:
        """Fails early, before a long pass over the edges, on inputs without that column."""
        self._graph, self.inputs = graph, BuildInputs(graph, inputs, settings, is_ours)
        self._read = partial(column_batches, name=name, settings=self.inputs.settings)
        for sources in self.inputs.sets:
            next(self._read(sources), None)

    def of(self, nodes: np.ndarray) -> list[str | None]:
        """Reads the whole column, and holds only these nodes' values."""
        ids, texts = self._graph.nodes()["id"], dict.fromkeys(nodes.tolist())
        sets = [
            (sources, ids[side.start : side.stop], side.start)
            for sources, side in zip(self.inputs.sets, sides_of(self._graph).sets, strict=True)
        ]
        self._check_rows(sets)
        batches = (batch for sources, own, _ in sets for batch in self._read(sources, nodes=own))
        for start, batch in numbered(batches):
            for node in nodes[(start <= nodes) & (nodes < start + len(batch))].tolist():
                value = batch[node - start].as_py()
                texts[node] = None if value is None else as_text(value)
        return [texts[node] for node in nodes.tolist()]

    def _check_rows(self, sets: list[tuple[Any, pa.ChunkedArray, int]]) -> None:
        """Refuses rows that have no IDs and other vectors than the graph was built from.

        Each set is given as its sources, its IDs in the graph and its first node.
        """
        manifest, options = self._graph.manifest, self.inputs.options
        if all(has_ids_of(sources, ids, options) for sources, ids, _ in sets):
            return
        found = [digests(*each, manifest["dim"], options) for each in sets]
        wanted = int(manifest["input_digest"][16:], 16)
        if all(found) and not any(sum(own) % 2**64 == wanted for own in product(*found)):
            raise InputError(
                f"{self.inputs.paths[0]}: the inputs have other vectors than {self._graph.path} "
                "was built from, or have them in another order, and no ID tells the rows apart. "
                "Give the inputs of the build."
            )


def texts_of(
    graph: StoredGraph,
    inputs: Any,
    show: str | None,
    settings: Settings,
    is_ours: OwnFiles | None = None,
) -> Texts | None:
    if show is None and inputs is None and settings.against is None:
        return None
    if show is None or inputs is None:
        raise InputError(
            "A graph holds no text. Give both --inputs, with the build's inputs, and --show, "
            "with the column to show."
        )
    return Texts(graph, inputs, show, settings, is_ours or OwnFiles())
