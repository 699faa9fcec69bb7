"""Checks on a set's files together: which are current, whether all are there, and their order."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any

from graphbuild.errors import InputError
from graphbuild.sources.files.file import File
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import listed

_NUMBER = re.compile(r"([0-9]+)")
_SHARD = re.compile(r"(.*?)([0-9]{1,9})-of-([0-9]{1,9})([^/]*)", re.DOTALL)
_MAY_BE_EMPTY = ("tfrecord", "json_lines", "flat")
_NEVER_EMPTY = re.compile(
    r"\.(parquet|pq|np[yz]|arrow|feather|h5|hdf5?|safetensors|faiss|index|\w+bin|[ct]sv|gz|zst|bz2)",
    re.IGNORECASE,
)


def without_stale_shards(sources: list[Any]) -> list[Any]:
    """Drops the shards that an earlier `save_to_disk` of Hugging Face left behind."""
    files = {source.name: source for source in sources if isinstance(source, File)}
    stale = set[str]()
    for name in (name for name in files if name.endswith(".json")):
        folder, leaf = name.removesuffix(os.path.basename(name)), os.path.basename(name)
        if leaf == "dataset_dict.json" and len(splits := _listed_in(files[name], "splits")) > 1:
            raise InputError(
                f"{name}: this data set has the splits {listed(splits)}. Name the folder of one, "
                f"such as {folder}{splits[0]}, or those of several to read them as one set."
            )
        if leaf == "state.json" and (entries := _listed_in(files[name], "_data_files")):
            current = {f"{folder}{entry.get('filename')}" for entry in entries}
            for lost in sorted(current - files.keys()):
                raise InputError(f"{lost}: it is missing, though {name} lists it. Copy it again.")
            own = re.compile(rf"{re.escape(folder)}[^/]*\.arrow")
            stale |= set(filter(own.fullmatch, files)) - current
    return [s for s in sources if not (isinstance(s, File) and s.name in stale)]


def check_series(files: list[File], is_folder: bool) -> None:
    """Refuses shards like x-00001-of-00004 that mix two runs, or a folder that lacks one."""
    series: dict[tuple[str, str], dict[str, list[str]]] = {}
    names = {file.name for file in files}
    for match in filter(None, (_SHARD.fullmatch(f.name) for f in files if "-of-" in f.name)):
        if os.path.join(os.path.dirname(match[0]), "state.json") not in names:
            series.setdefault((match[1], match[4]), {}).setdefault(match[3], []).append(match[0])
    for (start, end), runs in series.items():
        (total, shards), *others = runs.items()
        glob = f"'{start}*-of-{total}{end}'"
        if others:
            raise InputError(
                f"{shards[0]} and {others[0][1][0]} were written by different runs, so one may be "
                f"out of date. Give a quoted glob for each run that is meant, such as {glob}."
            )
        if is_folder and len(shards) < int(total):
            raise InputError(
                f"{shards[0]}: only {len(shards):,} of the {int(total):,} shards are there. Copy "
                f"the rest, or read just these with the glob {glob}."
            )


def check_empty(sources: Sequence[Any], options: ReadOptions) -> None:
    """Refuses a file of no bytes, unless that is how its format says that it has no rows."""
    files = [source for source in sources if isinstance(source, File)]
    filled = {os.path.splitext(file.name)[1]: file for file in reversed(files) if file.size}
    empty = {os.path.splitext(file.name)[1]: file for file in reversed(files) if not file.size}
    for suffix, file in empty.items():
        allowed = not _NEVER_EMPTY.fullmatch(suffix)
        if (other := filled.get(suffix)) and other.format == "delimited":
            # Spark's CSV shards have no header, so an empty one has no bytes.
            allowed = not getattr(other.heading(options), "has_header", True)
        elif other and other.format:
            allowed &= other.format in _MAY_BE_EMPTY
        if not allowed:
            raise InputError(
                f"{file.name}: it has no bytes, and even an empty file of its format has some. "
                "Write or copy it again, or delete it."
            )


def in_order(sources: Sequence[Any], options: ReadOptions) -> list[Any]:
    """Under `--order natural`, sorts each run of files that a listing or a shell sorted as text."""
    if options.order != "natural":
        return list(sources)
    runs = [list(sources[:1])]
    for before, after in pairwise(sources):
        are_files = isinstance(before, File) and isinstance(after, File)
        if not (are_files and (_natural(before) <= _natural(after) or _jumps_back(before, after))):
            runs.append([])
        runs[-1].append(after)
    return [s for run in runs for s in (sorted(run, key=_natural) if len(run) > 1 else run)]


def check_order(sources: Sequence[Any], options: ReadOptions, of_ids: bool = False) -> None:
    """Refuses part_10 before part_2 if the rows have no IDs, and so are known by position."""
    files = [] if options.order else [source for source in sources if isinstance(source, File)]
    if not (jump := next((pair for pair in pairwise(files) if _jumps_back(*pair)), None)):
        return
    if of_ids or not _has_ids(jump, options):
        early = next(file for file in files if _jumps_back(file, jump[1]))
        raise InputError(
            f"{early.name} comes before {jump[1].name}, as names are sorted as text, and rows "
            "are known by their position. Give --order natural for the order of the numbers, or "
            "--order text to keep this one."
        )


def _has_ids(files: Sequence[File], options: ReadOptions) -> bool:
    for file in files:
        with closing(file.peek(options)) as batches:
            for batch in batches:
                if not batch.faults.all():
                    return batch.ids is not None
    return options.ids is None and not any(
        file.columns and file.columns.id is None for file in files
    )


def _listed_in(file: File, key: str) -> list[Any]:
    with suppress(ValueError, AttributeError), file.open() as stream:
        return list(json.load(stream).get(key, ()))
    return []


def _natural(file: File) -> list[Any]:
    return [int(piece) if at % 2 else piece for at, piece in enumerate(_NUMBER.split(file.name))]


def _jumps_back(before: File, after: File) -> bool:
    """Whether the names first differ in a number, and the earlier one's is greater and longer."""
    pieces = zip(_NUMBER.split(before.name), _NUMBER.split(after.name), strict=False)
    for at, (one, other) in enumerate(pieces):
        if one != other:
            return at % 2 == 1 and len(one) > len(other) and int(one) > int(other)
    return False
