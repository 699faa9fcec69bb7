"""Tells a file's format from its first bytes. Only formats that have no mark go by its name."""

import codecs
import json
import re
from contextlib import suppress
from importlib import import_module
from typing import Any, BinaryIO

from graphbuild.native import _io
from graphbuild.sources.formats import flat
from graphbuild.sources.formats.arrow_messages import is_unmarked_stream
from graphbuild.sources.formats.compression import as_utf8, codec_of, unpacked
from graphbuild.sources.formats.inflate import HEAD_BYTES, DamagedStream, chunks, is_compressed
from graphbuild.sources.records.options import ReadOptions

_HDF5 = b"\x89HDF\r\n"
# A pattern that a format's files start with, and its module in this package. The module, or its
# `FORMAT`, has `spans` and `read`; `heading` and `column` if it is a table; and `opening_bytes`
# if opening a file can take much memory.
FORMATS = {
    rb"PAR1": "parquet",
    rb"\x93NUMPY": "npy",
    rb"PK\x03\x04": "npz",
    rb"ARROW1\0\0|\xff{4}..\0\0.\0\0\0": "arrow_file",
    _HDF5: "hdf5",
    rb'.{4}\0{4}\{\s*["}]': "safetensors",
    rb"I[BHLNRwxv][A-Za-z0-9]{2}...\0": "faiss_index",
}
FOREIGN = {
    rb"\x93NUMPY": "a compressed .npy file. Decompress it",
    rb"PAR1|ARROW1|\x89HDF": "a compressed table or archive. Decompress it",
    rb".{257}ustar": "a tar archive. Unpack it",
    rb"\x28\xb5\x2f\xfd": "zstd data. Decompress it",
    rb"\xfd7zXZ": "xz data. Decompress it",
    rb"BZh": "bzip2 data. Decompress it",
    rb"\x80[\x04\x05]\x95|\x80[\x02\x03][c}\]\x8a]": "a pickle, which is never opened. "
    "Load it yourself and pass the vectors, or save them as .npy or Parquet",
    rb"\xba\x16\x4f\x2f": "a fastText model. Give its .vec file",
    rb"SQLite format": "an SQLite database. Export the table as CSV or Parquet",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the real file",
}
_SAMPLE_BYTES = 4096
_CONTROL = re.compile(rb"[\0-\x08]")
_PRINTABLE = re.compile(rb"[ -~\t\r\n]*")
_JSON = re.compile(rb'(.*\n){0,3}?\s*\{\s*("[^"]|\})|\s*\[\s*(\[\s*[-\d\[]|\{\s*"|\]\s*$)')
_LONGEST_LINE = 16 << 20
_WORD2VEC = re.compile(rb"\d{1,12} (\d{1,6}) ?\r?\n[^ ]* ([^\n]*)")


def load(format: str) -> Any:
    module = import_module(f"{__package__}.{format}")
    return getattr(module, "FORMAT", module)


def format_of(name: str, stream: BinaryIO, size: int, options: ReadOptions) -> str:
    """The name of a file's format. An unknown one is "tfrecord", whose start may be corrupt."""
    head = stream.read(_SAMPLE_BYTES)
    # A TFRecord starts with a length, which may equal a magic number; its checksum tells.
    if _io.is_header(head) or _io.is_header(inflated := _inflated_head(stream, head)):
        return "tfrecord"
    if found := first_match(FORMATS, head):
        return found
    if codec := codec_of(head):
        try:
            head = unpacked(stream).read(_SAMPLE_BYTES)
        except OSError:  # Either reader reports the damage.
            return "delimited" if len(inflated) == HEAD_BYTES else "tfrecord"
    elif head and flat.is_flat(name, head, size, options):
        return "flat"
    elif b"\0" in head and _has_user_block(stream, size):
        return "hdf5"
    elif is_unmarked_stream(head):
        return "arrow_file"
    if not head or first_match(FOREIGN, head):
        return "tfrecord"
    if _is_binary_word2vec(head):
        return "word2vec"
    raw = bool(options.dtype and options.dim and not codec)
    if not (encoding := json.detect_encoding(head)).startswith("utf-8"):
        head = head.decode(encoding, "replace").encode()
        if not re.search(rb"[ -~\t\r\n]{8}", head):  # Any bytes may pass for UTF-16.
            head = b"\0"
    if not _is_text(head, raw):
        return "flat" if raw else "tfrecord"
    if not _JSON.match(head.removeprefix(codecs.BOM_UTF8)):
        return "delimited"
    return "json_lines" if _has_objects_as_lines(stream) else "json_document"


def first_match(patterns: dict[bytes, str], head: bytes) -> str | None:
    return next((what for mark, what in patterns.items() if re.match(mark, head, re.DOTALL)), None)


def _has_user_block(stream: BinaryIO, size: int) -> bool:
    """Whether HDF5's mark follows a user block, which has 512 bytes, or 1,024, and so on."""
    for power in range(9, min(size.bit_length(), 25)):
        stream.seek(1 << power)
        if stream.read(len(_HDF5)) == _HDF5:
            return True
    return False


def _has_objects_as_lines(stream: BinaryIO) -> bool:
    """Whether there are several lines, and one of the first is a whole object."""
    head, lines = b"", list[bytes]()
    with suppress(OSError, UnicodeError):
        contents = as_utf8(stream)
        while len(lines) < 4 and (more := contents.read(max(_SAMPLE_BYTES, len(head)))):
            head += more
            lines = list(filter(bytes.strip, head.removeprefix(codecs.BOM_UTF8).splitlines()))
            if len(head) > _LONGEST_LINE:
                break
    if len(lines) < 2 or re.search(rb"^\s*\[|[\[{]\s*$", lines[0]):
        return False
    if lines[0].rstrip().endswith(b"},") and lines[0].count(b"{") > lines[0].count(b"}"):
        return False  # It has the first record of a list that goes on.
    return any(re.fullmatch(rb"\s*\{.*\},?\s*", line) for line in lines[:4])


def _inflated_head(stream: BinaryIO, head: bytes) -> bytes:
    if is_compressed(head):
        stream.seek(0)
        with suppress(DamagedStream):
            return next(filter(None, chunks(stream, _SAMPLE_BYTES)), b"")[:HEAD_BYTES]
    return b""


def _is_binary_word2vec(head: bytes) -> bool:
    """Whether the counts and the first word are followed by anything but numbers in text."""
    if not (found := _WORD2VEC.match(head)) or _PRINTABLE.fullmatch(head):
        return False
    dim, rest = int(found[1]), found[2]
    return dim > 0 and (len(rest) < min(2 * dim - 1, 8) or not _PRINTABLE.fullmatch(rest))


def _is_text(head: bytes, may_be_raw: bool) -> bool:
    """Whether this is text. It may have invalid UTF-8 or a few control bytes, but not both."""
    is_utf8, controls = "\ufffd" not in head.decode(errors="replace")[:-1], _CONTROL.findall(head)
    if may_be_raw:
        plain = is_utf8 and not controls and not re.search(rb"[\x0e-\x1f]", head)
        return plain and bool(re.search(rb"\d[\s,;|].*\d", head))
    return not controls or (is_utf8 and 100 * len(controls) <= len(head))
