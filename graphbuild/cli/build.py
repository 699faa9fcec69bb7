"""`build` and `plan`, which take the same options."""

import argparse
import time

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome
from graphbuild.cli.info import describe
from graphbuild.cli.options import whole
from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.progress import log
from graphbuild.units import counted, human_seconds


def _add_arguments(parser: argparse.ArgumentParser, writes: bool = True) -> None:
    parser.add_argument(
        "inputs", nargs="+", type=options.path, metavar="INPUT", help=options.INPUT_HELP
    )
    written = "the graph's folder or URL; a name ending in .tsv gets NSL's TSV"
    options.add_output(parser, "OUT", written if writes else "ignored here", required=writes)

    group = parser.add_argument_group("which edges")
    options.add_measure(group, "an edge")
    group.add_argument(
        "--k", type=whole, metavar="K", help="each row's K nearest, as directed edges"
    )
    group.add_argument(
        "--mutual", action="store_true", help="with --k: only the pairs that are on both lists"
    )
    group.add_argument(
        "--max-neighbors",
        type=whole,
        metavar="K",
        help="keep an edge only if it is among the K best of either end",
    )
    group.add_argument(
        "--min-neighbors",
        type=whole,
        metavar="K",
        help="also keep each node's K best, even below the threshold",
    )
    options.add_inputs(group, "--against", "a second set: keep only the pairs between the two")
    options.add_labels(group)
    group.add_argument(
        "--from",
        dest="previous",
        type=options.path,
        metavar="GRAPH",
        help="an earlier graph: search only from the rows that have changed since",
    )
    options.add_search(parser)


def _config(args: argparse.Namespace) -> Settings:
    if args.similarity_threshold is None and args.k is None:
        raise InputError(
            "which pairs are edges? Give --threshold, such as 0.95, or --k, such as 15, or both."
        )
    config = options.search_settings(args, args.inputs)
    if args.lsh_rounds is not None and args.lsh_splits is None:
        log.warning("--lsh-rounds does nothing without --lsh-splits.")
    return config


def _build(args: argparse.Namespace) -> Outcome:
    started, config = time.monotonic(), _config(args)
    from graphbuild.pipeline.build import build_graph_from_config

    graph = build_graph_from_config(args.inputs, args.output, config)
    seconds = time.monotonic() - started
    outcome = describe(graph, args.output, f"Built {{}} in {human_seconds(seconds)}")
    return outcome._replace(data={**outcome.data, "seconds": seconds})


def _plan(args: argparse.Namespace) -> Outcome:
    if args.similarity_threshold is None and args.k is None:
        return _survey(args)
    config = _config(args)
    from graphbuild.pipeline.one_call import plan

    forecast = plan(args.inputs, config)
    return Outcome(forecast.as_dict(), str(forecast))


def _survey(args: argparse.Namespace) -> Outcome:
    config = options.search_settings(
        args, args.inputs, similarity_threshold=1.0
    )  # Any metric takes it; unused.
    from graphbuild.pipeline.build import survey
    from graphbuild.planning.forecast import table_lines

    found = survey(args.inputs, config)
    lines = [
        f"{counted(found['nodes'], 'node')} of dimension {found['dim']:,}",
        *(table_lines(found["thresholds"]) or ["There are no pairs to compare."]),
        "",
        "Add --threshold for a build's memory and time. `graphbuild pairs` shows a graph's pairs.",
    ]
    return Outcome(found, "\n".join(lines))


BUILD = Command(
    "build",
    "build a graph, or carry on with one that was stopped",
    "INPUT... -o OUT {--threshold T | --k K} [OPTIONS]",
    """\
  graphbuild build shards/ -o graph/ --threshold 0.95
  graphbuild build 'shards/*.tfrecord' -o graph/ --threshold 0.9 --recall 0.99 --memory 4GB
  graphbuild build shards/ --from graph/ -o graph/ --overwrite --threshold 0.95
  graphbuild build vectors.npy -o knn/ --k 15 --metric euclidean --recall 0.95
  graphbuild build test.parquet --against train.parquet -o leaks/ --threshold 0.98""",
    _add_arguments,
    _build,
)
PLAN = Command(
    "plan",
    "forecast a build's edges, disk, memory and time, at several thresholds",
    "INPUT... [--threshold T | --k K] [OPTIONS]",
    """\
  graphbuild plan shards/
  graphbuild plan shards/ --threshold 0.95
  graphbuild plan vectors.npy --threshold 0.8 --recall 0.99 --json""",
    lambda parser: _add_arguments(parser, writes=False),
    _plan,
)
