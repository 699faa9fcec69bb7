"""`info`, `verify` and `report`, which look at a stored graph."""

import argparse
from typing import Any

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome, aligned
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.progress import log
from graphbuild.report.facts import facts, recall_text, stored_bytes


def describe(graph: Any, path: str, title: str = "{}") -> Outcome:
    """A graph's manifest, less its list of files, and the main facts in it as text."""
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


def _add_verify_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_graph(parser)
    options.add_inputs(parser, "--inputs", "the build's inputs: measure the recall again")
    options.add_inputs(parser, "--against", "the build's second set, if it had one")
    parser.add_argument(
        "--seed", dest="random_seed", type=options.whole, metavar="N", help="picks the sample"
    )
    options.add_reading(parser)
    options.add_resources(parser, "device", "threads", "memory", "scratch")


def _verify(args: argparse.Namespace) -> Outcome:
    config = options.config_from(args)
    if args.against and not args.inputs:
        raise InputError("--against names the second set, so it needs --inputs for the first.")
    from graphbuild.execute.limits import default_threads
    from graphbuild.execute.threads import Threads
    from graphbuild.graph.verify import verify_stored
    from graphbuild.pipeline.graph import open_graph

    graph = open_graph(args.graph)
    verify_stored(graph, Threads(config.threads or default_threads()))
    data = {"ok": True, "nodes": graph.num_nodes, "edges": graph.num_edges}
    text = (
        f"The graph is whole: {graph.num_nodes:,} nodes and {graph.num_edges:,} edges "
        "pass their checksums and invariants."
    )
    if not args.inputs:
        return Outcome(data, text)
    from graphbuild.pipeline.recheck import audit_stored

    audit = audit_stored(graph, args.inputs, config)
    if audit["recall_high"] < graph.recall_low:
        finding = (
            f"The recall measures {recall_text(audit)}, "
            f"but the manifest says {recall_text(graph.manifest)}."
        )
        if graph.recall_low == 1:
            raise GraphBuildError(f"{finding} Edges are missing: build the graph again.")
        log.warning("%s Both are estimates; try another --seed.", finding)
    return Outcome({**data, **audit}, f"{text}\nRecall, measured again: {recall_text(audit)}.")


def _add_report_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_graph(parser)
    options.add_output(parser, "FILE", "the page to write (default: report.html)", required=False)
    add_text_arguments(parser)


def add_text_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("text beside the IDs")
    group.add_argument("--show", metavar="COLUMN", help="the column of --inputs to show")
    options.add_inputs(group, "--inputs", "the build's inputs")
    options.add_inputs(group, "--against", "the build's second set, if it had one")
    options.add_reading(parser)


def texts_from(args: argparse.Namespace, graph: Any, is_ours: Any) -> Any:
    """The `Texts` that the options of `add_text_arguments` ask for, or None."""
    if args.show is None and not (args.inputs or args.against):
        return None
    if args.show is None or not args.inputs:
        raise InputError(
            "A graph holds no text. Give both --inputs, with the build's inputs, and --show, "
            "with the column to show."
        )
    from graphbuild.export.texts import Texts

    return Texts(graph, args.inputs, args.show, options.config_from(args), is_ours)


def _report(args: argparse.Namespace) -> Outcome:
    from graphbuild.pipeline.graph import open_graph
    from graphbuild.report.page import is_report, write_report
    from graphbuild.staging.own_files import OwnFiles
    from graphbuild.storage import redact

    output, graph = args.output or "report.html", open_graph(args.graph)
    is_ours = OwnFiles(output, lambda file: is_report(file.path))
    write_report(graph, output, args.overwrite, texts_from(args, graph, is_ours))
    return Outcome({"path": redact(output)}, f"Wrote {redact(output)}; open it in a browser.")


INFO = Command(
    "info",
    "show a graph's size, settings and recall",
    "GRAPH [--json]",
    "  graphbuild info graph/\n  graphbuild info s3://bucket/graph --json",
    options.add_graph,
    _info,
)
VERIFY = Command(
    "verify",
    "check a graph's checksums and invariants, and on request its recall",
    "GRAPH [--inputs INPUT...] [OPTIONS]",
    "  graphbuild verify graph/\n  graphbuild verify graph/ --inputs shards/",
    _add_verify_arguments,
    _verify,
)
REPORT = Command(
    "report",
    "write one HTML page about a graph and its build",
    "GRAPH [-o FILE] [--inputs INPUT... --show COLUMN]",
    """\
  graphbuild report graph/ -o report.html
  graphbuild report graph/ --inputs docs.parquet --show text""",
    _add_report_arguments,
    _report,
)
