"""Some consecutive rows of an index, which were written together and never change.

Removing a row only lists it as removed. The others are the *live* rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from graphbuild.index.copies import copy_ranks
from graphbuild.index.groups import ranges
from graphbuild.lazy import lazy
from graphbuild.segments.codebook import Codebook
from graphbuild.segments.files import SegmentFile
from graphbuild.segments.manifest import CODES_VERSION, SegmentEntry
from graphbuild.sources.records.ids import ID_BATCH_BYTES, Ids, Kind
from graphbuild.vectors.stack import Piece

T = TypeVar("T")
PAGE_ROWS = 1 << 16
FEW_COPIES = 0.001  # Of the rows. Leaving out so few costs more than scoring them.


@dataclass(frozen=True, eq=False)
class LiveGroups:
    """A segment's groups, without its zero rows and its removed ones."""

    rows: np.ndarray  # int64: each position's row, counted among the live ones.
    starts: np.ndarray
    cells: np.ndarray
    picked: np.ndarray | None  # int32: the stored positions that are left, if not all.

    def only(self, kept: np.ndarray) -> "LiveGroups":
        """With the positions of this mask."""
        picked = np.flatnonzero(kept).astype(np.int32)
        starts = picked.searchsorted(self.starts)
        used = np.flatnonzero(np.diff(starts))
        stored = picked if self.picked is None else self.picked[picked]
        starts = np.append(starts[used], len(picked))
        return LiveGroups(self.rows[picked], starts, self.cells[used], stored)

    def nodes_from(self, first: int) -> np.ndarray:
        """Each position's node, where the first live row is the node `first`."""
        return _last(self, "_nodes", first, lambda: self.rows + first)


@dataclass(frozen=True, eq=False)
class Segment:
    entry: SegmentEntry
    files: dict[str, SegmentFile]
    metric: str

    @property
    def count(self) -> int:
        """Its live rows."""
        return self.entry["rows"] - self.entry["removed"]

    @property
    def kind(self) -> Kind:
        return Kind[self.entry["ids"].upper()]

    @property
    def has_codes(self) -> bool:
        return self.entry["codes_version"] == CODES_VERSION

    @property
    def dtype(self) -> str:
        return self.entry["files"]["rows"]["arrays"]["rows"][1]

    @lazy
    def removed(self) -> np.ndarray:
        """Ascending stored rows."""
        return self.files["removed"].array("rows") if self.entry["removed"] else np.empty(0, "i4")

    @lazy
    def live(self) -> np.ndarray | None:
        """The stored rows that are live, as int32; None for all."""
        every = np.arange(self.entry["rows"], dtype=np.int32) if self.entry["removed"] else None
        return None if every is None else np.delete(every, self.removed)

    def stored_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.live is None else self.live[rows].astype(np.int64)

    def piece(self, mapped: bool = False) -> Piece:
        """Its live rows."""
        return self.files["rows"].piece("rows", mapped, self.live)

    def label_piece(self) -> Piece:
        """The keys of its live rows' labels."""
        return self.files["ids"].piece("labels", True, self.live)

    def id_pages(self) -> list[tuple[int, int]]:
        """Spans of live rows whose IDs make a batch."""
        each = 1 + self.entry["files"]["ids"]["bytes"] // self.entry["rows"]
        step = max(1, min(PAGE_ROWS, ID_BATCH_BYTES // each))
        return [(start, min(start + step, self.count)) for start in range(0, self.count, step)]

    def id_batches(self) -> Iterator[Ids]:
        return (self.ids_in(*span) for span in self.id_pages())

    def ids_in(self, start: int, stop: int) -> Ids:
        """Those of a span of live rows."""
        first, last = self.stored_rows(np.array([start, stop - 1])).tolist()
        file = self.files["ids"]
        if self.kind == Kind.INTEGER:
            return Ids.of_integers(file.table("ids", picked=self.live).read(start, stop)[:, 0])
        offsets = file.table("offsets").read(first, last + 2)[:, 0]
        data = file.table("ids").read(offsets[0], offsets[-1])[:, 0]
        ids = Ids(self.kind, offsets - offsets[0], data)
        if len(ids) == stop - start:
            return ids
        keep = np.zeros(len(ids), bool)
        keep[self.stored_rows(np.arange(start, stop)) - first] = True
        return ids.select(keep)

    def id_bytes(self, start: int, stop: int) -> int:
        """The most that the IDs of a span of live rows take."""
        if self.kind == Kind.INTEGER:
            return 8 * (stop - start)
        ends = self.stored_rows(np.array([start, stop - 1])) + np.arange(2)
        return int(np.ptp(self.files["ids"].table("offsets").take(ends)))

    def ids_at(self, rows: np.ndarray) -> Ids:
        """Those of a few live rows."""
        file, rows = self.files["ids"], self.stored_rows(rows)
        if self.kind == Kind.INTEGER:
            return Ids.of_integers(file.table("ids").take(rows)[:, 0])
        offsets = file.table("offsets")
        begin, end = (offsets.take(rows + step)[:, 0] for step in (0, 1))
        data = file.table("ids").take(ranges(begin, end - begin))[:, 0]
        return Ids(self.kind, np.append(0, np.cumsum(end - begin)), data)

    @lazy
    def codebook(self) -> Codebook:
        return Codebook.read(self.files["codes"], self.metric)

    @lazy
    def groups(self) -> LiveGroups:
        book, rows = self.codebook, self._numbered(self.files["codes"].array("order"))
        groups = LiveGroups(rows.astype(np.int64), book.starts, book.cells, None)
        return groups if self.live is None else groups.only(rows >= 0)

    def groups_for(self, k: int) -> LiveGroups:
        """For lists of `k`, which hold only the first `k` copies of a vector. 0 means no lists."""

        def listed() -> LiveGroups:
            rows, firsts = self.files["codes"].array("copies")
            is_live = (rows := self._numbered(rows)) >= 0
            surplus = rows[is_live][copy_ranks(firsts[is_live]) >= k]
            if len(surplus) <= FEW_COPIES * self.count:
                return self.groups
            return self.groups.only(~np.isin(self.groups.rows, surplus))

        has_copies = k and self.files["codes"].has("copies")
        return _last(self, "_listed", k, listed) if has_copies else self.groups

    def _numbered(self, rows: np.ndarray) -> np.ndarray:
        """Stored rows as live ones; -1 for a removed one."""
        if self.live is None:
            return rows
        numbers = np.full(self.entry["rows"], -1, np.int32)
        numbers[self.live] = np.arange(self.count, dtype=np.int32)
        return numbers[rows]


def _last(owner: object, name: str, key: int, make: Callable[[], T]) -> T:
    """Keeps the value for the last key, as repeated searches mostly ask for the same."""
    held = vars(owner).get(name)
    if held is None or held[0] != key:
        held = vars(owner)[name] = key, make()
    return held[1]
