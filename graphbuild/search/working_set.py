"""Meetings whose codes and shortlists do not fit in memory.

Tiles are gathered until their distinct members fill the memory that there is. Those members' rows
are then read in one sweep over each table, and their shortlists are written back in another.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from graphbuild.backends.meetings import Meetings
from graphbuild.backends.resources import Resources
from graphbuild.execute.budget import release_memory
from graphbuild.native import _cpu
from graphbuild.vectors.table import Table

IDLE_BYTES = 34 << 20  # Of each thread's part of the budget, which meetings leave unused.
TILE_BYTES = 32 << 20  # The most that one tile's codes and shortlists may take.
SPAN_BYTES = 4 << 20


def aligned(rows: int, width: int, dtype: Any) -> np.ndarray:
    """An empty matrix that starts on a cache line."""
    size = rows * width * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(rows, width)


def most_members(width: int, size: int) -> int:
    """In one tile, so that the least budget holds it. No budget changes the tiles."""
    return TILE_BYTES // (width + 8 * size)


class WorkingSet:
    def __init__(self, codes: Table, lists: Table, spare: int, resources: Resources) -> None:
        self._tables, self._threads = (codes, lists), resources.threads
        memory, each = spare + resources.budget.threads * IDLE_BYTES, codes.width + lists.row_bytes
        # A seventh is for the tiles themselves.
        self._room = min(lists.count, memory * 6 // 7 // (each + 8))
        self._room = min(self._room, resources.tuning.working_rows or self._room)
        self._most_members = memory // 7 // 4
        self._claimed, self._slots = np.zeros(lists.count, bool), np.empty(lists.count, np.int32)
        self._rows: list[np.ndarray] = []

    def filled(self, batches: Iterable[Meetings]) -> Iterator[list[Meetings]]:
        """Yields as many tiles at a time as fit. `loaded` then has their members."""
        some, room, members = list[Meetings](), self._room, 0
        for batch in batches:
            while len(batch.starts) > 1:
                if not some:  # A tile has each member once, so one alone can always be held.
                    room = max(room, int(batch.starts[1] - batch.starts[0]))
                tiles, room = _cpu.claim_slots(batch.members, batch.starts, self._claimed, room)
                some.append(batch._replace(starts=batch.starts[: tiles + 1]))
                members += batch.starts[tiles] - batch.starts[0]
                batch = batch._replace(starts=batch.starts[tiles:])
                if len(batch.starts) > 1 or members > self._most_members:
                    yield some
                    some, room, members = [], self._room, 0
        if some:
            yield some

    @contextmanager
    def loaded(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The members' codes and shortlists, and each position's slot among them."""
        positions, (_, file) = np.flatnonzero(self._claimed), self._tables
        self._slots[positions], self._claimed[:] = np.arange(len(positions), dtype=np.int32), False
        if not self._rows or len(self._rows[0]) < len(positions):
            rows = max(self._room, len(positions))
            self._rows.clear()
            release_memory()
            self._rows += [aligned(rows, table.width, table.dtype) for table in self._tables]
        codes, lists = (rows[: len(positions)] for rows in self._rows)
        starts = [start for start, _ in file.even_spans(SPAN_BYTES // file.row_bytes)]
        bounds = positions.searchsorted([*starts, file.count])
        parts = [slice(a, b) for a, b in pairwise(bounds) if a < b]

        def read(part: slice) -> None:
            for table, rows in zip(self._tables, (codes, lists), strict=True):
                table.take(positions[part], rows[part])

        self._threads.map(read, parts)
        yield codes, lists, self._slots
        self._threads.map(lambda part: file.update(positions[part], lists[part]), parts)
