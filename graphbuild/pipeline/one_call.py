"""`build` and `plan`: from data to an answer in one call, with the settings as keywords."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from graphbuild.checks import own_copy
from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.pipeline.build import build_graph_from_config, forecast
from graphbuild.pipeline.graph import Graph, temporary
from graphbuild.pipeline.held_graph import held_graph
from graphbuild.pipeline.inputs import as_sources, with_indexes
from graphbuild.pipeline.keywords import BuildKeywords, named_in_full
from graphbuild.pipeline.small import is_plain
from graphbuild.planning.forecast import Forecast
from graphbuild.storage import Location

if TYPE_CHECKING:
    from typing_extensions import Unpack


def build(
    data: Any,
    *,
    threshold: float | None = None,
    k: int | None = None,
    output: Location | None = None,
    id: str | None = None,
    embedding: str | None = None,
    **settings: "Unpack[BuildKeywords]",
) -> Graph:
    """The graph of every pair that reaches `threshold`, of each row's `k` best, or of both.

    `data` is whatever `build_graph_from_config` takes, and `settings` are the other fields of
    `GraphBuilderConfig`. `id` and `embedding` name a table's columns. With no `output`, the graph
    lives in memory, or in a temporary folder that is deleted with it; `Graph.save` keeps it.
    """
    short = {"threshold": threshold, "id": id, "embedding": embedding}
    given = named_in_full(build, BuildKeywords, settings, **short)
    if k is None and given.get("similarity_threshold") is None:
        hint = " max_neighbors only caps the edges of a threshold." * ("max_neighbors" in settings)
        raise InputError(
            f"Which pairs are edges? Give threshold=0.95, say, or k=15, or both.{hint}"
        )
    data, config = with_indexes(data, Settings(k=k, **given))
    if output is not None:
        return build_graph_from_config(data, output, config)
    if is_plain(config):  # Each table is looked at once, wherever it is then searched.
        data, config.against = as_sources(data), as_sources(config.against)
    return held_graph(data, config) or temporary(
        lambda path: build_graph_from_config(data, path, config), config.scratch
    )


def plan(
    embedding_files: Any,
    graph_builder_config: Any = None,
    *,
    config: Any = None,
    threshold: float | None = None,
    k: int | None = None,
    id: str | None = None,
    embedding: str | None = None,
    **settings: "Unpack[BuildKeywords]",
) -> Forecast:
    """What a build would find and cost. Reads all of the input, and writes no graph.

    It takes the keywords of `build`, or a config; `config` is short for `graph_builder_config`.
    """
    short = {"threshold": threshold, "k": k, "id": id, "embedding": embedding}
    given = named_in_full(plan, BuildKeywords, settings, **short)
    if config is not None and graph_builder_config is not None:
        raise InputError("graph_builder_config is given twice, also as config. Give one.")
    base = own_copy(graph_builder_config if config is None else config)
    return forecast(embedding_files, replace(base, **given))
