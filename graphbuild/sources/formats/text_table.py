"""What CSV and JSON Lines share: cutting a file between records, and finding the bad records."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, BinaryIO, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from graphbuild.errors import InputError
from graphbuild.execute.cancel import heartbeat
from graphbuild.native import _io
from graphbuild.progress import log
from graphbuild.sources.formats.compression import as_utf8, unpacked
from graphbuild.sources.records.batch import Batch, Batches, Span, narrowed
from graphbuild.sources.records.faults import Fault, damage
from graphbuild.sources.records.heading import Columns, Heading
from graphbuild.sources.records.ids import Ids
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.tables import arrow, totals
from graphbuild.sources.tables.choice import columns_in
from graphbuild.sources.tables.rule import LEAST_FAMILY

SAMPLE_BYTES = 64 << 10  # A file's layout is worked out from this much of its start.
SAMPLE_LINES = 8  # The sample grows until it has this many lines.
MAX_RECORD_BYTES = 16 << 20
VALUE_BYTES = 12  # Shorter values are parsed in smaller blocks, as each takes the same room.


class Syntax(NamedTuple):
    newline: str = "\n"
    delimiter: str = " "
    quoted: bool = False

    def records(self, text: Any, last: bool) -> tuple[np.ndarray, int]:
        """The start and stop of each whole record that is not blank, and where the rest begins."""
        how = ord(self.newline), ord(self.delimiter), self.quoted
        bounds, rest = _io.find_records(text, *how, last)
        return bounds.reshape(-1, 2), rest


class LayoutOptions(NamedTuple):
    """What the user's options say about a file's layout. None means that it is to be detected."""

    delimiter: str | None
    decimal: str | None
    header: bool | None


class Layout(Protocol):
    """How one file is written."""

    heading: Heading
    syntax: Syntax
    start: int  # The offset of the first record, after any title and header.
    stated_rows: int  # The number of rows that the file says it has, or 0.
    total: re.Pattern[bytes] | None  # Finds the label of a row of totals.

    def parse(self, text: memoryview, count: int, columns: Columns) -> pa.Table:
        """Parses `count` records into the table of `columns.stored`, or raises ValueError."""

    def whole(self, text: memoryview, count: int, columns: Columns) -> pa.Table:
        """The same with all their columns, under their own names."""

    def ids_of(self, column: pa.Array) -> Ids: ...


@dataclass(frozen=True)
class TextTable:
    # Takes a file's name, its start, and whether that is the whole file.
    layout_of: Callable[[str, bytes, bool, LayoutOptions], Layout]

    def heading(self, name: str, stream: BinaryIO, options: ReadOptions) -> Heading:
        return self._layout(name, stream, options)[0].heading

    def spans(
        self, name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions
    ) -> list[Span]:
        """Counts the records of a local file in plain UTF-8. Any other is one span."""
        size = stream.seek(0, 2)
        if not isinstance(stream, io.FileIO) or as_utf8(stream) is not stream:
            return [Span(size)]
        layout, start, _ = self._layout(name, stream, options)
        found, at, first, count = [], start, 0, 0
        for text, bounds in _blocks(name, stream, layout, start, None, options.tuning.chunk_bytes):
            heartbeat()
            at, count = at + len(text), count + len(bounds)
            if at - start >= span_bytes and at < size:
                found.append(Span(at - start, count, start, at, first))
                start, first, count = at, first + count, 0
        return [*found, Span(size - start, count, start, None, first)]

    def read(self, name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
        layout, start, share = self._layout(name, stream, options)
        names = list(map(str.lower, layout.heading.names))
        if not names or (
            layout.heading.empty
            and not layout.stated_rows
            and ("id" in names or len(names) >= LEAST_FAMILY)
        ):
            return
        columns, first = columns_in(name, layout.heading, options), span.first
        where = (max(start, span.start), span.stop, int(options.tuning.batch_bytes * share) + 1)
        is_total = partial(self._ends_in_total, name, stream, options)
        blocks = _blocks(name, stream, layout, *where, is_total if span.stop is None else None)
        try:
            for table in (t for block in blocks for t in _parsed(layout.parse, *block, columns)):
                if isinstance(table, str):
                    batches = [Batch.of_fault(first, Fault.BAD_TEXT, table)]
                else:
                    batches = list(arrow.batches(first, table, columns, options, layout.ids_of))
                for batch in batches:
                    batch.progress = min(1.0, (stream.tell() - span.start) / max(1, span.size))
                    batch.values = narrowed(batch.values)
                    first += len(batch)
                    yield batch
        except OSError as error:
            yield Batch.of_fault(first, Fault.BAD_COMPRESSION, _damage(error, stream))
            return
        if span.stop is None and first < layout.stated_rows:
            yield Batch.of_fault(first, Fault.FEWER_ROWS, f"{layout.stated_rows:,}")

    def column(self, name: str, stream: BinaryIO, at: int, options: ReadOptions) -> Iterator[Any]:
        """A record that cannot be parsed gives a null."""
        layout, start, _ = self._layout(name, stream, options)
        columns = Columns(name, layout.heading, at, ())
        size = options.tuning.batch_bytes
        is_total = partial(self._ends_in_total, name, stream, options)
        for block in _blocks(name, stream, layout, start, None, size, is_total):
            for table in _parsed(layout.parse, *block, columns):
                yield pa.nulls(1) if isinstance(table, str) else table.column(0)

    def tables(self, name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Any]:
        """A record that cannot be parsed gives a message."""
        layout, start, share = self._layout(name, stream, options)
        columns = columns_in(name, layout.heading, options)
        for block in _blocks(name, stream, layout, start, None, int(share * (1 << 20)) + 1):
            yield from _parsed(layout.whole, *block, columns)

    def _ends_in_total(self, name: str, stream: BinaryIO, options: ReadOptions) -> bool:
        """Whether the last row sums up the others. It reads the whole file again."""
        layout, start, _ = self._layout(name, stream, options)
        with suppress(InputError, ValueError):  # It has no embedding, or none of one dimension.
            columns = columns_in(name, layout.heading, options)._replace(id=None)
            blocks = _blocks(name, stream, layout, start, None, options.tuning.chunk_bytes)
            parsed = (t for block in blocks for t in _parsed(layout.parse, *block, columns))
            sound = (t for t in parsed if not isinstance(t, str))
            batches = (batch for t in sound for batch in arrow.batches(0, t, columns, options))
            return totals.ends_in_total(
                np.nan_to_num(b.values).reshape(len(b), -1) for b in batches
            )
        return False

    def _layout(
        self, name: str, stream: BinaryIO, options: ReadOptions
    ) -> tuple[Layout, int, float]:
        """The layout, where the first record starts, and the share of a batch to parse at once."""
        head = b""
        try:
            contents = as_utf8(stream)
            while more := _read(name, contents.read, max(SAMPLE_BYTES, len(head))):
                head += more
                newline = "\n" if b"\n" in head else "\r"
                lines = min(len(Syntax(newline, m, True).records(head, False)[0]) for m in ",;\t")
                if len(head) >= (SAMPLE_BYTES if lines >= SAMPLE_LINES else MAX_RECORD_BYTES):
                    break
        except OSError as error:
            raise InputError(
                f"{name}: the compressed data is {_damage(error, stream)}. Copy it again."
            ) from None
        text = head.removeprefix(codecs.BOM_UTF8)
        given = LayoutOptions(options.delimiter, options.decimal, options.header)
        layout = _cached(self.layout_of, name, text, not more, given)
        values = 1 + sum(map(head.count, b",;|\t ")) - head.count(b", ")
        start = layout.start + len(head) - len(text)
        return layout, start, min(1, len(head) / values / VALUE_BYTES)


@lru_cache(4)
def _cached(layout_of: Callable[..., Layout], *about: Any) -> Layout:
    """Caches a file's layout, as each of its spans needs it."""
    return layout_of(*about)


