"""Writes some rows of several tables as one Parquet file.

They go through a scratch file, as a column's type is known only once all its values have been seen.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.errors import InputError
from graphbuild.execute.cancel import heartbeat
from graphbuild.export.node_table import column
from graphbuild.sources.records.heading import key
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.sources.tables.rule import partitions_of

GROUP_BYTES = 8 << 20  # Of a row group.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def write_tables(
    file: BinaryIO,
    wanted: Iterable[tuple[Any, Iterable[np.ndarray]]],
    sources: Sequence[Any],
    options: ReadOptions,
    scratch: Path,
) -> None:
    """`wanted` has some of the sources, each with batches of its ascending records."""
    tables = (table for source, own in wanted for table in _selected(source, own, options))
    schemas = []
    with pa.OSFile(str(path := scratch / "kept.arrows"), "wb") as spill:
        for schema, run in groupby(tables, attrgetter("schema")):
            with pa.ipc.new_stream(spill, schema) as stream:
                for table in run:
                    stream.write_table(table)
            schemas.append(schema)
    schema = _common(schemas or _of_no_rows(sources, options))
    with pa.OSFile(str(path)) as spill, pq.ParquetWriter(file, schema, use_dictionary=False) as out:
        held, size = [], 0
        for batch in (batch for _ in schemas for batch in pa.ipc.open_stream(spill)):
            held.append(_as(schema, batch))
            if (size := size + batch.nbytes + 200 * batch.num_columns) >= GROUP_BYTES:
                out.write_table(pa.Table.from_batches(held))
                held, size = [], 0
            heartbeat()
        if held:
            out.write_table(pa.Table.from_batches(held))


def _selected(source: Any, batches: Iterable[np.ndarray], options: ReadOptions) -> Iterator[Any]:
    with closing(source.tables(options)) as tables:
        start, stop, table = 0, 0, None
        for records in batches:
            while len(records):
                while stop <= records[0]:
                    if (table := next(tables, None)) is None:
                        raise InputError(f"{source.name} has no record {records[0]}. Run again.")
                    start, stop = stop, stop + (1 if isinstance(table, str) else len(table))
                    heartbeat()
                if isinstance(table, str):
                    raise InputError(
                        f"{source.name}, record {start}: Parquet cannot hold it ({table}). Give "
                        "each of its fields one type."
                    )
                own, records = np.split(records, [records.searchsorted(stop)])
                yield _with_partitions(pa.table(table).take(column(own - start)), source.name)


def _with_partitions(table: pa.Table, path: str) -> pa.Table:
    for name, text in partitions_of(path).items():
        if key(name) not in map(key, table.column_names):
            value = pa.scalar(None if text == _HIVE_NULL else unquote(text), pa.string())
            table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _of_no_rows(sources: Sequence[Any], options: ReadOptions) -> list[pa.Schema]:
    with closing(sources[0].tables(options)) as tables:
        return [next((own.schema for own in tables if not isinstance(own, str)), pa.schema([]))]


def _names(schema: pa.Schema) -> list[str]:
    """By which columns are matched: in any letter case, unless that tells two of them apart."""
    names = list(map(key, schema.names))
    return [
        name if names.count(name) == 1 else f"{own}\0{schema.names[:at].count(own)}"
        for at, (name, own) in enumerate(zip(names, schema.names, strict=True))
    ]


def _common(schemas: list[pa.Schema]) -> pa.Schema:
    fields: dict[str, pa.Field] = {}
    for schema in dict.fromkeys(own.remove_metadata() for own in schemas):
        for name, field in zip(_names(schema), schema, strict=True):
            earlier = fields.get(name, field)
            fields[name] = earlier.with_type(_wider(earlier, field.type)).with_nullable(True)
    return pa.schema(fields.values(), schemas[0].metadata)


def _wider(field: pa.Field, other: pa.DataType) -> pa.DataType:
    both = [pa.schema({"": own}) for own in (field.type, other)]
    try:
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        if not (pa.types.is_nested(field.type) or pa.types.is_nested(other)):
            return pa.large_string()
    raise InputError(
        f"The column {quote(field.name)} has the types {field.type} and {other}, and Parquet "
        "needs one. Give it the same type in every input."
    )


def _as(schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    if batch.schema == schema:
        return batch
    own = dict(zip(_names(batch.schema), batch.columns, strict=True))
    columns = []
    for name, field in zip(_names(schema), schema, strict=True):
        values = own.get(name, pa.nulls(len(batch)))
        try:
            columns.append(values.cast(field.type))
        except (pa.ArrowTypeError, pa.ArrowNotImplementedError):  # Objects with other fields.
            columns.append(pa.array(values.to_pylist(), field.type))
        except pa.ArrowInvalid as error:
            raise InputError(
                f"The column {quote(field.name)} has no one type that holds all its values "
                f"({error}). Give it the same type in every input."
            ) from None
    return pa.record_batch(columns, schema=schema)
