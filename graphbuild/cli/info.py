"""`info`, which describes a graph or an index. The commands that make one print the same."""

import argparse
from typing import TYPE_CHECKING, Any

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome, aligned
from graphbuild.units import counted, human_bytes

if TYPE_CHECKING:
    from graphbuild.graph.reader import StoredGraph
    from graphbuild.segments.snapshot import Snapshot


def describe(graph: "StoredGraph", path: str, title: str = "{}") -> Outcome:
    """A graph's manifest, less its list of files, and the main facts in it as text."""
    from graphbuild.report.facts import facts, stored_bytes
    from graphbuild.storage import redact

    manifest = {key: value for key, value in graph.manifest.items() if key != "parts"}
    data = {**manifest, "path": redact(path), "bytes": stored_bytes(graph.manifest)}
    rows = aligned([*facts(graph.manifest), *notes_of(manifest)])
    return Outcome(data, f"{title.format(redact(path))}\n{rows}")


def describe_index(snapshot: "Snapshot", path: str, title: str = "{}") -> Outcome:
    from graphbuild.report.facts import label_rules
    from graphbuild.segments.files import stored_bytes
    from graphbuild.storage import redact

    manifest, segments = snapshot.manifest, snapshot.segments
    data: dict[str, Any] = {
        **manifest,
        "path": redact(path),
        "rows": snapshot.count,
        "removed": sum(own.entry["removed"] for own in segments),
        "segments": len(segments),
        "dtypes": sorted({own.dtype for own in segments}),
        "bytes": sum(stored_bytes(file.entry) for own in segments for file in own.files.values()),
    }
    shape = f", {counted(snapshot.dim, 'dimension')} of {' and '.join(data['dtypes'])}"
    removed = f", which still hold {counted(data['removed'], 'removed row')}"
    rows = [
        ("Rows", f"{snapshot.count:,}" + shape * bool(segments)),
        ("Metric", ", ".join([manifest["metric"], *label_rules(manifest)])),
        ("IDs", "row numbers" if manifest["numbered"] else snapshot.kind.name.lower()),
        ("Segments", f"{len(segments):,}" + removed * bool(data["removed"])),
        ("Size", human_bytes(data["bytes"])),
    ]
    return Outcome(data, f"{title.format(redact(path))}\n{aligned(rows)}")


def notes_of(summary: dict[str, Any]) -> list[tuple[str, str]]:
    return [("Note", f"{d['finding']} {d['remedy']}") for d in summary.get("diagnostics", [])]


def _info(args: argparse.Namespace) -> Outcome:
    from graphbuild.pipeline.graph import open_graph
    from graphbuild.segments.inputs import lone_store, with_stores

    if store := lone_store(with_stores(args.graph)):
        return describe_index(store.current(()), args.graph)
    return describe(open_graph(args.graph), args.graph)


INFO = Command(
    "info",
    "show a graph's size, settings and recall, or an index's rows",
    "{GRAPH | INDEX} [--json]",
    "  graphbuild info graph/\n  graphbuild info s3://bucket/graph --json",
    options.add_graph,
    _info,
)
