"""`verify`, which checks a stored graph or index."""

import argparse

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome
from graphbuild.errors import InputError
from graphbuild.units import counted


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_graph(parser)
    options.add_inputs(parser, "--inputs", "the build's inputs: measure the recall again")
    options.add_inputs(parser, "--against", "the build's second set, if it had one")
    parser.add_argument(
        "--seed", dest="random_seed", type=options.whole, metavar="N", help="picks the sample"
    )
    options.add_reading(parser)
    options.add_resources(parser, "device", "threads", "memory", "scratch")


def _verify(args: argparse.Namespace) -> Outcome:
    from graphbuild.pipeline.index import KeptIndex
    from graphbuild.pipeline.recheck import verified
    from graphbuild.report.facts import recall_text
    from graphbuild.segments.inputs import lone_store, with_stores

    config = options.config_from(args)
    if store := lone_store(with_stores(args.graph)):
        if args.inputs or args.against:
            raise InputError("An index holds its own rows, so leave out --inputs.")
        shown = config.progress
        data = KeptIndex(store).verify(
            threads=config.threads, scratch=config.scratch, progress=shown
        )
        rows = counted(data["rows"], "row")
        return Outcome(data, f"The index is whole: {rows}, and every file passes its checksums.")
    data = verified(args.graph, args.inputs, config)
    text = (
        f"The graph is whole: {data['nodes']:,} nodes and {data['edges']:,} edges "
        "pass their checksums and invariants."
    )
    return Outcome(
        data, text + (f"\nRecall, measured again: {recall_text(data)}." if args.inputs else "")
    )


VERIFY = Command(
    "verify",
    "check a graph or an index for damage, and on request a graph's recall",
    "{GRAPH | INDEX} [--inputs INPUT...] [OPTIONS]",
    "  graphbuild verify graph/\n  graphbuild verify graph/ --inputs shards/",
    _add_arguments,
    _verify,
)
