"""The options that several commands share. Each is stored under its config field's name.

Options only turn words into values; `checks.checked` holds the rules, for Python and the CLI alike.
"""

import argparse
from dataclasses import fields
from typing import Any

from graphbuild.checks import MAX_LSH_SPLITS, checked
from graphbuild.config import (
    DELIMITERS,
    DTYPES,
    METHODS,
    ON_BAD_RECORD,
    ON_DUPLICATE_ID,
    ORDERS,
    RULES,
    Settings,
)
from graphbuild.metrics import METRICS

INPUT_HELP = (
    "a file of embeddings (TFRecord, Parquet, .npy, CSV and more), a folder, glob, URL or index"
)


def number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{word!r} is not a number, such as 0.95") from None


def whole(word: str) -> int:
    try:
        return int(word)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number") from None


def yes_or_no(word: str) -> bool:
    if word not in ("yes", "no"):
        raise argparse.ArgumentTypeError(f"{word!r} is neither yes nor no")
    return word == "yes"


def path(word: str) -> str:
    """Refuses an empty word, as from an unset shell variable: it would mean this folder."""
    if not word:
        raise argparse.ArgumentTypeError("the path is empty")
    if word == "-":
        raise argparse.ArgumentTypeError("- is no path here, as nothing is piped: name a file")
    return word


def add_inputs(group: Any, flag: str, help: str) -> None:
    group.add_argument(flag, nargs="+", action="extend", type=path, metavar="INPUT", help=help)


def add_graph(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", type=path, metavar="GRAPH", help="the folder that `build` wrote")


def add_output(group: Any, metavar: str, help: str, required: bool = True) -> None:
    group.add_argument("-o", "--output", type=path, metavar=metavar, required=required, help=help)
    group.add_argument("--overwrite", action="store_true", help="replace an earlier output")


def add_id_feature(group: Any) -> None:
    group.add_argument(
        "--id-feature",
        dest="id_feature_name",
        metavar="NAME",
        help="the feature or column that holds the ID (default: id, or by the rule for tables)",
    )


def add_ids(group: Any, help: str, required: bool = False) -> None:
    group.add_argument(
        "--ids", nargs="+", action="extend", type=path, metavar="FILE", help=help, required=required
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the inputs")
    add_id_feature(group)
    group.add_argument(
        "--embedding-feature",
        dest="embedding_feature_name",
        metavar="NAME",
        help="the one with the vector (default: embedding, or by that rule); or a.dotted.path, "
        "'emb_*' or x..z",
    )
    add_ids(group, "IDs for inputs that have none, in their order: lines of text, .npy or tables")
    group.add_argument(
        "--order", metavar="|".join(ORDERS), help="of files with no IDs: part_10 or part_2 first"
    )
    group.add_argument("--delimiter", metavar="MARK", help=f"of a CSV file: {' '.join(DELIMITERS)}")
    group.add_argument("--decimal", metavar="MARK", help="of its numbers: a point or a comma")
    group.add_argument(
        "--header", type=yes_or_no, metavar="yes|no", help="whether its first row has the names"
    )
    group.add_argument("--dtype", metavar="TYPE", help=f"of raw bytes: {', '.join(DTYPES)}")
    group.add_argument(
        "--dim", type=whole, metavar="D", help="the dimension, which a headerless file needs"
    )
    group.add_argument(
        "--on-duplicate-id",
        metavar="|".join(ON_DUPLICATE_ID),
        help="stop (the default), or keep the first or the last record of an ID",
    )
    group.add_argument(
        "--on-bad-record",
        metavar="|".join(ON_BAD_RECORD),
        choices=ON_BAD_RECORD,
        help="stop (the default), or leave the record out and count it",
    )


def add_resources(parser: argparse.ArgumentParser, *names: str) -> Any:
    """Adds the named ones of device, threads, memory and scratch, and returns their group."""
    known: dict[str, tuple[Any, str, str]] = {
        "device": (str, "auto|cpu|cuda[:N]", "default: auto, a GPU if one works"),
        "threads": (whole, "N", "default: the cores that this process may use"),
        "memory": (str, "SIZE", "the most memory to use, such as 4GB or 512MiB"),
        "scratch": (path, "DIR", "where temporary files go (default: with the output)"),
    }
    group = parser.add_argument_group("resources")
    for name in names:
        kind, metavar, help = known[name]
        group.add_argument(f"--{name}", type=kind, metavar=metavar, help=help)
    return group


def add_measure(group: Any, of: str) -> None:
    group.add_argument(
        "--threshold",
        dest="similarity_threshold",
        type=number,
        metavar="T",
        help=f"the least similarity of {of}, such as a cosine of 0.9; or its greatest distance",
    )
    group.add_argument("--metric", metavar="|".join(METRICS), help="default: cosine")
    group.add_argument(
        "--center", action="store_true", help="subtract the mean vector first: a different graph"
    )


def add_labels(group: Any) -> None:
    for name, values in (("within", "equal"), ("across", "different")):
        help = f"only pairs with {values} values there; repeat it for a key of several columns"
        group.add_argument(f"--{name}", action="append", metavar="COLUMN", help=help)


def add_search(parser: argparse.ArgumentParser) -> None:
    """The options of a search that do not say which pairs it is for."""
    group = parser.add_argument_group("how they are found")
    group.add_argument(
        "--recall",
        type=number,
        metavar="R",
        help="the least share of the edges to find, such as 0.99 (default: 1, all)",
    )
    group.add_argument("--method", metavar="|".join(METHODS), help="default: auto, the cheapest")
    group.add_argument(
        "--lsh-splits",
        type=whole,
        metavar="S",
        help=f"LSH set by hand, as in NSL: bits in each hash, up to {MAX_LSH_SPLITS}",
    )
    group.add_argument("--lsh-rounds", type=whole, metavar="R", help="hashes (default: 1)")
    group.add_argument(
        "--seed", dest="random_seed", type=whole, metavar="N", help="default: a fixed one"
    )

    add_reading(parser)
    group = add_resources(parser, "device", "threads", "memory", "scratch")
    group.add_argument(
        "--no-disk-check",
        dest="check_disk",
        action="store_false",
        help="start even if the forecast says that the graph will not fit",
    )
    group.add_argument(
        "--scheduler", metavar="local|ADDRESS", help="run on Dask: start a cluster, or join one"
    )
    group.add_argument("--workers", type=whole, metavar="N", help="the number of Dask workers")


def add_texts(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("text beside the IDs")
    group.add_argument("--show", metavar="COLUMN", help="the column of --inputs to show")
    add_inputs(group, "--inputs", "the build's inputs")
    add_inputs(group, "--against", "the build's second set, if it had one")
    add_reading(parser)


def settings_from(args: argparse.Namespace, **defaults: Any) -> Settings:
    """Not yet checked. An option that was not given takes its value from `defaults`."""
    return Settings(**defaults | keywords_from(args))


def search_settings(args: argparse.Namespace, inputs: list[str], **defaults: Any) -> Settings:
    """Checked now, unless an index among the inputs has yet to say what the metric is."""
    from graphbuild.segments.manifest import index_folder

    settings = settings_from(args, **defaults)
    return settings if any(map(index_folder, inputs + (args.against or []))) else checked(settings)


def config_from(args: argparse.Namespace, **defaults: Any) -> Settings:
    return checked(settings_from(args, **defaults))


def keywords_from(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given, for the function that does a command's work."""
    names = {field.name for field in fields(Settings)}
    given = {key: value for key, value in vars(args).items() if key in names and value is not None}
    return given | {name: list(dict.fromkeys(given[name])) for name in RULES if name in given}
