"""A column of a graph's inputs, such as their text, to show beside the IDs."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.export.node_table import numbered
from graphbuild.graph.reader import StoredGraph
from graphbuild.markup import as_text
from graphbuild.sources.alignment import digests, has_ids_of
from graphbuild.sources.records.options import ReadOptions, as_built
from graphbuild.sources.resolve import id_lists_of, paths_of, resolve
from graphbuild.sources.side_column import column_batches
from graphbuild.staging.own_files import OwnFiles


class Texts:
    def __init__(
        self, graph: StoredGraph, inputs: Any, name: str, settings: Settings, is_ours: OwnFiles
    ) -> None:
        """Fails early, before a long pass over the edges, on inputs without that column."""
        self._graph, self._side = graph, graph.manifest.get("side_start")
        if (self._side is None) != (settings.against is None):
            how = "one set. Leave out" if self._side is None else "two sets. Give the second, with"
            raise InputError(f"{graph.path} was built from {how} --against.")
        self._sets = [resolve(given, is_ours) for given in (inputs, settings.against) if given]
        settings = as_built(settings, graph.manifest)
        self._read = partial(column_batches, name=name, settings=settings)
        self._options = ReadOptions.of(settings)
        self.paths = paths_of(*self._sets, id_lists_of(self._options))
        for sources in self._sets:
            next(self._read(sources), None)

    def of(self, nodes: np.ndarray) -> list[str | None]:
        """Reads the whole column, and holds only these nodes' values."""
        ids, texts = self._graph.nodes()["id"], dict.fromkeys(nodes.tolist())
        sides = [ids] if self._side is None else [ids[: self._side], ids[self._side :]]
        self._check_rows(sides)
        batches = (
            batch
            for sources, own in zip(self._sets, sides, strict=True)
            for batch in self._read(sources, nodes=own)
        )
        for start, batch in numbered(batches):
            for node in nodes[(start <= nodes) & (nodes < start + len(batch))].tolist():
                value = batch[node - start].as_py()
                texts[node] = None if value is None else as_text(value)
        return [texts[node] for node in nodes.tolist()]

    def _check_rows(self, sides: list[pa.ChunkedArray]) -> None:
        """Where no ID says which row is which, the vectors must, if the inputs have them."""
        manifest, sets = self._graph.manifest, list(zip(self._sets, sides, strict=True))
        if all(has_ids_of(*own, self._options) for own in sets):
            return
        firsts = (0, self._side or 0)
        found = [
            digests(*own, first, manifest["dim"], self._options)
            for own, first in zip(sets, firsts, strict=False)
        ]
        wanted = int(manifest["input_digest"][16:], 16)
        if all(found) and not any(sum(own) % 2**64 == wanted for own in product(*found)):
            raise InputError(
                f"{self.paths[0]}: the inputs have other vectors than {self._graph.path} was built "
                "from, or have them in another order, and no ID tells the rows apart. Give the "
                "inputs of the build."
            )
