"""`graphbuild.build`: from data to a graph in one call, with the settings as keywords."""

from dataclasses import fields
from typing import Any

from graphbuild.config import GraphBuilderConfig, Settings, suggestion
from graphbuild.errors import InputError
from graphbuild.pipeline.build import build_graph_from_config
from graphbuild.pipeline.graph import Graph, temporary
from graphbuild.pipeline.held_graph import held_graph
from graphbuild.pipeline.inputs import with_indexes
from graphbuild.storage import Location

_OWN = {"build": ["output"], "dedup": ["prefer", "inputs", "add"]}


def build(
    data: Any,
    *,
    threshold: float | None = None,
    k: int | None = None,
    output: Location | None = None,
    id: str | None = None,
    embedding: str | None = None,
    **settings: Any,
) -> Graph:
    """The graph of every pair that reaches `threshold`, of each row's `k` best, or of both.

    `data` is whatever `build_graph_from_config` takes, and `settings` are the other fields of
    `GraphBuilderConfig`. `id` and `embedding` name a table's columns. With no `output`, the graph
    lives in a temporary folder that is deleted with it; `Graph.save` keeps it.
    """
    settings = named_in_full("build", settings, threshold, id, embedding)
    if k is None and settings.get("similarity_threshold") is None:
        hint = " max_neighbors only caps the edges of a threshold." * ("max_neighbors" in settings)
        raise InputError(
            f"Which pairs are edges? Give threshold=0.95, say, or k=15, or both.{hint}"
        )
    data, config = with_indexes(data, Settings(k=k, **settings))
    if output is not None:
        return build_graph_from_config(data, output, config)
    return held_graph(data, config) or temporary(
        lambda path: build_graph_from_config(data, path, config), config.scratch
    )


def named_in_full(
    function: str, settings: dict[str, Any], threshold: Any, id: Any, embedding: Any
) -> dict[str, Any]:
    """The keywords of `build` or `dedup`, as those of `Settings`."""
    short = {
        "similarity_threshold": threshold,
        "id_feature_name": id,
        "embedding_feature_name": embedding,
    }
    known = [field.name for field in fields(GraphBuilderConfig)]
    for name in settings:
        if name not in known:
            hint = suggestion(name, [*known, "threshold", "id", "embedding", *_OWN[function]])
            raise InputError(f"graphbuild.{function} has no setting {name}.{hint}")
        if short.get(name) is not None:
            raise InputError(f"{name} is given twice, also under its short name. Give one.")
    given = {name: value for name, value in short.items() if value is not None}
    return settings | given
