"""The rows and batch sizes of an Arrow file, found before Arrow is asked to read one.

pyarrow has no call that gives either without reading the batches. So this reads the header of each
message, which is a FlatBuffers table. The numbers are those of Message.fbs and File.fbs.
"""

import struct
from contextlib import suppress
from typing import BinaryIO

_SCHEMA, _RECORD_BATCH = 1, 3


def is_unmarked_stream(head: bytes) -> bool:
    """Whether a file starts as streams did before Arrow 0.15: a length, and a schema's message."""
    with suppress(struct.error):
        header = head[4:][: _number(head, 0, "<I")]
        if 8 <= (message := _number(header, 0, "<I")) <= 32:
            at_start = 4 <= message - _number(header, message, "<i") < message
            return at_start and _field(header, message, 1, "B") == _SCHEMA
    return False


def survey(stream: BinaryIO, whole: bool) -> tuple[int | None, int]:
    """The number of rows if it can be found, and the memory that the largest batch takes.

    Without `whole`, only the first batch is looked at.
    """
    size, rows, largest = stream.seek(0, 2), 0, 0
    stream.seek(0)
    with suppress(struct.error, OverflowError, ValueError):
        at = _first_batch(stream, size) if stream.read(6) == b"ARROW1" else 0
        while 0 <= at < size:
            stream.seek(at)
            if (length := _number(stream.read(4), 0, "<i")) == -1:  # A mark since Arrow 0.15.
                length = _number(stream.read(4), 0, "<i")
            if not 0 < length < size:
                break
            header = stream.read(length)
            message = _number(header, 0, "<I")
            body = _field(header, message, 3, "<q")
            need, at = body, stream.tell() + max(0, body)
            if _field(header, message, 1, "B") == _RECORD_BATCH:
                batch = _child(header, message, 2)
                rows += _field(header, batch, 0, "<q")
                if _place(header, batch, 3):  # Each buffer starts with its inflated size.
                    need += _inflated(stream, header, _child(header, batch, 2), at - body)
            largest = max(largest, need)
            if rows and not whole:
                return None, largest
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
    """The offset of a field of a FlatBuffers table, or 0 if it is absent."""
    fields = table - _number(data, table, "<i")
    listed = 4 + 2 * field < _number(data, fields, "<H")
    offset = _number(data, fields + 4 + 2 * field, "<H") if listed else 0
    return offset and table + offset


def _field(data: bytes, table: int, field: int, kind: str) -> int:
    return (at := _place(data, table, field)) and _number(data, at, kind)


def _child(data: bytes, table: int, field: int) -> int:
    return _place(data, table, field) + _field(data, table, field, "<I")
