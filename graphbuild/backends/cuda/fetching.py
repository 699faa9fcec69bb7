"""Brings candidates' rows and keys to the GPU: the whole table if it fits, else just theirs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.candidates import Candidates, Sides
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.rows import Read
from graphbuild.backends.cuda.stream import WARP, Allocate, Stream
from graphbuild.vectors.table import Table

Upload = TypeVar("Upload")


class Run(NamedTuple):
    """Candidates from `start`, a multiple of the warp size, and their slots (see block.cuh)."""

    start: int
    size: int
    pairs: Buffer
    slots: Buffer | None


class Fetcher(Generic[Upload]):
    """`upload(allocate, count, read)` puts `count` rows of the table on the GPU."""

    def __init__(
        self,
        stream: Stream,
        cache: DeviceCache,
        table: Table,
        row_bytes: int,
        upload: Callable[[Allocate, int, Read], Upload],
        copies: tuple[Table | None, Table | None] = (None, None),
    ) -> None:
        self._stream, self._table, self._upload, self._copies = stream, table, upload, copies
        self._most_rows = stream.nbytes // 8 // row_bytes
        nbytes = table.count * row_bytes
        self.whole = cache.get(
            stream, table, None, nbytes, lambda allocate: upload(allocate, table.count, table.read)
        )

    def runs(self, candidates: Candidates) -> Iterator[tuple[Run, Upload | None]]:
        """Covers the candidates with runs, each with its rows; None if all of it was dropped."""
        if self.whole is not None:
            yield Run(0, candidates.size, candidates.pairs, None), self.whole
            return
        pairs = self._stream.download(candidates.pairs, np.int32, 2 * candidates.size)
        yield from self._fetch(candidates, 0, pairs.reshape(-1, 2))

    def _fetch(
        self, candidates: Candidates, start: int, pairs: np.ndarray
    ) -> Iterator[tuple[Run, Upload | None]]:
        sides, live = candidates.sides, pairs[:, 0] >= 0
        left = _distinct(pairs[:, 0][live], sides.left.count)
        right = _distinct(pairs[:, 1][live], sides.right.count)
        count = len(left) + len(right)
        if count > self._most_rows and len(pairs) > WARP:
            half = -(-len(pairs) // (2 * WARP)) * WARP
            yield from self._fetch(candidates, start, pairs[:half])
            yield from self._fetch(candidates, start + half, pairs[half:])
            return
        run = Run(start, len(pairs), candidates.pairs.part(8 * start, 8 * len(pairs)), None)
        if not count:
            yield run, None
            return
        slots = np.empty_like(pairs)
        slot_of = np.zeros(max(sides.left.count, sides.right.count), np.int32)
        slot_of[left] = np.arange(len(left))
        slots[:, 0] = slot_of.take(pairs[:, 0])
        slot_of[right] = np.arange(len(left), count)
        slots[:, 1] = slot_of.take(pairs[:, 1])
        with self._stream.scope():
            read = partial(self._read, sides, left, right)
            rows = self._upload(self._stream.scratch, count, read)
            yield run._replace(slots=self._stream.upload(slots)), rows

    def _read(
        self, sides: Sides, left: np.ndarray, right: np.ndarray, start: int, stop: int
    ) -> np.ndarray:
        """Reads rows `start` to `stop` of the left positions followed by the right ones."""
        later = right[max(0, start - len(left)) : max(0, stop - len(left))]
        return np.concatenate(
            [
                sides.left.take(self._table, self._copies[0], left[start:stop]),
                sides.right.take(self._table, self._copies[1], later),
            ]
        )


def _distinct(positions: np.ndarray, count: int) -> np.ndarray:
    """The distinct positions, ascending. All are below `count`, so no sort is needed."""
    seen = np.zeros(count, bool)
    seen[positions] = True
    return np.flatnonzero(seen)
