"""Arrow tables, from any file or from memory, as headings and as batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuild.errors import InputError
from graphbuild.sources.records.batch import Batch, Batches, batch_rows
from graphbuild.sources.records.heading import MAX_DEPTH, SCALARS, Columns, Heading, Holds, Keys
from graphbuild.sources.records.ids import Ids
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.sources.tables.columns import (
    field_in,
    from_dimensions,
    holds_vectors,
    ids_of,
    is_bytes,
    is_list,
    is_number,
    is_string,
    read,
)
from graphbuild.sources.tables.python_values import holds_of

SAMPLE_ROWS = 16  # Their text shows whether a column of strings holds vectors.


def heading_of(schema: pa.Schema, rows: int | None, first: Callable[[int], Any]) -> Heading:
    """The heading of a schema. `first` gives a column's first values; `rows` may be unknown."""
    try:
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    except ValueError:
        indexes = []
    names, holds, ranges = schema.names, list(map(_holds, schema.types)), {}
    index = [at for at, name in enumerate(names) if name in indexes]
    for at in (at for at, kind in enumerate(schema.types) if is_string(kind)):
        if at not in index and holds_of(first(at)) == Holds.VECTORS:
            holds[at] = Holds.VECTORS
    lists = [at for at, own in enumerate(holds) if own == Holds.VECTORS]
    for at in lists if len(lists) > 1 else ():
        sample = first(at) if is_list(schema.types[at]) else []
        if {len(own or ()) for own in sample} == {1}:
            holds[at] = holds_of(sample)  # A list of one number stands for that number.
    for level in indexes:  # pandas stores a RangeIndex here alone.
        if isinstance(level, dict) and level["name"] not in (None, *names):
            values = range(level["start"], level["stop"], level["step"])
            if rows == len(values):  # Else the table may have been cut after pandas had it.
                ranges[len(names)] = values
                names, holds = [*names, str(level["name"])], [*holds, Holds.INTEGERS]
    heading = Heading(names, holds, empty=rows == 0, index=(*index, *ranges), ranges=ranges)
    return heading.with_fields(lambda at: _fields(schema.types[at]))


def heading_of_sample(sample: Any, rows: int | None) -> Heading:
    return heading_of(sample.schema, rows, lambda at: sample.column(at)[:SAMPLE_ROWS].to_pylist())


def selected(columns: Columns, stored: Callable[[int], pa.Array]) -> pa.RecordBatch:
    """A table of only `columns.stored`. `stored` gives the top-level column at a position."""
    places = map(columns.heading.place, columns.stored)
    found = [field_in(stored(at), keys) for at, keys in places]
    return pa.RecordBatch.from_arrays(found, columns.named(columns.stored))


def batches(
    first: int,
    table: pa.RecordBatch,
    columns: Columns,
    options: ReadOptions,
    ids_of: Callable[[pa.Array], Ids] = ids_of,
) -> Iterator[Batch]:
    """Yields the rows of a table from `selected` as batches, numbered from `first`."""
    ids, values = None, table.columns[-len(columns.embedding) :]
    if columns.id in columns.heading.ranges:
        ids = Ids.of_integers(np.asarray(columns.heading.ranges[columns.id][first:][: len(table)]))
    elif columns.id is not None:
        try:
            ids = replace(ids_of(table.column(0)), untyped=True)
        except pa.ArrowException:
            raise
        except ValueError as error:
            raise InputError(
                f"{_place(columns, columns.id)}: {error}. Store IDs as strings, binary or "
                "integers, or choose another column with --id-feature."
            ) from None
    if len(values) == 1 and _holds(values[0].type) not in SCALARS:
        yield from read(_place(columns, columns.embedding[0]), first, ids, values[0], options)
        return
    for at, column in zip(columns.embedding, values, strict=True):
        if not is_number(column.type):
            raise InputError(
                f"{_place(columns, at)}: its type is {column.type}, and a dimension is a number. "
                "Give every shard the same types."
            )
    yield from_dimensions(first, ids, values)


def stream(tables: Iterable[pa.RecordBatch], columns: Columns, options: ReadOptions) -> Batches:
    """Yields the rows of whole tables, with all their columns and of any size, as batches."""
    first = 0
    for whole in filter(len, tables):
        table = selected(columns, whole.column)
        # Each byte may become a float.
        step = batch_rows(options.tuning, table.nbytes // len(table))
        for start in range(0, len(table), step):
            yield from batches(first + start, table.slice(start, step), columns, options)
        first += len(table)


def _place(columns: Columns, at: int) -> str:
    return f"{columns.source}, column {quote(columns.heading.names[at])}"


def _fields(kind: pa.DataType, keys: Keys = ()) -> Iterator[tuple[Keys, Holds]]:
    for field in kind.value_type if is_list(kind) else kind:
        yield (*keys, field.name), (holds := _holds(field.type))
        if holds == Holds.FIELDS and len(keys) < MAX_DEPTH:
            yield from _fields(field.type, (*keys, field.name))


def _holds(kind: pa.DataType) -> Holds:
    if pa.types.is_null(kind):
        return Holds.NOTHING
    if is_number(kind):
        if pa.types.is_boolean(kind):
            return Holds.BOOLEANS
        return Holds.INTEGERS if pa.types.is_integer(kind) else Holds.FLOATS
    if is_string(kind.value_type if pa.types.is_dictionary(kind) else kind):
        return Holds.TEXT
    if is_bytes(kind):
        return Holds.BYTES
    if holds_vectors(kind):
        return Holds.VECTORS
    is_struct = pa.types.is_struct(kind.value_type if is_list(kind) else kind)
    return Holds.FIELDS if is_struct else Holds.OTHER
