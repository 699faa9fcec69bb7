"""One change of a kept index: rows are removed, others are added, and segments are merged."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.errors import InputError
from graphbuild.metrics import metric_named
from graphbuild.native import _io
from graphbuild.pipeline.inputs import check_dimension
from graphbuild.pipeline.resources import NODE_BYTES
from graphbuild.planning.segment_design import design_segment
from graphbuild.segments.codes import hashed, write_codes
from graphbuild.segments.drafts import write_ids, write_removed, write_rows
from graphbuild.segments.files import SegmentFile
from graphbuild.segments.manifest import CODES_VERSION, SegmentEntry, sealed
from graphbuild.segments.nodes import staged_ids
from graphbuild.segments.segment import Segment
from graphbuild.segments.snapshot import Snapshot
from graphbuild.segments.stores import Writing
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.vectors.stack import NARROW_TYPES, OpenFile, Piece, Stack
from graphbuild.vectors.staged import Vectors

GROWTH = 4  # A segment is merged with all later ones unless it has this many times their rows.
MOST_REMOVED = 0.25  # A segment with a larger share of removed rows is written again.
MOST_ROWS = 2**31 - 1
ID_BYTES = 160  # Beside its own, for each ID that is being looked up.


class Change(NamedTuple):
    """What a call did to an index."""

    rows: int  # In the index afterwards.
    added: int = 0
    removed: int = 0  # This counts the rows that were replaced, too.
    unknown: int = 0  # The IDs to remove that it did not have.


@dataclass(frozen=True)
class Batch:
    """Staged rows that are to be added, with the names of a `Segment`."""

    vectors: Vectors
    kept: np.ndarray | None = None  # A mask, if not all are.

    @property
    def count(self) -> int:
        return self.vectors.count if self.kept is None else int(self.kept.sum())

    @property
    def kind(self) -> Kind:
        return next(staged_ids(self.vectors)).kind

    def piece(self) -> Piece:
        return Piece.of_table(self.vectors.rows, self._picked)

    def label_piece(self) -> Piece:
        assert self.vectors.labels
        return Piece.of_table(self.vectors.labels.keys, self._picked)

    @property
    def _picked(self) -> np.ndarray | None:
        return None if self.kept is None else np.flatnonzero(self.kept).astype(np.int32)

    def id_batches(self) -> Iterator[Ids]:
        start = 0
        for ids in staged_ids(self.vectors):
            yield ids if self.kept is None else ids.select(self.kept[start : start + len(ids)])
            start += len(ids)


class Revision:
    """Nothing changes for a reader until `commit`. Till then `snapshot` shows the removals."""

    def __init__(self, snapshot: Snapshot, writing: Writing, resources: Resources) -> None:
        self.snapshot, self._before, self._commit = snapshot, snapshot, writing.commit
        self._drafts = writing.scratch / "drafts"
        self._drafts.mkdir()
        self._resources = replace(resources, executor=resources.threads)

    def make_way(self, batch: Vectors) -> None:
        """Removes the rows that the batch replaces. Refuses a batch that cannot be added."""
        snapshot = self.snapshot
        check_dimension(batch, snapshot)
        if batch.count and (batch.numbered or snapshot.manifest["numbered"]):
            name = batch.name if batch.numbered else snapshot.name
            raise InputError(
                f"{name} has no IDs, only row numbers, so added rows would replace others. Give "
                "the index and each batch an ID for every row: a column, --ids, or in Python a "
                "pair (ids, vectors)."
            )
        self.remove(staged_ids(batch))

    def remove(self, batches: Iterable[Ids]) -> int:
        """Returns how many of the IDs are unknown."""
        snapshot, hashes = self.snapshot, [np.empty(0, np.uint64)]
        found = [[np.empty(0, np.int64)] for _ in snapshot.segments]
        for ids in _joined(batches, max(8 << 20, self._resources.budget.spare // 2)):
            hashes.append(_io.hash_ids(ids.offsets, ids.data))
            for rows, more in zip(found, snapshot.find(ids), strict=True):
                rows.append(more)
        left = map(self._without, snapshot.segments, (np.unique(np.hstack(own)) for own in found))
        self.snapshot = replace(snapshot, segments=[own for own in left if own.count])
        return len(np.unique(np.concatenate(hashes))) - (snapshot.count - self.snapshot.count)

    def _without(self, segment: Segment, rows: np.ndarray) -> Segment:
        if not len(rows):
            return segment
        removed = np.append(segment.removed, segment.stored_rows(rows))
        # A closure over `self` would be a cycle, which keeps the old segments' copies on a GPU.
        file = write_removed(removed, drafts := self._drafts)
        opened = SegmentFile(file, self.snapshot.name, lambda name: OpenFile(drafts / name))
        entry = segment.entry.copy()
        entry["removed"], entry["files"] = len(removed), entry["files"] | {"removed": file}
        return replace(segment, entry=entry, files=segment.files | {"removed": opened})

    def commit(self, batch: Batch | None = None, whole: bool = False, **facts: Any) -> Change:
        """With `whole`, all the rows become one new segment. `facts` go into the manifest."""
        snapshot, added = self.snapshot, batch.count if batch else 0
        change = Change(snapshot.count + added, added, self._before.count - snapshot.count)
        if not (whole or facts or change.added or change.removed):
            return change
        if change.rows > MOST_ROWS:
            raise InputError(f"An index holds up to {MOST_ROWS:,} rows. Divide them among several.")
        dim = snapshot.dim or (batch.vectors.dim if batch and added else 0)
        parts: list[Segment | Batch] = [*snapshot.segments, *([batch] if batch and added else [])]
        start = 0 if whole else first_to_merge([part.count for part in parts])
        runs = [[part] for part in parts[:start]] + [parts[start:]] * bool(parts)
        entries = [
            cast(Segment, run[0]).entry if _may_stay(run) and not whole else self._write(run, dim)
            for run in runs
        ]
        facts = {"dim": dim, "segments": entries, "input_digest": None} | facts
        self._commit(sealed(dict(snapshot.manifest) | facts), self._drafts)
        return change

    def _write(self, parts: Sequence[Segment | Batch], dim: int) -> SegmentEntry:
        """Its codes and cells are fitted to its own rows, however unlike the others those are."""
        rows, kind = Stack.of([part.piece() for part in parts], dim), max(p.kind for p in parts)
        staged = sum(part.vectors.count for part in parts if isinstance(part, Batch))
        size, drafts = (NODE_BYTES + SORT_BYTES) * max(0, rows.count - staged), self._drafts
        budget = self._resources.budget.take(size, 0, f"merging {rows.count:,} rows needs")
        resources = replace(self._resources, budget=budget, scratch=drafts.with_name("segment"))
        resources.scratch.mkdir()

        def ids() -> Iterator[Ids]:
            return (own.as_kind(kind) for part in parts for own in part.id_batches())

        metric = metric_named(self.snapshot.manifest["metric"])
        hashes, zero, longest = hashed(rows, metric, resources)
        files = {"rows": write_rows(rows, drafts, resources.threads)}
        labels = None
        if self.snapshot.is_labelled:
            labels = self.snapshot.labels_in([part.label_piece() for part in parts])
        files["ids"] = write_ids(ids, rows.count, kind, labels, drafts)
        vectors, dtype = Vectors.unnamed(rows, zero), files["rows"]["arrays"]["rows"][1]
        design = design_segment(vectors, metric, NARROW_TYPES.get(dtype, 8), resources)
        vectors = replace(vectors, labels=labels)
        files["codes"] = write_codes(vectors, hashes, design, drafts, resources)
        shutil.rmtree(resources.scratch)
        return SegmentEntry(
            rows=rows.count,
            removed=0,
            ids=kind.name.lower(),
            longest=longest,
            codes_version=CODES_VERSION,
            files=files,
        )


def first_to_merge(counts: Sequence[int]) -> int:
    """The segments from here on become one. Sizes then fall so fast that there are few."""
    later = sum(counts)
    for number, count in enumerate(counts):
        if count < GROWTH * (later := later - count):
            return number
    return max(0, len(counts) - 1)


def _may_stay(run: Sequence[Segment | Batch]) -> bool:
    if len(run) > 1 or not isinstance(own := run[0], Segment):
        return False
    return own.has_codes and own.entry["removed"] <= MOST_REMOVED * own.entry["rows"]


def _joined(batches: Iterable[Ids], memory: int) -> Iterator[Ids]:
    """As many IDs at a time as can be looked up, since each look-up reads all the stored ones."""
    held, size = list[Ids](), 0

    def join() -> Ids:
        kind = max(ids.kind for ids in held)
        return Ids.join([ids.as_kind(kind) for ids in held])

    for ids in filter(len, batches):
        held.append(ids)
        if (size := size + 3 * len(ids.data) + ID_BYTES * len(ids)) > memory:
            yield join()
            held, size = [], 0
    if held:
        yield join()
