"""`pairs`, which shows some edges with their IDs and text."""

import argparse
from typing import Any

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome
from graphbuild.markup import inert
from graphbuild.units import counted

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
    from graphbuild.export.pairs import chosen, described
    from graphbuild.export.texts import texts_of
    from graphbuild.pipeline.graph import open_graph

    graph = open_graph(args.graph)
    texts = texts_of(graph, args.inputs, args.show, options.config_from(args))
    edges, count = chosen(graph, args.near, args.id, args.limit)
    if args.id is not None:
        title = f"{inert(args.id, ID_CHARACTERS)} has {counted(count, 'neighbour')}."
    else:
        which = "The weakest" if args.near is None else f"Nearest to {args.near:g}"
        title = f"{which}, of {counted(graph.num_edges, 'pair')}:"
        title = title if graph.num_edges else "The graph has no edges."
    pairs = described(graph, edges, texts)
    return Outcome({"pairs": pairs}, "\n".join([title, *_lines(pairs)]))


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
