"""A local file or a URL as a source. Its first bytes decide its format; its name does not."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import BinaryIO

from graphbuild import _io, storage
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.sources import npy, tfrecord
from graphbuild.sources.batch import BATCH_BYTES, Batches, Span
from graphbuild.sources.inflate import HEAD_BYTES
from graphbuild.sources.options import ReadOptions

SPAN_BYTES = 32 << 20
SPANS_WANTED = 64  # Of one local file, if they are not too small.


@dataclass(slots=True)
class File:
    name: str
    path: str = field(repr=False)  # Absolute, for workers; or a URL, which may hold a secret.
    size: int
    remote: bool = False

    def open(self) -> BinaryIO:
        if self.remote:
            return storage.open_read(self.path, self.size)
        return open(self.path, "rb", buffering=0)

    def spans(self, options: ReadOptions) -> list[Span]:
        if not self.size:
            return [Span(0, 0)]
        if self.remote and self.size <= SPAN_BYTES:  # Not worth a second request.
            return [Span(self.size)]
        step = SPAN_BYTES if self.remote else max(BATCH_BYTES, self.size // SPANS_WANTED)
        try:
            with self.open() as stream:
                module = _format(stream)
                if module is not tfrecord:
                    return module.spans(self.name, stream, min(step, SPAN_BYTES), options)
        except (OSError, InputError):
            pass
        return [Span(self.size)]

    def read(self, span: Span, options: ReadOptions) -> Batches:
        try:
            with self.open() as stream:
                yield from _format(stream).read(self.name, stream, span, options)
        except OSError as error:
            raise unreadable(self.name, error) from None

    def peek(self, options: ReadOptions) -> Batches:
        return self.read(Span(self.size), options)


def unreadable(name: str, error: OSError) -> GraphBuildError:
    reason = storage.redact(str(error.strerror or error or type(error).__name__))
    if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError):
        return InputError(f"{name}: cannot be read ({reason}). Check the path and its permissions.")
    return GraphBuildError(f"{name}: reading failed ({reason}). Check the storage and run again.")


def _format(stream: BinaryIO) -> ModuleType:
    head = stream.read(HEAD_BYTES)
    if _io.is_header(head):
        return tfrecord
    if head.startswith(b"PAR1"):
        from graphbuild.sources import parquet  # Only this format needs Arrow.

        return parquet
    return npy if head.startswith(b"\x93NUMPY") else tfrecord
