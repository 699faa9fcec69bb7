"""JSON Lines: an object on each line."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.json

from graphbuild.errors import InputError
from graphbuild.sources.formats.text_table import LayoutOptions, Syntax, TextTable
from graphbuild.sources.records.heading import Columns, Heading, Keys
from graphbuild.sources.tables import arrow
from graphbuild.sources.tables.columns import ids_of
from graphbuild.sources.tables.python_values import field_of, fields_of, holds_of

SAMPLE_RECORDS = 64
_COMMENTS = re.compile(rb"\A(\s*(//|#)[^\r\n]*)+")  # Comment lines above the first record.
_TOO_DEEP = re.compile(rb'"\s*:(\s*\[){64}')  # Lists in lists, which Python would recurse into.
_LAST_COMMA = re.compile(rb",(\s*\})?\s*$")  # JSON forbids it, but people type it.
_LONG_INTEGERS = pa.decimal128(38, 0)


class JsonLines:
    stated_rows = 0
    total: re.Pattern[bytes] | None = None
    ids_of = staticmethod(ids_of)

    def __init__(self, name: str, head: bytes, whole: bool, given: LayoutOptions) -> None:
        self.syntax = Syntax("\n" if b"\n" in head else "\r")
        self.start = len(head) - len(_COMMENTS.sub(b"", head))
        self._rows, self._schemas = [], dict[Any, pa.Schema]()
        for start, stop in self.syntax.records(head, whole)[0][:SAMPLE_RECORDS]:
            with suppress(ValueError):
                self._rows.append(_object(head[start:stop]))
        if not self._rows:
            raise InputError(f"{name}: none of its first lines is a JSON object. Copy it again.")
        names = list(dict.fromkeys(key for row in self._rows for key in row))
        values = [[row.get(key) for row in self._rows] for key in names]
        heading = Heading(names, list(map(holds_of, values)), "field")
        self.heading = heading.with_fields(lambda at: fields_of(values[at]))

    def parse(self, text: memoryview, count: int, columns: Columns) -> pa.Table:
        reading = pa.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
            parsing = pa.json.ParseOptions(
                self._schema(columns), unexpected_field_behavior="ignore"
            )
            if len(table := pa.json.read_json(pa.py_buffer(text), reading, parsing)) == count:
                (batch,) = table.combine_chunks().to_batches()
                found = arrow.selected(columns, lambda at: batch.column(self.heading.names[at]))
                return pa.Table.from_batches([found])
        # Arrow refuses the NaN that Python writes, and a value of another type than the first.
        rows = list(map(_object, filter(None, bytes(text).split(self.syntax.newline.encode()))))
        values = [[field_of(row, self._keys(at)) for row in rows] for at in columns.stored]
        if columns.id is not None and any(map(_is_long, values[0])):
            values[0] = [Decimal(value) if type(value) is int else value for value in values[0]]
        try:
            return pa.table(list(map(pa.array, values)), columns.named(columns.stored))
        except (pa.ArrowInvalid, TypeError, OverflowError) as error:
            row = values[-1][0] if isinstance(values[-1][0], list) else ()
            odd = next((f"{x!r} is not a number" for x in row if isinstance(x, str)), error)
            raise ValueError(odd) from None

    def whole(self, text: memoryview, count: int, columns: Columns) -> pa.Table:
        lines = filter(None, bytes(text).split(self.syntax.newline.encode()))
        try:
            return pa.Table.from_struct_array(pa.array(list(map(_object, lines))))
        except (TypeError, OverflowError) as error:
            raise ValueError(error) from None

    def _keys(self, at: int) -> Keys:
        stored, keys = self.heading.place(at)
        return self.heading.names[stored], *keys

    def _schema(self, columns: Columns) -> pa.Schema:
        """The fields to read, each in the shape that the first record with it has."""
        if (chosen := (columns.id, columns.embedding)) not in self._schemas:
            schemas = []
            for at in columns.stored:
                keys = self._keys(at)
                found = (row for row in self._rows if field_of(row, keys) is not None)
                schemas.append(pa.schema(_type(next(found, {}), keys, at == columns.id)))
            self._schemas[chosen] = pa.unify_schemas(schemas, promote_options="permissive")
        return self._schemas[chosen]


def _type(value: Any, keys: Keys, is_id: bool) -> pa.DataType:
    """The type of a value, with only the field that `keys` lead to if there are any."""
    if isinstance(value, list):
        return pa.list_(_type(next((x for x in value if x is not None), 0.0), keys, is_id))
    if keys:
        inner = value.get(keys[0]) if isinstance(value, dict) else None
        return pa.struct({keys[0]: _type(inner, keys[1:], is_id)})
    if is_id and type(value) is int:
        return _LONG_INTEGERS if _is_long(value) else pa.int64()
    # An object does not fit any of these, and so is left to Python.
    return {str: pa.string(), bool: pa.bool_()}.get(type(value), pa.float64())


def _object(line: bytes) -> dict[str, Any]:
    try:
        row = None if _TOO_DEEP.search(line) else json.loads(_LAST_COMMA.sub(rb"\1", line))
    except RecursionError:
        row = None
    if not isinstance(row, dict):
        raise ValueError("the line is not a JSON object")
    return row


def _is_long(value: Any) -> bool:
    return type(value) is int and not -(2**63) <= value < 2**63


FORMAT = TextTable(JsonLines)
