"""`dedup`, which says which rows to keep."""

import argparse
from contextlib import nullcontext

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome, aligned
from graphbuild.cli.info import notes_of
from graphbuild.errors import InputError
from graphbuild.units import counted


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    what = f"{options.INPUT_HELP}; or one graph"
    parser.add_argument("data", nargs="+", type=options.path, metavar="INPUT", help=what)
    options.add_output(
        parser, "FILE", "the Parquet file to write: id, keep, duplicate_of, weight", required=False
    )
    what = "also write the kept rows with all their columns: TFRecords as such, tables as Parquet"
    parser.add_argument("--kept", type=options.path, metavar="FILE", help=what)
    group = parser.add_argument_group("which rows are dropped")
    options.add_measure(group, "a duplicate")
    group.add_argument(
        "--prefer",
        action="append",
        metavar="COLUMN",
        help="keep the row that is highest in it, or lowest in COLUMN:asc; a second breaks ties",
    )
    options.add_inputs(group, "--against", "a second set: drop only the rows that match one of it")
    options.add_labels(group)
    group.add_argument(
        "--add",
        action="store_true",
        help="drop duplicates within the input too, and add the rest to the index of --against",
    )
    options.add_inputs(group, "--inputs", "a graph's inputs, for --prefer or a stricter threshold")
    options.add_search(parser)
    parser.set_defaults(center=None)  # Then a graph's own setting holds.


def _dedup(args: argparse.Namespace) -> Outcome:
    from graphbuild.duplicates.stored import graph_in, rule_of
    from graphbuild.pipeline.dedup import dedup_to
    from graphbuild.pipeline.inputs import with_indexes
    from graphbuild.storage.scratch import scratch_folder

    if not (args.output or args.add or args.kept):
        raise InputError("the result needs a file. Give -o/--output, such as keep.parquet.")
    graph = graph_in(args.data)
    if graph is None and args.similarity_threshold is None:
        raise InputError("which rows are duplicates? Give --threshold, such as 0.9, or a graph.")
    data, config = with_indexes(graph or args.data, options.settings_from(args, **rule_of(graph)))
    with nullcontext() if args.output else scratch_folder(config.scratch) as folder:
        output = folder / "keep.parquet" if folder else args.output
        done = dedup_to(output, data, config, args.prefer, args.inputs, args.add, args.kept)
    done["path"] = args.output and done["path"]
    start = f"Wrote {done['path']}: of" if args.output else "Of"
    text = (
        f"{start} {counted(done['nodes'], 'row')}, keep {done['kept']:,} "
        f"and drop {done['duplicates']:,}, at the threshold {done['threshold']:.12g}."
    )
    text += f" The kept rows are in {done['kept_path']}." if args.kept else ""
    text += f" The index now has {counted(done['index_rows'], 'row')}." if args.add else ""
    notes = aligned(notes_of(done))
    return Outcome(done, f"{text}\n{notes}" if notes else text)


DEDUP = Command(
    "dedup",
    "say which rows to keep, so that no near-duplicates are left",
    "{INPUT... --threshold T | GRAPH} -o FILE [OPTIONS]",
    """\
  graphbuild dedup docs.parquet --threshold 0.9 --prefer quality -o keep.parquet
  graphbuild dedup shards/ --threshold 0.9 --within language --kept clean.tfrecord
  graphbuild dedup test.parquet --against train.parquet --threshold 0.95 -o leaks.parquet
  graphbuild dedup today.parquet --against corpus/ --threshold 0.9 --add -o keep.parquet
  graphbuild dedup graph/ -o keep.parquet
  graphbuild dedup graph/ --threshold 0.98 --inputs shards/ -o keep.parquet""",
    _add_arguments,
    _dedup,
)
