"""Finds repeated IDs within a memory budget.

Tasks find the repeated 64-bit hashes, each in its own slice of all hashes. Usually there are none.
Otherwise the real IDs settle these suspects, in as many passes as the budget needs.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphbuild.errors import InputError
from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.protocol import Executor
from graphbuild.native import _io
from graphbuild.progress import Progress
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.staging.id_pages import IdPages, write_at

BYTES_PER_HASH = 20  # Two slots of the native set, and a margin for an uneven slice.
BYTES_PER_SUSPECT = 128  # An entry of the native map, besides the ID's own bytes.
MAX_SLICES = 32  # Each task reads every hash, so there are more only if memory is short.
PAGES_BETWEEN_HEARTBEATS = 128


@dataclass(frozen=True)
class _RepeatFinder:
    """A task that writes the repeated hashes of one slice to a file. Returns whether it had any."""

    ranges: "list[_io.Range]"
    rows: int
    slices: int
    folder: Path

    def path(self, index: int) -> Path:
        return self.folder / f"{index}.suspects"

    def __call__(self, index: int) -> bool:
        seen = _io.SeenHashes(index, self.slices, self.rows // self.slices)
        for start in range(0, len(self.ranges), PAGES_BETWEEN_HEARTBEATS):
            heartbeat(start / len(self.ranges))
            seen.add(self.ranges[start : start + PAGES_BETWEEN_HEARTBEATS])
        if len(repeated := seen.take_repeated()):
            write_at(self.path(index), 0, repeated.data)
        return len(repeated) > 0


def find_dropped(
    id_pages: IdPages, options: ReadOptions, folder: Path, executor: Executor, memory: int
) -> np.ndarray | None:
    """A mask of the rows that "first" or "last" drops, or None if no ID is repeated.

    Under "error", names the first row whose ID has been seen before.
    """
    policy, tuning, count = options.on_duplicate_id, options.tuning, id_pages.count
    memory = max(tuning.least_hash_bytes, memory)
    dropped: np.ndarray | None = None
    clash: tuple[int, int] | None = None
    for suspects in _suspects(id_pages, folder, executor, memory, tuning.batch_rows // 2):
        for rows, earlier in _repeats(id_pages, suspects):
            if policy == "error":
                found = int(rows[0]), int(earlier[0])
                clash = min(found, clash or found)
                break
            dropped = np.zeros(count, bool) if dropped is None else dropped
            dropped[rows if policy == "first" else earlier] = True
    if clash:
        (name, second), (_, first) = (_look_up(id_pages, row) for row in clash)
        raise InputError(
            f"{second}: duplicate ID {name}, also in {first}. Give each record its own ID, or "
            "keep one of each with --on-duplicate-id first or last."
        )
    return dropped


def _suspects(
    id_pages: IdPages, folder: Path, executor: Executor, memory: int, slice_rows: int
) -> Iterator[np.ndarray]:
    """The repeated hashes, ascending, in runs whose IDs fit a quarter of the memory."""
    count = id_pages.count
    needed = math.ceil(count * BYTES_PER_HASH * executor.threads / memory)
    slices = max(needed, min(executor.slots, MAX_SLICES, math.ceil(count / max(1, slice_rows))))
    search = _RepeatFinder([page.id_hashes for page in id_pages.pages], count, slices, folder)
    with Progress("Checking IDs", slices) as progress:
        found = np.flatnonzero(executor.map(search, range(slices), progress)).tolist()
    if not len(found):
        return
    longest = max(int(page.read().ids.lengths.max()) for page in id_pages.pages)
    step = max(1, memory // 4 // (BYTES_PER_SUSPECT + longest))
    held = np.empty(0, np.uint64)
    with Progress("Finding duplicate IDs", len(found)) as progress:
        for path in map(search.path, found):
            held = np.concatenate([held, np.fromfile(path, np.uint64)])
            path.unlink()
            while len(held) >= step:
                yield held[:step]
                held = held[step:]
            progress.advance()
        if len(held):
            yield held


def _repeats(id_pages: IdPages, suspects: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the rows whose ID is a repeat, in order, and for each the last row that had it."""
    seen, start = _io.SeenIds(), 0
    for page in id_pages.pages:
        hashes, _, ids = page.read()
        near = np.flatnonzero((hashes >= suspects[0]) & (hashes <= suspects[-1]))
        picked = near[suspects[np.searchsorted(suspects, hashes[near])] == hashes[near]]
        earlier = seen.add(ids.offsets, ids.data, picked, start)
        if (again := earlier >= 0).any():
            yield start + picked[again], earlier[again]
        start += page.rows


def _look_up(id_pages: IdPages, row: int) -> tuple[str, str]:
    """A row's ID and where it came from, for a message."""
    for page in id_pages.pages:
        if row < page.rows:
            break
        row -= page.rows
    name, source = page.read().ids[row], np.repeat(page.sources, page.runs)[row]
    shown = quote(name.decode(errors="backslashreplace")) if isinstance(name, bytes) else str(name)
    return shown, f"{id_pages.names[source]}, record {page.records()[row]}"
