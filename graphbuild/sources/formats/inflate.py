"""The bytes of a TFRecord file in bounded chunks, with gzip or zlib undone.

It drives Python's zlib itself, so that every sound record before any damage is kept. The streams
of Arrow and `gzip` drop the output of the read that fails, and are no faster. Arrow's also refuses
padding after a member, and `gzip` reads no zlib data.
"""

import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from graphbuild.native import _io
from graphbuild.tuning import Tuning

HEAD_BYTES = 12


class DamagedStream(Exception):
    """The message completes "the compressed data is ..."."""


def is_compressed(head: bytes) -> bool:
    """Whether a file is gzip or zlib. A TFRecord header, which may look like both, wins."""
    if len(head) < 2 or _io.is_header(head):
        return False
    is_zlib = head[0] & 0x8F == 8 and int.from_bytes(head[:2], "big") % 31 == 0
    return is_zlib or head.startswith(b"\x1f\x8b")


def chunks(stream: BinaryIO, size: int = Tuning.chunk_bytes) -> Iterator[bytes]:
    """Yields the decompressed bytes. At damage it yields what precedes it, and then raises."""
    data = stream.read(size)
    if is_compressed(data[:HEAD_BYTES]):
        yield from _inflate(data, stream, size)
        return
    while data:
        yield data
        data = stream.read(size)


def _inflate(data: bytes, stream: BinaryIO, size: int) -> Iterator[bytes]:
    member = None
    while data or (data := stream.read(size // 4 or 1)) or member:
        if member is None:
            if not (data := data.lstrip(b"\0")):  # Padding may follow a member.
                continue
            member = zlib.decompressobj(32 + zlib.MAX_WBITS)
        before = member.copy()
        try:
            chunk = member.decompress(data, size)
        except zlib.error as error:
            yield _salvage(before, data)
            raise DamagedStream(f"corrupt ({str(error).rpartition(': ')[2]})") from None
        if not (chunk or data or member.eof):
            raise DamagedStream("truncated")
        yield chunk
        data = member.unused_data if member.eof else member.unconsumed_tail
        member = None if member.eof else member


def _salvage(member: Any, data: bytes) -> bytes:
    """Inflates byte by byte up to the damage, as zlib drops the output of a call that fails."""
    sound = bytearray()
    for index in range(len(data)):
        try:
            sound += member.decompress(data[index : index + 1])
        except zlib.error:
            break
    return bytes(sound)
