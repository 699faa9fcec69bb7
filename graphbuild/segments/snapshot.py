"""An index as it stood at one moment. No later change alters what is read from it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from graphbuild.lazy import lazy
from graphbuild.native import _io
from graphbuild.segments.manifest import MANIFEST, IndexManifest, file_names
from graphbuild.segments.segment import Segment
from graphbuild.sources.memory.arrays import Array
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.vectors.labels import KEY_WORDS, Labels
from graphbuild.vectors.stack import Piece, Stack

_SIEVE_BITS = 22
_TAKEN_IDS = 1 << 14


@dataclass(frozen=True, eq=False)
class Snapshot:
    name: str  # For messages.
    place: str | None  # Its folder or URL, if it has one.
    manifest: IndexManifest
    segments: Sequence[Segment]

    @lazy
    def starts(self) -> list[int]:
        """Each segment's first live row, and then the count of all."""
        return [0, *accumulate(segment.count for segment in self.segments)]

    @property
    def count(self) -> int:
        return self.starts[-1]

    @property
    def dim(self) -> int:
        return self.manifest["dim"]

    @property
    def kind(self) -> Kind:
        return max((segment.kind for segment in self.segments), default=Kind.INTEGER)

    @property
    def longest(self) -> float:
        return max((segment.entry["longest"] for segment in self.segments), default=0.0)

    @property
    def has_codes(self) -> bool:
        return all(segment.has_codes for segment in self.segments)

    def labels(self, first_set: Labels | None = None) -> Labels | None:
        """Those of the live rows, after any of a first set."""
        if not self.is_labelled:
            return None
        pieces = [Piece.of_table(first_set.keys)] if first_set else []
        return self.labels_in(pieces + [segment.label_piece() for segment in self.segments])

    @property
    def is_labelled(self) -> bool:
        return bool(self.manifest["within"] or self.manifest["across"])

    def labels_in(self, pieces: Sequence[Piece]) -> Labels:
        within, across = bool(self.manifest["within"]), bool(self.manifest["across"])
        return Labels(Stack.of(pieces, KEY_WORDS * (within + across), np.uint64), within, across)

    def as_source(self) -> Array:
        return _Rows(self)

    def ids_at(self, rows: np.ndarray) -> Ids:
        """Those of some ascending live rows."""
        cuts, parts = rows.searchsorted(self.starts), []
        for number, segment in enumerate(self.segments):
            own = rows[cuts[number] : cuts[number + 1]].astype(np.int64) - self.starts[number]
            parts += [
                segment.ids_at(own[at:][:_TAKEN_IDS]) for at in range(0, len(own), _TAKEN_IDS)
            ]
        return self._joined(parts)

    def ids_in(self, start: int, stop: int) -> Ids:
        spans = zip(self.segments, self.starts, self.starts[1:], strict=False)
        return self._joined(
            segment.ids_in(max(start, first) - first, min(stop, end) - first)
            for segment, first, end in spans
            if max(start, first) < min(stop, end)
        )

    def _joined(self, parts: Iterable[Ids]) -> Ids:
        none = Ids(self.kind, np.zeros(1, np.int64), np.empty(0, np.uint8))
        return Ids.join([ids.as_kind(self.kind) for ids in parts] or [none])

    def find(self, wanted: Ids) -> list[np.ndarray]:
        """For each segment, the live rows that have one of these IDs."""
        kind = max(self.kind, wanted.kind)
        wanted, seen = wanted.as_kind(kind), None
        hashes = np.sort(_io.hash_ids(wanted.offsets, wanted.data))
        sieve, shift = np.zeros(1 << _SIEVE_BITS, bool), np.uint64(64 - _SIEVE_BITS)
        sieve[hashes >> shift] = True

        def rows(segment: Segment) -> Iterator[np.ndarray]:
            nonlocal seen
            for start, stop in segment.id_pages():
                ids = segment.ids_in(start, stop).as_kind(kind)
                own = _io.hash_ids(ids.offsets, ids.data)
                at = np.flatnonzero(sieve.take((own >> shift).view(np.int64)))
                at = at[hashes.take(hashes.searchsorted(own[at]), mode="clip") == own[at]]
                if len(at) and not seen:  # The IDs themselves decide, so a collision removes none.
                    seen = _io.SeenIds()
                    seen.add(wanted.offsets, wanted.data, np.arange(len(wanted)), 0)
                if len(at) and seen:
                    yield start + at[seen.add(ids.offsets, ids.data, at, len(wanted)) >= 0]

        return [np.concatenate([np.empty(0, np.int64), *rows(own)]) for own in self.segments]

    def shared_in(self, folder: Path) -> "Snapshot":
        """The same, read from a folder that Dask's workers can see."""
        folder.mkdir(exist_ok=True)
        segments = [
            replace(own, files={name: file.shared_in(folder) for name, file in own.files.items()})
            for own in self.segments
        ]
        return replace(self, segments=segments)

    @property
    def paths(self) -> list[str]:
        """Its files, which no output may replace."""
        names = [MANIFEST, *file_names(self.manifest)] if self.place else []
        return [f"{self.place}/{name}" for name in names]


class _Rows(Array):
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.paths = snapshot, snapshot.paths
        super().__init__(snapshot.name, _Matrix(snapshot), range(snapshot.count), stored=True)

    def _ids(self, rows: slice) -> Ids:
        return self.snapshot.ids_in(rows.start, rows.stop)


class _Matrix:
    def __init__(self, snapshot: Snapshot) -> None:
        self._rows = Stack.of([own.piece() for own in snapshot.segments], snapshot.dim)
        self.shape, self.dtype = (snapshot.count, snapshot.dim), self._rows.dtype

    def __getitem__(self, rows: slice) -> Any:
        return self._rows.read(rows.start, rows.stop)
