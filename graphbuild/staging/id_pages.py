"""For each staged row: its ID, the hash of its values, and the record that it came from.

Each reading task writes one file of pages, and the later steps read any page alone.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphbuild.native import _io
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.rules import Rows

_ROW_BYTES = 32  # Besides the ID itself: two hashes, the record, and the ID's offset.


class Entries(NamedTuple):
    id_hashes: np.ndarray
    row_hashes: np.ndarray
    ids: Ids


class Page(NamedTuple):
    """Where the entries of some rows lie in a file.

    The layout is four columns of 8-byte words (ID hashes, row hashes, record numbers, and the IDs'
    offsets, which have one word more), and then the IDs' bytes.
    """

    path: Path
    at: int
    rows: int
    id_bytes: int
    kind: Kind
    sources: list[int]  # The source of each run of rows.
    runs: list[int]  # The length of each run.

    @property
    def id_hashes(self) -> "_io.Range":
        return str(self.path), self.at, self.at + 8 * self.rows

    def read(self) -> Entries:
        data = self._bytes(0, _ROW_BYTES * self.rows + 8 + self.id_bytes)
        words, text = np.split(data, [_ROW_BYTES * self.rows + 8])
        hashes, offsets = words.view(np.uint64), words.view(np.int64)[3 * self.rows :]
        ids = Ids(self.kind, offsets, text)
        return Entries(hashes[: self.rows], hashes[self.rows : 2 * self.rows], ids)

    def records(self) -> np.ndarray:
        """Each row's number in its source."""
        return self._bytes(16 * self.rows, 8 * self.rows).view(np.int64)

    def _bytes(self, start: int, count: int) -> np.ndarray:
        data = np.empty(count, np.uint8)
        with open(self.path, "rb") as file:
            file.seek(self.at + start)
            if file.readinto(data.data) < count:
                raise OSError(f"{self.path} was cut short")
        return data


def write_at(path: Path, at: int, data: memoryview) -> None:
    """Adds to a task's own file, which is written from start to end.

    A task that runs twice writes the same bytes, and must never take them away in between. A file
    that has vanished or shrunk is not filled up with zeros, which would pass for data.
    """
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        if os.fstat(file.fileno()).st_size < at:
            raise OSError(f"{path} was cut short")
        file.seek(at)
        file.write(data)


class IdPageWriter:
    def __init__(self, path: Path, page_bytes: int = 0) -> None:
        self._path, self._page_bytes, self._pages = path, page_bytes, list[Page]()
        self._size = self._held_bytes = 0
        self._held: list[tuple[Ids, np.ndarray, np.ndarray]] = []
        self._sources: list[int] = []
        self._runs: list[int] = []

    def add(self, rows: Rows, sources: Sequence[int], runs: Sequence[int]) -> None:
        if self._held and self._held[0][0].kind != rows.ids.kind:
            self._flush()
        self._held.append((rows.ids, rows.hashes, rows.records))
        self._sources += sources
        self._runs += runs
        self._held_bytes += len(rows.ids.data) + _ROW_BYTES * len(rows.records) + 1024
        if self._held_bytes >= self._page_bytes:
            self._flush()

    def finish(self) -> list[Page]:
        if self._held:
            self._flush()
        return self._pages

    def _flush(self) -> None:
        parts, hashes, records = zip(*self._held, strict=True)
        ids = Ids.join(parts)
        kind = Kind.BINARY if ids.kind == Kind.TEXT and not ids.is_utf8() else ids.kind
        columns = [_io.hash_ids(ids.offsets, ids.data), *hashes, *records, ids.offsets, ids.data]
        data = np.concatenate([column.view(np.uint8) for column in columns])
        write_at(self._path, self._size, data.data)
        self._pages.append(
            Page(self._path, self._size, len(ids), len(ids.data), kind, self._sources, self._runs)
        )
        self._size += len(data)
        self._held, self._held_bytes, self._sources, self._runs = [], 0, [], []


@dataclass(frozen=True)
class IdPages:
    """The pages of all the rows of one set, duplicates included."""

    pages: list[Page]
    names: list[str]  # The name of each source.

    @property
    def count(self) -> int:
        return sum(page.rows for page in self.pages)

    def records(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For each page: its rows among all, and each row's source and record."""
        start = 0
        for page in self.pages:
            rows = slice(start, start := start + page.rows)
            yield rows, np.repeat(page.sources, page.runs), page.records()


def with_ids(page: Page, ids: Ids, label: str) -> Page:
    """A copy of the page with other IDs. `label` sets its file apart from other copies."""
    writer = IdPageWriter(page.path.with_suffix(f".{page.at}.{label}"))
    writer.add(Rows(page.records(), ids, page.read().row_hashes), page.sources, page.runs)
    return writer.finish()[0]
