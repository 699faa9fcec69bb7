"""Writes nodes.parquet from the ID pages, a row group for each page, and digests the input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphbuild.execute.protocol import Executor
from graphbuild.graph.edges import node_dtype
from graphbuild.native import _io
from graphbuild.progress import Progress
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.staging.id_pages import IdPages, Page
from graphbuild.storage.folder import checksum
from graphbuild.vectors.shared_file import SharedFile
from graphbuild.version import __version__

MAGIC = b"PAR1"
MAX_DIGITS = 20  # The longest int64 in text, with its sign.


@dataclass(frozen=True)
class Side:
    id_pages: IdPages
    dropped: np.ndarray | None  # A mask of the rows that are dropped for a duplicate ID.

    @property
    def count(self) -> int:
        return self.id_pages.count - (0 if self.dropped is None else int(self.dropped.sum()))


class Group(NamedTuple):
    page: Page
    kept: np.ndarray | None  # Packed bits.
    side: int
    first: int  # Its first node.
    at: int  # Its place in the file. Parquet allows a gap after a group that needs less room.


class Written(NamedTuple):
    summary: list[int]
    zero: np.ndarray
    digest: int


@dataclass(frozen=True)
class _Writer:
    file: SharedFile
    kind: Kind
    wide: bool
    sided: bool

    def __call__(self, group: Group) -> Written:
        id_hashes, row_hashes, ids = group.page.read()
        if group.kept is not None:
            keep = np.unpackbits(group.kept, count=len(ids)).view(bool)
            id_hashes, row_hashes, ids = id_hashes[keep], row_hashes[keep], ids.select(keep)
        ids = ids.as_kind(self.kind)
        encoder = _io.NodesEncoder(self.kind, self.wide, self.sided)
        data, summary = encoder.row_group(group.first, ids.offsets, ids.data, group.side, group.at)
        self.file.write(group.at, data)
        zero = group.first + np.flatnonzero(row_hashes == _io.ZERO_ROW)
        return Written(summary, zero, _io.hash_nodes(group.first, id_hashes, row_hashes))


def write_nodes(
    path: Path, sides: Sequence[Side], dim: int, executor: Executor
) -> tuple[np.ndarray, str, tuple[int, int]]:
    """Writes the file. Returns the all-zero rows, the input digest, and its (size, checksum)."""
    counts = [side.count for side in sides]
    kind = max((page.kind for side in sides for page in side.id_pages.pages), default=Kind.TEXT)
    form = kind, node_dtype(sum(counts)).itemsize == 8, len(sides) > 1
    encoder = _io.NodesEncoder(*form)
    groups, first, size = [], 0, len(MAGIC)
    for side, page, kept in _pages(sides):
        rows = page.rows if kept is None else int(kept.sum())
        if rows:
            groups.append(
                Group(page, None if kept is None else np.packbits(kept), side, first, size)
            )
            id_bytes = MAX_DIGITS * rows if page.kind == Kind.INTEGER != kind else page.id_bytes
            first, size = first + rows, size + encoder.bound(rows, id_bytes)

    file = SharedFile.create(path, size)
    costs = [group.page.rows for group in groups]
    with Progress("Writing nodes", sum(costs), "rows") as progress:
        written = executor.map(_Writer(file, *form), groups, progress, costs)
    summaries = [result.summary for result in written]
    file.write(0, np.frombuffer(MAGIC, np.uint8))
    file.write(size, encoder.footer(summaries, f"graphbuild version {__version__}"))

    zero = np.concatenate([np.empty(0, np.int64), *(result.zero for result in written)])
    shape = Ids.of_strings([repr((counts, dim, kind == Kind.INTEGER)).encode()])
    nodes = sum(result.digest for result in written) % 2**64
    digest = f"{int(_io.hash_ids(shape.offsets, shape.data)[0]):016x}{nodes:016x}"
    with open(path, "rb") as finished:
        return zero, digest, checksum(finished)


def _pages(sides: Sequence[Side]) -> Iterator[tuple[int, Page, np.ndarray | None]]:
    """Yields each page of IDs, with its side and a mask of the rows to keep."""
    for side, own in enumerate(sides):
        start, dropped = 0, own.dropped
        for page in own.id_pages.pages:
            yield side, page, None if dropped is None else ~dropped[start : start + page.rows]
            start += page.rows
