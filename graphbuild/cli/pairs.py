"""`pairs`, which shows some edges with their IDs and text."""

import argparse
import math
from typing import TYPE_CHECKING, Any

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome
from graphbuild.errors import InputError
from graphbuild.markup import inert
from graphbuild.metrics import METRICS, metric_of
from graphbuild.progress import log
from graphbuild.units import counted

if TYPE_CHECKING:
    from graphbuild.graph.reader import StoredGraph

ID_CHARACTERS, TEXT_CHARACTERS = 60, 300


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_graph(parser)
    parser.add_argument(
        "--near",
        type=options.number,
        metavar="T",
        help="show the pairs whose weight is nearest to T (default: the weakest)",
    )
    parser.add_argument("--id", metavar="ID", help="show this row's neighbours, best first")
    parser.add_argument(
        "--limit", type=options.whole, default=10, metavar="N", help="pairs to show (default: 10)"
    )
    options.add_texts(parser)


def _pairs(args: argparse.Namespace) -> Outcome:
    if args.near is not None and args.id is not None:
        raise InputError("--near and --id are two ways to choose the pairs. Give one of the two.")
    if args.limit < 1:
        raise InputError(f"--limit is {args.limit}, but it must be 1 or more.")
    from graphbuild.export.pairs import described, edges_near, edges_of, node_of
    from graphbuild.pipeline.graph import open_graph
    from graphbuild.staging.own_files import OwnFiles

    graph = open_graph(args.graph)
    if args.near is not None:
        _check_near(args.near, graph)
    texts = options.texts_from(args, graph, OwnFiles())
    if args.id is not None:
        edges = edges_of(graph, node_of(graph, args.id))
        title = f"{inert(args.id, ID_CHARACTERS)} has {counted(len(edges.src), 'neighbour')}."
        edges = edges.only(slice(args.limit))
    else:
        edges = edges_near(graph, args.near, args.limit)
        which = "The weakest" if args.near is None else f"Nearest to {args.near:g}"
        title = f"{which}, of {counted(graph.num_edges, 'pair')}:"
        title = title if graph.num_edges else "The graph has no edges."
    pairs = described(graph, edges, texts)
    return Outcome({"pairs": pairs}, "\n".join([title, *_lines(pairs)]))


def _check_near(near: float, graph: "StoredGraph") -> None:
    from graphbuild.graph.reader import as_score, as_weight, least_score

    metric = metric_of(graph.manifest)
    lowest, highest = METRICS[metric.name]
    if not (math.isfinite(near) and lowest <= near <= highest):
        raise InputError(
            f"--near is {near:g}, but under the metric {metric.name} it must be a finite number "
            f"from {lowest:g} to {highest:g}."
        )
    if as_score(graph, near) < least_score(graph):
        own = as_weight(graph, least_score(graph))
        log.warning("The graph stops at %g. To see pairs near %g, build it with that.", own, near)


def _lines(pairs: list[dict[str, Any]]) -> list[str]:
    """A line for each pair, or with their texts one for each end."""
    ends = [[inert(pair[end], ID_CHARACTERS) for end in ("src", "dst")] for pair in pairs]
    weights = [f"{pair['weight']:#.6g}" for pair in pairs]
    wide = max(map(len, weights), default=0)
    room = max((len(name) for names in ends for name in names), default=0)
    lines = []
    for pair, weight, (src, dst) in zip(pairs, weights, ends, strict=True):
        if "src_text" not in pair:
            lines.append(f"{weight:>{wide}}  {src:<{room}}  {dst}")
            continue
        lines.append("")
        for label, name, end in ((weight, src, "src_text"), ("", dst, "dst_text")):
            text = inert(pair[end] or "", TEXT_CHARACTERS)
            lines.append(f"{label:>{wide}}  {name:<{room}}  {text}")
    return lines


PAIRS = Command(
    "pairs",
    "show real pairs near a threshold, or one row's neighbours, with their text",
    "GRAPH [--near T | --id ID] [--limit N] [--inputs INPUT... --show COLUMN]",
    """\
  graphbuild pairs graph/ --near 0.9 --inputs docs.parquet --show text
  graphbuild pairs graph/ --id doc-17 --limit 5 --json""",
    _add_arguments,
    _pairs,
)