def _read(name: str, read: Callable[[Any], Any], what: Any) -> Any:
    try:
        return read(what)
    except UnicodeError as error:
        raise InputError(f"{name}: its text is broken ({error}). Copy or save it again.") from None


def _damage(error: OSError, stream: BinaryIO) -> str:
    if unpacked(stream) is stream:
        raise error
    return f"damaged ({damage(error)})"


def _blocks(
    name: str,
    stream: BinaryIO,
    layout: Layout,
    start: int,
    stop: int | None,
    size: int,
    is_total: Callable[[], bool] | None = None,
) -> Iterator[tuple[memoryview, np.ndarray]]:
    """Yields blocks of whole records, with the records' bounds. Each is valid until the next.

    A last record with the label of a total is left out if `is_total` agrees.
    """
    contents = as_utf8(stream)
    (stream.seek if contents is stream else contents.read)(start)
    buffer, held, left = np.empty(size, np.uint8), 0, (2**62 if stop is None else stop - start)
    while True:
        count = _read(name, contents.readinto, buffer[held:][:left].data) if left else 0
        held, left = held + count, left - count
        bounds, rest = layout.syntax.records(buffer[:held], last=not count)
        if (
            layout.total
            and len(bounds)
            and layout.total.search(buffer[slice(*bounds[-1])].tobytes())
        ):
            if count:  # It waits until it is known whether more follow.
                bounds, rest = bounds[:-1], int(bounds[-1, 0])
            elif is_total and is_total():
                log.info("%s: leaving out the last row, which only sums up the others.", name)
                bounds = bounds[:-1]
        yield buffer[:rest].data, bounds
        if not count:
            return
        held -= rest
        buffer[:held] = buffer[rest:][:held]
        if held >= MAX_RECORD_BYTES:
            raise InputError(
                f"{name}: a record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB. Put "
                "each on a line of its own, and close every quote."
            )
        if held > len(buffer) // 2:
            buffer = np.concatenate([buffer, buffer])


def _parsed(
    parse: Callable[..., pa.Table], text: memoryview, bounds: np.ndarray, columns: Columns
) -> Iterator[pa.RecordBatch | str]:
    """Yields the records as tables, and a message for each bad one, which it finds by halving."""
    if not len(bounds):
        return
    own = text[bounds[0, 0] : bounds[-1, 1]]
    if (bounds[1:, 0] != bounds[:-1, 1]).any():  # Blank lines lie among them.
        own = memoryview(b"".join(text[start:stop] for start, stop in bounds.tolist()))
    try:
        table = parse(own, len(bounds), columns)
    except ValueError as error:
        problem = damage(error)
    else:
        yield from table.to_batches()
        return
    if len(bounds) == 1:
        yield problem
    else:
        for half in np.array_split(bounds, 2):
            yield from _parsed(parse, text, half, columns)
