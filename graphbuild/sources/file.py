"""A local file or a URL as a source. Its first bytes decide its format; its name does not."""

from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from graphbuild.errors import GraphBuildError, InputError, is_disk_full, raise_if_exhausted
from graphbuild.native import _io
from graphbuild.sources.batch import Batches, Span
from graphbuild.sources.inflate import HEAD_BYTES
from graphbuild.sources.options import ReadOptions
from graphbuild.storage import open_read, redact
from graphbuild.storage.block_cache import open_cached

# The bytes that a format's files start with, and its module in this package. A module defines
# `spans` and `read`, and `opening_bytes` if opening a file can take much memory.
FORMATS = {
    b"PAR1": "parquet",
    b"\x93NUMPY": "npy",
    b"": "tfrecord",  # It has no magic number, so it comes last.
}
SPANS_WANTED = 64  # Of one local file, if they are not too small.


@dataclass(slots=True)
class File:
    name: str
    path: str = field(repr=False)  # Absolute, for workers; or a URL, which may hold a secret.
    size: int
    remote: bool = False
    version: tuple[object, ...] = ()  # As it was listed; see `sources.changes`.
    pattern: str = field(default="", repr=False)  # The URL whose listing gave a remote file.
    cache: Path | None = None  # The stem of a remote file's blocks in the scratch folder.

    def open(self, keep: bool = False) -> BinaryIO:
        """Opens the file. With `keep`, downloaded blocks stay in the cache for the next reader."""
        if not self.remote:
            return open(self.path, "rb", buffering=0)
        if self.cache:
            return open_cached(self.path, self.size, self.cache, keep)
        return open_read(self.path, self.size)

    def opening_bytes(self) -> int:
        """The memory that `spans` needs."""
        with suppress(OSError), self.open(keep=True) as stream:
            if measure := getattr(_format(stream), "opening_bytes", None):
                return measure(stream)
        return 0

    def spans(self, options: ReadOptions) -> list[Span]:
        if not self.size:
            return [Span(0, 0)]
        most, least = options.tuning.span_bytes, options.tuning.batch_bytes
        step = most if self.remote else min(most, max(least, self.size // SPANS_WANTED))
        with suppress(OSError, InputError), self.open(keep=True) as stream:
            return _format(stream).spans(self.name, stream, step, options)
        return [Span(self.size)]

    def read(self, span: Span, options: ReadOptions, keep: bool = False) -> Batches:
        try:
            with self.open(keep) as stream:
                yield from _format(stream).read(self.name, stream, span, options)
        except OSError as error:
            if is_disk_full(error):  # The scratch disk, where a remote file's blocks go.
                raise
            raise unreadable(self.name, error) from None

    def peek(self, options: ReadOptions) -> Batches:
        return self.read(Span(self.size), options, keep=True)


def unreadable(name: str, error: OSError) -> GraphBuildError:
    raise_if_exhausted(error)
    reason = redact(str(error.strerror or error or type(error).__name__))
    if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError):
        return InputError(f"{name}: cannot be read ({reason}). Check the path and its permissions.")
    return GraphBuildError(f"{name}: reading failed ({reason}). Check the storage and run again.")


def _format(stream: BinaryIO) -> ModuleType:
    head = stream.read(HEAD_BYTES)
    # A TFRecord starts with a length, which may equal a magic number; its checksum tells.
    head = b"" if _io.is_header(head) else head
    name = next(name for magic, name in FORMATS.items() if head.startswith(magic))
    return import_module(f"{__package__}.{name}")
