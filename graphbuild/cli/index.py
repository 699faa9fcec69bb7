"""`index`, `add`, `remove` and `merge`, which make and change a kept index."""

import argparse
from typing import TYPE_CHECKING

from graphbuild.cli import options
from graphbuild.cli.command import Command, Outcome
from graphbuild.cli.info import describe_index
from graphbuild.metrics import METRICS
from graphbuild.units import counted

if TYPE_CHECKING:
    from graphbuild.pipeline.revision import Change
    from graphbuild.segments.stores import Store

_RESOURCES = ("device", "threads", "memory", "scratch")


def _add_rows(parser: argparse.ArgumentParser, count: str, metric: str) -> None:
    parser.add_argument(
        "inputs", nargs=count, type=options.path, metavar="INPUT", help=options.INPUT_HELP
    )
    parser.add_argument("--metric", metavar="|".join(METRICS), help=metric)
    options.add_reading(parser)
    options.add_resources(parser, *_RESOURCES)


def _add_index(parser: argparse.ArgumentParser) -> None:
    what = "the folder that `index` wrote"
    parser.add_argument("index", type=options.path, metavar="INDEX", help=what)


def _index_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "INDEX", "the index's folder or URL")
    _add_rows(parser, "*", "of every search of it (default: cosine)")
    options.add_labels(parser)


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_index(parser)
    _add_rows(parser, "+", "refuse the batch unless this is the index's")


def _remove_arguments(parser: argparse.ArgumentParser) -> None:
    _add_index(parser)
    options.add_ids(parser, "the IDs to remove: lines of text, .npy or tables", required=True)
    options.add_id_feature(parser)
    options.add_resources(parser, *_RESOURCES)


def _merge_arguments(parser: argparse.ArgumentParser) -> None:
    _add_index(parser)
    options.add_resources(parser, *_RESOURCES)


def _store(args: argparse.Namespace) -> "Store":
    from graphbuild.pipeline.index import open_index

    return open_index(args.index)._store


def _index(args: argparse.Namespace) -> Outcome:
    from graphbuild.pipeline.index import make_index

    index = make_index(args.inputs or None, args.output, options.settings_from(args))
    return describe_index(index._store.current(()), args.output, "Wrote {}")


def _add(args: argparse.Namespace) -> Outcome:
    from graphbuild.pipeline.index import add_rows

    change = add_rows(store := _store(args), args.inputs, options.settings_from(args))
    text = f"Added {counted(change.added, 'row')}, of which {change.removed:,} replace others."
    return _outcome(change, store, text)


def _remove(args: argparse.Namespace) -> Outcome:
    from graphbuild.pipeline.index import ids_in_files, remove_rows

    store, settings = _store(args), options.config_from(args)
    change = remove_rows(store, ids_in_files(settings, store.current(())), settings)
    text = f"Removed {counted(change.removed, 'row')}. Unknown IDs: {change.unknown:,}."
    return _outcome(change, store, text)


def _merge(args: argparse.Namespace) -> Outcome:
    from graphbuild.pipeline.index import merge_rows

    change = merge_rows(store := _store(args), options.settings_from(args))
    return _outcome(change, store, "Merged the segments.")


def _outcome(change: "Change", store: "Store", text: str) -> Outcome:
    text += f" {store.name} has {counted(change.rows, 'row')}."
    return Outcome({**change._asdict(), "path": store.name}, text)


INDEX = Command(
    "index",
    "keep rows ready for later searches, as a corpus that can grow",
    "[INPUT...] -o INDEX [OPTIONS]",
    """\
  graphbuild index docs.parquet -o corpus/
  graphbuild index -o empty/
  graphbuild build queries.npy --against corpus/ --k 10 -o nearest/""",
    _index_arguments,
    _index,
)
ADD = Command(
    "add",
    "add rows to an index, replacing those with the same IDs",
    "INDEX INPUT... [OPTIONS]",
    "  graphbuild add corpus/ today.parquet",
    _add_arguments,
    _add,
)
REMOVE = Command(
    "remove",
    "remove rows from an index by their IDs",
    "INDEX --ids FILE... [OPTIONS]",
    "  graphbuild remove corpus/ --ids withdrawn.txt",
    _remove_arguments,
    _remove,
)
MERGE = Command(
    "merge",
    "write an index again as one segment, without the bytes of removed rows",
    "INDEX [OPTIONS]",
    "  graphbuild merge corpus/",
    _merge_arguments,
    _merge,
)
