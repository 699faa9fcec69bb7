"""Opens a text or word2vec file that may be compressed. TFRecords have `sources.inflate`."""

import io
from typing import Any, BinaryIO

_CODECS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}


def codec_of(head: bytes) -> str | None:
    return next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)


def unpacked(stream: BinaryIO) -> Any:
    """The file's contents from their start: `stream` itself, unless it is compressed."""
    stream.seek(0)
    codec = codec_of(stream.read(4))
    stream.seek(0)
    if not codec:
        return stream
    import pyarrow as pa

    return pa.CompressedInputStream(pa.PythonFile(_Borrowed(stream), "r"), codec)


class _Borrowed(io.RawIOBase):
    """Arrow closes the stream that it is given."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._stream.read(size)
