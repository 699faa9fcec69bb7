"""A stored graph as the input of `dedup`: recognising one, and checking that it has the pairs."""

import os
from contextlib import suppress
from typing import Any

from graphbuild.config import RULES, Settings, label_columns, stored_rule
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.export.scan import opened
from graphbuild.graph.manifest import MANIFEST, NODES, list_length, read_manifest
from graphbuild.graph.reader import StoredGraph, as_score, sides_of, threshold_of
from graphbuild.metrics import metric_of
from graphbuild.storage import open_folder


def graph_in(data: Any) -> StoredGraph | None:
    """The graph that `data` is or names, if any."""
    if isinstance(data, list) and len(data) == 1:
        data = data[0]
    if isinstance(data, StoredGraph):
        return opened(data)
    if not isinstance(data, str | os.PathLike):
        return None
    is_graph = False
    with suppress(OSError, GraphBuildError):  # Reading it as an input will say what is wrong.
        folder = open_folder(data)
        is_graph = folder.is_file(MANIFEST) and bool(folder.is_file(NODES) or read_manifest(folder))
    return opened(data) if is_graph else None


def rule_of(graph: StoredGraph | None) -> dict[str, Any]:
    """The settings that `dedup` takes over from a graph. Refuses one that may lack pairs."""
    if graph is None:
        return {}
    built, k = graph.manifest["settings"], list_length(graph.manifest)
    if k or built.get("max_neighbors"):
        raise InputError(
            f"{graph.path} was built with {'--k' if k else '--max-neighbors'}, so it "
            "may lack pairs of duplicates. Run dedup on its inputs with a threshold, or on a graph "
            "that was built with a threshold alone."
        )
    return {
        "similarity_threshold": built["similarity_threshold"],
        "center": built["center"],
        "metric": metric_of(graph.manifest).name,
    }


def asked_threshold(graph: StoredGraph, settings: Settings) -> float:
    """The threshold that duplicates must reach, as a score."""
    assert settings.similarity_threshold is not None, "only k lets a config go without"
    return as_score(graph, settings.similarity_threshold)


def check_graph(graph: StoredGraph, settings: Settings, by_column: bool, has_inputs: bool) -> None:
    """Refuses settings that the graph cannot answer, or can answer only with its inputs."""
    rule, two_sets = rule_of(graph), sides_of(graph).are_two
    built_at = rule.pop("similarity_threshold")
    asked, own = asked_threshold(graph, settings), threshold_of(graph)
    for name, value in rule.items():
        if getattr(settings, name) != value:
            raise InputError(
                f"{graph.path} was built with {name}={value!r}. Leave out that setting, or run "
                "dedup on the inputs."
            )
    for name in RULES:
        if (asked_rule := getattr(settings, name)) is not None and (
            stored_rule(asked_rule) != graph.manifest["settings"].get(name)
            or not label_columns(asked_rule)
        ):
            raise InputError(
                f"The pairs of {graph.path} were chosen by its build. Leave out {name} (--{name}), "
                "or run dedup on the inputs."
            )
    if asked < own:
        raise InputError(
            f"{graph.path} was built at the threshold {built_at:.12g}, so it lacks the pairs that "
            f"only reach {settings.similarity_threshold:.12g}. Run dedup on its inputs, or leave "
            "out the threshold."
        )
    if settings.against is not None and not two_sets:
        raise InputError(
            f"{graph.path} was built from one set. To match it against another, run dedup on its "
            "inputs."
        )
    if has_inputs:
        return
    remedy = "Give the build's inputs, with --inputs (inputs= in Python)."
    if asked != own:
        raise InputError(f"A stricter threshold than the graph's needs its vectors. {remedy}")
    if settings.against is not None:
        raise InputError(f"With a graph, --against only names its build's second set. {remedy}")
    if settings.keeps_records:
        raise InputError(f"A graph does not hold the rows for --kept. {remedy}")
    if by_column and not two_sets:
        raise InputError(f"A graph does not hold the column to prefer by. {remedy}")
