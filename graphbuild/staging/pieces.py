"""The reading tasks. Each turns a run of spans into a piece: rows on disk, and their IDs."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphbuild.errors import InputError
from graphbuild.execute.budget import release_memory
from graphbuild.execute.cancel import heartbeat
from graphbuild.sources.files import plain
from graphbuild.sources.records.batch import Plain, Source, Span
from graphbuild.sources.records.dtypes import RAW_TYPES
from graphbuild.sources.records.faults import ENDINGS
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.rules import Schema, Skipped, screen
from graphbuild.sources.tables.totals import is_label
from graphbuild.staging.id_pages import IdPageWriter, Page, write_at
from graphbuild.staging.sparse_rows import EntryWriter
from graphbuild.vectors.narrow import narrowed
from graphbuild.vectors.shared_file import SharedFile

STEPS_BETWEEN_CHECKS = 16
MAX_SPANS_AT_ONCE = 256

Item = tuple[int, Source, Span]  # A source's index in its set, the source, and a span of it.


class Segment(NamedTuple):
    """Consecutive rows of a headerless file."""

    path: Path
    dtype: np.dtype
    start: int
    rows: int


class ReadTask(NamedTuple):
    number: int  # Tasks are numbered in input order.
    side: int
    items: list[Item]
    size: int  # In bytes.
    place: Segment | None  # Where its rows belong in the final matrix, if that can be foreseen.


@dataclass
class Piece:
    pages: list[Page] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    wide: bool = False  # Whether any of its rows are float64.
    records: dict[int, int] = field(default_factory=dict)  # Each source's count of records so far.
    named: set[int] = field(default_factory=set)  # The sources that have IDs of their own.
    totals: dict[int, bool] = field(default_factory=dict)  # Whether a source's last ID is "Total".
    skipped: Skipped = field(default_factory=Skipped)
    error: InputError | None = None


def record_counts(sources: int, pieces: list[Piece]) -> np.ndarray:
    """The records of each source of one set, with the bad ones."""
    counts = np.zeros(sources, np.int64)
    for piece in pieces:
        counts[list(piece.records)] = list(piece.records.values())
    return counts


@dataclass(frozen=True)
class Reader:
    """Runs a reading task.

    Bad input is returned, not raised, so that the caller can report the first in input order
    whichever was met first. A file in `failures` tells the later tasks not to bother.
    """

    matrix: SharedFile
    schemas: list[Schema]
    options: ReadOptions
    narrow: str | None = None  # The type in which rows are written, if it holds them.

    @property
    def failures(self) -> Path:
        return self.matrix.path.with_name("failures")

    def __call__(self, task: ReadTask) -> Piece:
        if self._earlier_task_failed(task):
            return Piece()
        writer = _PieceWriter(self, task)
        try:
            for step, done in enumerate(writer.steps(), 1):
                heartbeat(done / max(1, task.size))
                if step % STEPS_BETWEEN_CHECKS == 0 and self._earlier_task_failed(task):
                    return Piece()
        except InputError as error:
            (self.failures / str(task.number)).touch()
            return Piece(error=error.with_traceback(None))
        finally:
            if any(span.memory for _, _, span in task.items):
                release_memory()
        return writer.piece

    def _earlier_task_failed(self, task: ReadTask) -> bool:
        """Whether an earlier task has met bad input, which makes this one's work useless."""
        names = filter(str.isdigit, os.listdir(self.failures))
        return any(int(name) < task.number for name in names)


class _PieceWriter:
    """Writes a task's rows to its place in the final matrix, and any excess to its own files."""

    def __init__(self, reader: Reader, task: ReadTask) -> None:
        self.piece = Piece()
        self._items, self._options = task.items, reader.options
        self._schema = reader.schemas[task.side]
        self._stem = reader.matrix.path.with_name(str(task.number))
        self._id_pages = IdPageWriter(
            self._stem.with_suffix(".ids"), reader.options.tuning.page_bytes
        )
        self._matrix, self._place, self._written = reader.matrix, task.place, 0
        self._entries, self._narrow = EntryWriter(self._stem.parent, task.number), reader.narrow

    def steps(self) -> Iterator[float]:
        """Reads the spans, and after each step yields how many bytes have been read."""
        position = done = 0
        while position < len(self._items):
            if taken := self._copy(self._items[position : position + MAX_SPANS_AT_ONCE]):
                done += sum(item[2].size for item in self._items[position : position + taken])
                yield done
            else:
                index, source, span = self._items[position]
                yield from (done + share * span.size for share in self._read(index, source, span))
                done += span.size
            position += taken or 1
        self.piece.pages = self._id_pages.finish()

    def _copy(self, items: list[Any]) -> int:
        """Lets native code stage the leading spans of `items`. Returns how many it took."""
        (index, _, span), place = items[0], self._place
        if not (span.plain and self._schema.dim and place and place.path == self._matrix.path):
            return 0
        if place.dtype != np.float32 or self._options.dtype == "bits":
            return 0
        if span.plain == Plain.ROWS:
            alike = takewhile(lambda item: item[0] == index, items)
        else:
            alike = takewhile(lambda item: item[2].plain == span.plain, items)
        sources, files, spans = zip(*alike, strict=True)
        with self._matrix.opened() as file:
            target = plain.Target(file, place.start + self._written, place.rows - self._written)
            rows, counts = plain.copy(files, spans, self._schema, self._options, target)
        if counts:
            self._note(place, len(rows.records))
            self._id_pages.add(rows, sources[: len(counts)], counts)
            for source, own, count in zip(sources, spans, counts, strict=False):
                self.piece.records[source] = own.first + count
            if span.plain == Plain.EXAMPLES:
                self.piece.named.update(sources[: len(counts)])
        return len(counts)

    def _read(self, index: int, source: Source, span: Span) -> Iterator[float]:
        piece = self.piece
        with closing(source.read(span, self._options)) as batches:
            for batch in batches:
                rows, values = screen(
                    source.name, batch, self._schema, self._options, piece.skipped
                )
                ended = len(values) < len(batch) and batch.faults[-1] in ENDINGS
                piece.records[index] = batch.first + len(batch) - ended
                # Under --ids, bad Examples have blank IDs whether or not their file has any.
                if batch.ids is not None and (len(values) or self._options.ids is None):
                    piece.named.add(index)
                if len(values):
                    piece.totals[index] = is_label(rows.ids[len(values) - 1])
                    self._write(self._entries.write(values) if self._schema.sparse else values)
                    self._id_pages.add(rows, [index], [len(values)])
                yield batch.progress

    def _write(self, values: np.ndarray) -> None:
        place, count = self._place, self._written + len(values)
        self.piece.wide |= values.itemsize == 8
        narrow = self._narrow if place is None or place.dtype.itemsize < 4 else None
        if narrow and (bits := narrowed(values, narrow)) is not None:
            values = bits.view(RAW_TYPES[narrow].numpy)
        if place is None or values.itemsize > place.dtype.itemsize or count > place.rows:
            path = self._stem.with_suffix(f".{len(self.piece.segments)}.rows")
            self._place = place = Segment(path, values.dtype, 0, 2**63)
            self._written = 0
        values = values.astype(place.dtype, copy=False).view(np.uint8)
        at = (place.start + self._written) * values[0].nbytes
        if place.path == self._matrix.path:
            self._matrix.write(at, values)
        else:
            write_at(place.path, at, values.data)
        self._note(place, len(values))

    def _note(self, place: Segment, rows: int) -> None:
        if self._written:
            self.piece.segments.pop()
        self._written += rows
        self.piece.segments.append(place._replace(rows=self._written))
