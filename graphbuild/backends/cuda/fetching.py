"""Brings to the GPU just the rows or keys of some candidates, where the table does not fit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from graphbuild.backends.cuda.candidates import Candidates
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.filtering import Words
from graphbuild.backends.cuda.stream import WARP, Read, Stream
from graphbuild.vectors.table import Table

Upload = TypeVar("Upload")
PENDING = -1  # As in block.cuh.


class Fetched(NamedTuple):
    candidates: Candidates
    slots: Buffer | None  # See block.cuh.


class Fetcher(Generic[Upload]):
    """`upload(count, read)` puts rows of the table in an eighth of the scratch memory."""

    def __init__(
        self,
        stream: Stream,
        table: Table,
        whole: Upload | None,
        row_bytes: int,
        upload: Callable[[int, Read], Upload],
        copies: tuple[Table | None, Table | None] = (None, None),
    ) -> None:
        self._stream, self._table, self._upload, self._copies = stream, table, upload, copies
        self.whole, self._most_rows = whole, stream.nbytes // 8 // row_bytes

    def runs(self, words: Words, candidates: Candidates) -> Iterator[tuple[Fetched, Upload]]:
        """Covers the pending candidates with runs, each with its rows."""
        if self.whole is not None:
            yield Fetched(candidates, None), self.whole
            return
        pairs = self._stream.download(candidates.pairs, np.int32, 2 * candidates.size)
        pending = self._stream.download(candidates.weights, np.int32, candidates.size) == PENDING
        yield from self._fetch(words, candidates, pairs.reshape(-1, 2), pending)

    def _fetch(
        self, words: Words, candidates: Candidates, pairs: np.ndarray, pending: np.ndarray
    ) -> Iterator[tuple[Fetched, Upload]]:
        (left, of_left), (right, of_right) = (
            np.unique(side, return_inverse=True) for side in pairs[pending].T
        )
        count, half = len(left) + len(right), len(pairs) // 2
        if count > self._most_rows and len(pairs) > WARP:
            for start, stop in ((0, half), (half, len(pairs))):
                some = candidates.part(start, stop - start)
                yield from self._fetch(words, some, pairs[start:stop], pending[start:stop])
        elif count:
            slots = np.zeros_like(pairs)
            slots[pending, 0], slots[pending, 1] = of_left, len(left) + of_right
            with self._stream.scope():
                rows = self._upload(count, partial(self._read, words, left, right))
                yield Fetched(candidates, self._stream.upload(slots)), rows

    def _read(
        self, words: Words, left: np.ndarray, right: np.ndarray, start: int, stop: int
    ) -> np.ndarray:
        """Reads rows `start` to `stop` of the left positions followed by the right ones."""
        later = right[max(0, start - len(left)) : max(0, stop - len(left))]
        return np.concatenate(
            [
                words.left.block.take(self._table, self._copies[0], left[start:stop]),
                words.right.block.take(self._table, self._copies[1], later),
            ]
        )
