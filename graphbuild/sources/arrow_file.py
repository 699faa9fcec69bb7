"""Arrow's file and stream formats: Feather, and the shards of a Hugging Face data set."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import pyarrow as pa

from graphbuild.errors import InputError
from graphbuild.sources import tables
from graphbuild.sources.batch import Batches, Span
from graphbuild.sources.heading import Heading, columns_in
from graphbuild.sources.options import ReadOptions

USUAL_BYTES = 8 << 20  # A task has room for a record batch of this size.
_RECORD_BATCH = 3  # In Message.fbs, which gives the other numbers below too.


def opening_bytes(stream: BinaryIO) -> int:
    """Arrow holds a record batch whole, and the next while it reads that."""
    need = 2 * _survey(stream)[1]
    return need if need > USUAL_BYTES else 0


def heading(name: str, stream: BinaryIO, options: ReadOptions) -> Heading:
    rows = _survey(stream)[0]
    with _opened(name, stream) as (schema, batches):
        return tables.heading_of_sample(next(filter(len, batches), schema.empty_table()), rows)


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    return [Span(stream.seek(0, 2), _survey(stream)[0], memory=opening_bytes(stream))]


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    found = heading(name, stream, options)
    if found.empty:
        return
    with _opened(name, stream) as (_, batches):
        for batch in tables.stream(batches, columns_in(name, found, options), options):
            batch.progress = min(1.0, (batch.first + len(batch)) / (span.records or 2**62))
            yield batch


def column(name: str, stream: BinaryIO, at: int, options: ReadOptions) -> Iterator[Any]:
    with _opened(name, stream) as (_, batches):
        yield from (batch.column(at) for batch in batches)


@contextmanager
def _opened(name: str, stream: BinaryIO) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    def checked(batch: pa.RecordBatch) -> pa.RecordBatch:
        batch.validate(full=True)  # The format has no checksum, and a wrong offset would crash.
        return batch

    stream.seek(0)
    is_file, how = stream.read(6) == b"ARROW1", pa.ipc.IpcReadOptions(use_threads=False)
    stream.seek(0)
    try:
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=how)
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        yield reader.schema, map(checked, batches)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{name}: the Arrow file is truncated or corrupt ({tables.damage(error)}). "
            "Copy or write it again."
        ) from None


def _survey(stream: BinaryIO) -> tuple[int | None, int]:
    """The number of rows if it can be found, and the memory that the largest batch takes.

    pyarrow has no call that gives either without reading the batches, so this reads the header
    of each message.
    """
    size, rows, largest = stream.seek(0, 2), 0, 0
    stream.seek(0)
    with suppress(struct.error, OverflowError, ValueError):
        at = _first_batch(stream, size) if stream.read(6) == b"ARROW1" else 0
        while 0 <= at < size:
            stream.seek(at)
            marker, length = struct.unpack("<ii", stream.read(8))
            if marker != -1 or not 0 < length < size:
                break
            header = stream.read(length)
            message = _number(header, 0, "<I")
            body = _field(header, message, 3, "<q")
            need, at = body, at + 8 + length + max(0, body)
            if _field(header, message, 1, "B") == _RECORD_BATCH:
                batch = _child(header, message, 2)
                rows += _field(header, batch, 0, "<q")
                if _place(header, batch, 3):  # Each buffer starts with its inflated size.
                    need += _inflated(stream, header, _child(header, batch, 2), at - body)
            largest = max(largest, need)
        if at == size or (at < size and length == 0):
            return rows, largest
    return None, min(size, largest)


def _first_batch(stream: BinaryIO, size: int) -> int:
    """Where a file's footer says that the first record batch is."""
    stream.seek(size - 10)
    length = _number(stream.read(4), 0, "<I")
    if length > size - 10:
        raise ValueError
    stream.seek(size - 10 - length)
    footer = stream.read(length)
    blocks = _child(footer, _number(footer, 0, "<I"), 3)
    return _number(footer, blocks + 4, "<q") if _number(footer, blocks, "<I") else size


def _inflated(stream: BinaryIO, header: bytes, buffers: int, body: int) -> int:
    total = 0
    for index in range(_number(header, buffers, "<I")):
        offset, length = struct.unpack_from("<QQ", header, buffers + 4 + 16 * index)
        if length:
            stream.seek(body + offset)
            total += max(0, _number(stream.read(8), 0, "<q"))
    return total


def _number(data: bytes, at: int, kind: str) -> int:
    return struct.unpack_from(kind, data, at)[0]


def _place(data: bytes, table: int, field: int) -> int:
    """Where a FlatBuffers table has a field; 0 if it is absent."""
    fields = table - _number(data, table, "<i")
    listed = 4 + 2 * field < _number(data, fields, "<H")
    offset = _number(data, fields + 4 + 2 * field, "<H") if listed else 0
    return offset and table + offset


def _field(data: bytes, table: int, field: int, kind: str) -> int:
    return (at := _place(data, table, field)) and _number(data, at, kind)


def _child(data: bytes, table: int, field: int) -> int:
    return _place(data, table, field) + _field(data, table, field, "<I")
