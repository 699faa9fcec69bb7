"""`info`, which describes a stored graph. `build` and `demo` print the same description."""

import argparse
from typing import TYPE_CHECKING, Any

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome, aligned

if TYPE_CHECKING:
    from graphbuild.graph.reader import StoredGraph


def describe(graph: "StoredGraph", path: str, title: str = "{}") -> Outcome:
    """A graph's manifest, less its list of files, and the main facts in it as text."""
    from graphbuild.report.facts import facts, stored_bytes
    from graphbuild.storage import redact

    manifest = {key: value for key, value in graph.manifest.items() if key != "parts"}
    data = {**manifest, "path": redact(path), "bytes": stored_bytes(graph.manifest)}
    rows = aligned([*facts(graph.manifest), *notes_of(manifest)])
    return Outcome(data, f"{title.format(redact(path))}\n{rows}")


def notes_of(summary: dict[str, Any]) -> list[tuple[str, str]]:
    return [("Note", f"{d['finding']} {d['remedy']}") for d in summary.get("diagnostics", [])]


def _info(args: argparse.Namespace) -> Outcome:
    from graphbuild.pipeline.graph import open_graph

    return describe(open_graph(args.graph), args.graph)


INFO = Command(
    "info",
    "show a graph's size, settings and recall",
    "GRAPH [--json]",
    "  graphbuild info graph/\n  graphbuild info s3://bucket/graph --json",
    options.add_graph,
    _info,
)
