"""The inputs of a graph's build, opened again for what the graph does not hold."""

from typing import Any

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.graph.reader import StoredGraph, sides_of
from graphbuild.segments.inputs import with_stores
from graphbuild.sources.records.options import ReadOptions, as_built
from graphbuild.sources.resolve import id_lists_of, paths_of, resolve
from graphbuild.staging.own_files import OwnFiles


class BuildInputs:
    """`sets` has the sources of each of the graph's sets, to be read as its build read them."""

    def __init__(
        self, graph: StoredGraph, inputs: Any, settings: Settings, is_ours: OwnFiles
    ) -> None:
        given = [data for data in (inputs, settings.against) if data is not None]
        if len(given) < len(sides_of(graph).sets):
            raise InputError(
                f"{graph.path} was built from two sets. Give the second too, with --against; "
                "or give to_pyg one array that has the rows of both."
            )
        if len(given) > len(sides_of(graph).sets):
            raise InputError(f"{graph.path} was built from one set. Leave out --against.")
        self.settings = as_built(settings, dict(graph.manifest))
        self.options = ReadOptions.of(self.settings)
        self.sets = [resolve(with_stores(data), is_ours) for data in given]
        self.paths = paths_of(*self.sets, id_lists_of(self.options))
