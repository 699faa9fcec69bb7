"""Opens a text or word2vec file that may be compressed. TFRecords use `inflate` instead."""

import io
import json
import re
from typing import Any, BinaryIO

# Zstandard may start with a skippable frame.
_CODECS = {rb"\x1f\x8b\x08": "gzip", rb"BZh": "bz2", rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18": "zstd"}


def codec_of(head: bytes) -> str | None:
    return next((codec for magic, codec in _CODECS.items() if re.match(magic, head)), None)


def unpacked(stream: BinaryIO) -> Any:
    """The file's contents from their start: `stream` itself, unless it is compressed."""
    stream.seek(0)
    codec = codec_of(stream.read(4))
    stream.seek(0)
    if not codec:
        return stream
    import pyarrow as pa

    return pa.CompressedInputStream(pa.PythonFile(_Borrowed(stream), "r"), codec)


def as_utf8(stream: BinaryIO) -> Any:
    """The file's text, decompressed and as UTF-8. Reading raises UnicodeError at broken UTF-16."""
    encoding = json.detect_encoding(unpacked(stream).read(4))
    if encoding.startswith("utf-8"):
        return unpacked(stream)
    import pyarrow as pa

    contents = pa.PythonFile(_Borrowed(unpacked(stream)), "r")
    return pa.transcoding_input_stream(contents, encoding, "utf-8")


class _Borrowed(io.RawIOBase):
    """Wraps a stream so that it stays open, as Arrow closes the stream that it is given."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._stream.read(size)
