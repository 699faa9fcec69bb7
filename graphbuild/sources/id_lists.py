"""The files of `--ids`: lines of text, a 1-D .npy array, or a table's ID column."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa

from graphbuild.config import DEFAULT_ID
from graphbuild.errors import InputError
from graphbuild.sources.files.file import File, unreadable
from graphbuild.sources.formats import npy
from graphbuild.sources.formats.compression import as_utf8
from graphbuild.sources.formats.delimited import ids_from_text
from graphbuild.sources.formats.detect import FOREIGN, first_match
from graphbuild.sources.records.heading import Heading, key
from graphbuild.sources.records.ids import Ids, Kind, from_python
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.tables.columns import ids_of
from graphbuild.sources.tables.rule import id_of

BATCH_ROWS = 1024


def read_ids(file: File, options: ReadOptions) -> Iterator[Ids]:
    options = replace(options, dtype=None, dim=None, delimiter=None, header=None)
    file, count = replace(file, format=file.inspect(options)[0]), 0
    try:
        for ids in _batches(file, options):
            if ids.nulls is not None and ids.nulls.any():
                raise ValueError(f"the ID of record {count + ids.nulls.argmax()} is null")
            count += len(ids)
            yield ids
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{file.name}: {error}. Give each row a string or an integer.") from None
    except OSError as error:
        raise unreadable(file.name, error) from None


def has_column(file: File, options: ReadOptions) -> bool:
    """Whether it is a table with the column of IDs that the options name."""
    file = replace(file, format=file.inspect(options)[0])
    if options.id_feature is None or (heading := file.heading(options)) is None:
        return False
    return key(options.id_feature) in map(key, heading.names)


def column_ids(table: Any, heading: Heading, at: int, options: ReadOptions) -> Iterator[Ids]:
    """Yields column `at` as IDs. `table` is a frame, or a file whose format is known."""
    for chunk in [heading.ranges[at]] if at in heading.ranges else table.column(at, options):
        if not isinstance(chunk, pa.Array):
            yield from_python(chunk, Kind.TEXT)
        else:
            yield ids_from_text(chunk) if table.format == "delimited" else ids_of(chunk)


def _batches(file: File, options: ReadOptions) -> Iterator[Ids]:
    if file.format == "npy":
        return _from_npy(file, options)
    if (heading := file.heading(options)) is None:
        with file.open() as stream:
            what = first_match(FOREIGN, stream.read(512)) or "no list of IDs"
        raise InputError(f"{file.name}: it looks like {what}. --ids takes lines, .npy or tables.")
    at = None if heading.empty else id_of(file.name, heading, replace(options, ids=None))
    is_table = at is not None and heading.has_header and len(heading.names) > 1
    if file.format == "delimited" and options.id_feature is None and not is_table:
        return _from_lines(file)
    if heading.empty:
        return iter(())
    if at is None:
        at = heading.require(file.name, DEFAULT_ID, "Name the one with the IDs, with --id-feature")
    return column_ids(file, heading, at, options)


def _from_npy(file: File, options: ReadOptions) -> Iterator[Ids]:
    with file.open() as stream:
        array = npy.array_in(file.name, stream, file.size, options)
        if array.dtype.hasobject:
            raise InputError(
                f"{file.name}: it holds Python objects, and a pickle is never opened. "
                "Save the IDs with astype(str)."
            )
        if not array.shape or array.shape[1:] not in ((), (1,)):
            raise ValueError(f"its shape is {array.shape}")
        if array.whole_rows < len(array):
            raise InputError(f"{file.name}: the file is truncated. Copy or write it again.")
        for start in range(0, len(array), BATCH_ROWS):
            yield from_python(array[start : start + BATCH_ROWS].ravel(), Kind.TEXT)


def _from_lines(file: File) -> Iterator[Ids]:
    """Yields an ID for each line that is not empty. Latin-1 keeps every byte as it is."""
    with file.open() as stream, io.TextIOWrapper(as_utf8(stream), "latin-1") as text:
        lines = (line.rstrip("\n").encode("latin-1") for line in text)
        names = filter(None, (line.removeprefix(codecs.BOM_UTF8) for line in lines))
        while some := list(islice(names, BATCH_ROWS)):
            yield ids_from_text(pa.array(some, pa.binary()).view(pa.string()))
