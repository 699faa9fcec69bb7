"""The reading tasks. Each turns a run of spans into a piece: rows on disk, and their ledger."""

import os
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from graphbuild.errors import InputError
from graphbuild.execute.pulse import pulse
from graphbuild.sources.batch import Source, Span
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.rules import Layout, Skipped, screen
from graphbuild.vectors.ledger import LedgerWriter, open_without_truncating

BATCHES_BETWEEN_CHECKS = 64


class Segment(NamedTuple):
    """Consecutive rows of a headerless file."""

    path: Path
    dtype: np.dtype
    start: int
    rows: int


class Reading(NamedTuple):
    number: int  # Tasks are numbered in input order.
    side: int
    spans: list[tuple[int, Source, Span]]  # With each source's index in its side.
    place: Segment | None  # Where its rows belong in the final matrix, if that can be foreseen.

    @property
    def size(self) -> int:
        return sum(span.size for _, _, span in self.spans)


@dataclass
class Piece:
    ledger: Path
    segments: list[Segment] = field(default_factory=list)
    wide: bool = False
    binary_ids: bool = False
    numbered: dict[int, int] = field(default_factory=dict)  # Sources without IDs: records so far.
    skipped: Skipped = field(default_factory=Skipped)
    error: InputError | None = None

    @property
    def count(self) -> int:
        return sum(segment.rows for segment in self.segments)


@dataclass(frozen=True)
class Reader:
    """Runs a reading task.

    Bad input is returned, not raised, so that the caller can report the first in input order
    whichever was met first. A file in `failures` tells the later tasks not to bother.
    """

    folder: Path
    layouts: list[Layout]
    options: ReadOptions

    @property
    def failures(self) -> Path:
        return self.folder / "failures"

    def __call__(self, task: Reading) -> Piece:
        piece = Piece(self.folder / f"{task.number}.ledger")
        try:
            with ExitStack() as files:
                self._fill(piece, task, files)
        except InputError as error:
            piece.error = error
            (self.failures / str(task.number)).touch()
        return piece

    def _fill(self, piece: Piece, task: Reading, files: ExitStack) -> None:
        if self._is_moot(task):
            return
        layout = self.layouts[task.side]
        ledger_file = files.enter_context(open_without_truncating(piece.ledger))
        ledger = LedgerWriter(ledger_file, layout.integer_ids)
        matrix = _RowWriter(piece, task.place, files)
        done, total, seen = 0, max(1, task.size), 0
        for index, source, span in task.spans:
            with closing(source.read(span, self.options)) as batches:
                for batch in batches:
                    rows = screen(source.name, batch, layout, self.options, piece.skipped)
                    piece.wide |= rows.values.itemsize == 8
                    if batch.ids is None:
                        piece.numbered[index] = batch.first + len(batch)
                    if len(rows.records):
                        matrix.write(rows.values)
                        ledger.add(index, rows)
                    pulse((done + batch.progress * span.size) / total)
                    seen += 1
                    if seen % BATCHES_BETWEEN_CHECKS == 0 and self._is_moot(task):
                        return
            done += span.size
        ledger.close()
        piece.binary_ids = ledger.binary

    def _is_moot(self, task: Reading) -> bool:
        names = filter(str.isdigit, os.listdir(self.failures))
        return any(int(name) < task.number for name in names)


class _RowWriter:
    """Writes to the task's place in the final matrix while the rows fit it, then to own files."""

    def __init__(self, piece: Piece, place: Segment | None, files: ExitStack) -> None:
        self._piece, self._place, self._files = piece, place, files
        self._file: BinaryIO | None = None

    def write(self, rows: np.ndarray) -> None:
        segments, place = self._piece.segments, self._place
        written = segments[-1].rows if segments else 0
        if (
            place is None
            or rows.itemsize > place.dtype.itemsize
            or written + len(rows) > place.rows
        ):
            path = self._piece.ledger.with_suffix(f".{len(segments)}.rows")
            self._place = place = Segment(path, rows.dtype, 0, 2**63)
            self._file, written = None, 0
        if self._file is None:
            self._file = self._files.enter_context(open_without_truncating(place.path))
            self._file.seek(place.start * rows.shape[1] * place.dtype.itemsize)
            segments.append(place)
        self._file.write(rows.astype(place.dtype, copy=False).data)
        segments[-1] = Segment(place.path, place.dtype, place.start, written + len(rows))
