"""`report`, which writes an HTML page about a stored graph."""

import argparse

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_graph(parser)
    options.add_output(parser, "FILE", "the page to write (default: report.html)", required=False)
    options.add_texts(parser)


def _report(args: argparse.Namespace) -> Outcome:
    from graphbuild.pipeline.graph import open_graph
    from graphbuild.report.page import report_on
    from graphbuild.storage import redact

    output, graph = args.output or "report.html", open_graph(args.graph)
    report_on(graph, output, args.show, args.inputs, options.config_from(args))
    return Outcome({"path": redact(output)}, f"Wrote {redact(output)}; open it in a browser.")


REPORT = Command(
    "report",
    "write one HTML page about a graph and its build",
    "GRAPH [-o FILE] [--inputs INPUT... --show COLUMN]",
    """\
  graphbuild report graph/ -o report.html
  graphbuild report graph/ --inputs docs.parquet --show text""",
    _add_arguments,
    _report,
)
