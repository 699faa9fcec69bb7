"""JSON Lines: an object on each line."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.json

from graphbuild.errors import InputError
from graphbuild.sources import columns as arrow
from graphbuild.sources.heading import Columns, Heading, Holds, holds_of
from graphbuild.sources.text_table import Syntax, TextTable

SAMPLE_RECORDS = 64
_LONG_INTEGERS = pa.decimal128(38, 0)


class JsonLines:
    start = stated_rows = 0
    ids_of = staticmethod(arrow.ids_of)

    def __init__(self, name: str, head: bytes, whole: bool) -> None:
        self.syntax = Syntax("\n" if b"\n" in head else "\r")
        lines = [head[a:b] for a, b in self.syntax.records(head, whole)[0][:SAMPLE_RECORDS]]
        rows = []
        for line in lines:
            with suppress(ValueError):
                rows.append(_object(line))
        if not rows or re.match(rb"\s*(\[|\{\s*\n)", head):
            raise InputError(
                f"{name}: it is not JSON Lines, which has an object on each line. Save it so, as "
                "with to_json(orient='records', lines=True), or leave it out with a narrower glob."
            )
        names = list(dict.fromkeys(key for row in rows for key in row))
        values = [[row[key] for row in rows if row.get(key) is not None] for key in names]
        self.heading = Heading(names, list(map(holds_of, values)), "field")
        self._firsts = [own[0] if own else None for own in values]
        self._long = [any(map(_is_long, own)) for own in values]

    def parse(self, text: memoryview, count: int, columns: Columns) -> pa.Table:
        types = [self._type(at, at == columns.id) for at in columns.stored]
        schema = pa.schema(zip(columns.named(columns.stored), types, strict=True))
        reading = pa.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        parsing = pa.json.ParseOptions(schema, unexpected_field_behavior="ignore")
        with suppress(pa.ArrowInvalid):
            if len(table := pa.json.read_json(pa.py_buffer(text), reading, parsing)) == count:
                return table
        # Arrow refuses the NaN that Python writes, and an ID of another type than the first.
        rows = list(map(_object, filter(None, bytes(text).split(self.syntax.newline.encode()))))
        values = [[row.get(name) for row in rows] for name in schema.names]
        if columns.id is not None:
            types[0] = None
            if any(map(_is_long, values[0])):
                values[0] = [Decimal(value) if type(value) is int else value for value in values[0]]
        try:
            return pa.table(list(map(pa.array, values, types)), schema.names)
        except (TypeError, OverflowError) as error:
            raise ValueError(error) from None

    def _type(self, at: int, is_id: bool) -> pa.DataType:
        first = self._firsts[at]
        if isinstance(first, str):
            return pa.string()
        if isinstance(first, bool):
            return pa.bool_()
        if is_id and self.heading.holds[at] == Holds.INTEGERS:
            return _LONG_INTEGERS if self._long[at] else pa.int64()
        return pa.float64() if isinstance(first, int | float) else pa.list_(pa.float64())


def _object(line: bytes) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except RecursionError:
        row = None
    if not isinstance(row, dict):
        raise ValueError("the line is not a JSON object")
    return row


def _is_long(value: Any) -> bool:
    return type(value) is int and not -(2**63) <= value < 2**63


FORMAT = TextTable(JsonLines)
