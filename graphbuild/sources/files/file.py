"""A local file or a URL as a source."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

from graphbuild.errors import GraphBuildError, InputError, is_disk_full, raise_if_exhausted
from graphbuild.sources.formats import detect
from graphbuild.sources.records.batch import Batches, Span
from graphbuild.sources.records.heading import Columns, Heading
from graphbuild.sources.records.options import ReadOptions
from graphbuild.storage import open_read, redact
from graphbuild.storage.block_cache import open_cached

SPANS_WANTED = 64  # A local file is cut into this many spans, unless they would be too small.


@dataclass(slots=True)
class File:
    name: str
    path: str = field(repr=False)  # Absolute, for workers; or a URL, which may hold a secret.
    size: int
    remote: bool = False
    version: tuple[object, ...] = ()  # Its version when it was listed; see `changes`.
    pattern: str = field(default="", repr=False)  # The URL whose listing gave a remote file.
    cache: Path | None = None  # The stem of a remote file's blocks in the scratch folder.
    format: str = ""  # The name of its module in `formats`, once that is known.
    columns: Columns | None = field(default=None, repr=False)  # Those chosen for all shards.

    def open(self, keep: bool = False) -> BinaryIO:
        """Opens the file. With `keep`, downloaded blocks stay in the cache for the next reader."""
        if not self.remote:
            return open(self.path, "rb", buffering=0)
        if self.cache:
            return open_cached(self.path, self.size, self.cache, keep)
        return open_read(self.path, self.size)

    def inspect(self, options: ReadOptions) -> tuple[str, int]:
        """The file's format, and the memory to open it. A failure is left for `read` to report."""
        with suppress(OSError), self.open(keep=True) as stream:
            format = detect.format_of(self.name, stream, self.size, options)
            measure = getattr(detect.load(format), "opening_bytes", None)
            return format, measure(stream) if measure else 0
        return "", 0

    def heading(self, options: ReadOptions) -> Heading | None:
        """The file's columns, or None if its format has none."""
        with self._reading(options, keep=True) as (format, stream):
            return (
                format.heading(self.name, stream, options) if hasattr(format, "heading") else None
            )

    def column(self, at: int, options: ReadOptions) -> Iterator[Any]:
        with self._reading(options, keep=False) as (format, stream):
            yield from format.column(self.name, stream, at, options)

    def tables(self, options: ReadOptions) -> Iterator[Any]:
        """Its records with all their columns, as Arrow's batches."""
        with self._reading(options, keep=False) as (format, stream):
            yield from format.tables(self.name, stream, options)

    def with_columns(self, chosen: Columns | None, options: ReadOptions) -> "File":
        return replace(self, columns=chosen) if chosen else self

    def spans(self, options: ReadOptions) -> list[Span]:
        if not self.size:
            return [Span(0, 0)]
        most, least = options.tuning.span_bytes, options.tuning.batch_bytes
        step = most if self.remote else min(most, max(least, self.size // SPANS_WANTED))
        with suppress(OSError, InputError), self.open(keep=True) as stream:
            options = replace(options, columns=self.columns)
            return self._format(stream, options).spans(self.name, stream, step, options)
        return [Span(self.size)]

    def read(self, span: Span, options: ReadOptions, keep: bool = False) -> Batches:
        with self._reading(options, keep) as (format, stream):
            yield from format.read(self.name, stream, span, replace(options, columns=self.columns))

    def peek(self, options: ReadOptions) -> Batches:
        return self.read(Span(self.size), options, keep=True)

    def _format(self, stream: BinaryIO, options: ReadOptions) -> Any:
        return detect.load(self.format or detect.format_of(self.name, stream, self.size, options))

    @contextmanager
    def _reading(self, options: ReadOptions, keep: bool) -> Iterator[tuple[Any, BinaryIO]]:
        try:
            with self.open(keep) as stream:
                yield self._format(stream, options), stream
        except OSError as error:
            if is_disk_full(error):  # The scratch disk, where a remote file's blocks go.
                raise
            raise unreadable(self.name, error) from None


def unreadable(name: str, error: OSError) -> GraphBuildError:
    raise_if_exhausted(error)
    reason = redact(str(error.strerror or error or type(error).__name__))
    if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError):
        return InputError(f"{name}: cannot be read ({reason}). Check the path and its permissions.")
    return GraphBuildError(f"{name}: reading failed ({reason}). Check the storage and run again.")
