"""Finds repeated IDs within a memory budget.

Sorting 64-bit hashes finds the suspects, and the real IDs settle them. What does not fit the
budget is done in several passes, each over a slice of the hashes.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from graphbuild import _io
from graphbuild.errors import InputError
from graphbuild.progress import Progress
from graphbuild.sources.faults import quote
from graphbuild.sources.ids import as_strings
from graphbuild.vectors.ledger import Ledger

MIN_MEMORY = 1 << 16
BYTES_PER_HASH = 40  # While sorting: three copies and a mask, and the suspects.
BYTES_PER_SUSPECT = 128  # An entry of the native map, besides the ID's own bytes.
BLOCK_HASHES = 1 << 17


def find_dropped(ledger: Ledger, policy: str, folder: Path, memory: int) -> np.ndarray | None:
    """A mask of the rows that "first" or "last" drops, or None if no ID is repeated.

    Under "error", names the first row whose ID has been seen before.
    """
    memory = max(MIN_MEMORY, memory)
    dropped: np.ndarray | None = None
    clash: tuple[int, int] | None = None
    with Progress("Checking IDs", ledger.count, "rows") as progress:
        for suspects in _suspects(ledger, folder / "id-hashes", memory, progress):
            for rows, earlier in _repeats(ledger, suspects):
                if policy == "error":
                    found = int(rows[0]), int(earlier[0])
                    clash = min(found, clash or found)
                    break
                dropped = np.zeros(ledger.count, bool) if dropped is None else dropped
                dropped[rows if policy == "first" else earlier] = True
    if clash:
        (name, second), (_, first) = (_look_up(ledger, row) for row in clash)
        raise InputError(
            f"{second}: duplicate ID {name}, also in {first}. Give each record its own ID, or "
            "keep one of each with --on-duplicate-id first or last."
        )
    return dropped


def _suspects(ledger: Ledger, path: Path, memory: int, progress: Progress) -> Iterator[np.ndarray]:
    """The repeated hashes, sorted, in runs whose IDs fit half the memory."""
    capacity = memory // BYTES_PER_HASH
    slices = max(1, math.ceil(ledger.count / (0.75 * capacity)))
    blocks = (_io.hash_ids(*as_strings(page.ids)) for page in ledger.pages())
    if slices > 1:
        with open(path, "wb") as file:
            file.writelines(block.data for block in blocks)
    for index in range(slices):
        repeated = _repeated(_slice(path, index, slices) if slices > 1 else blocks, capacity)
        if len(repeated):
            longest = max(np.diff(as_strings(page.ids)[0]).max() for page in ledger.pages())
            step = max(1, memory // 2 // (BYTES_PER_SUSPECT + int(longest)))
            yield from np.split(repeated, range(step, len(repeated), step))
        progress.advance(ledger.count / slices)


def _slice(path: Path, index: int, slices: int) -> Iterator[np.ndarray]:
    width = 2**64 // slices + 1
    low, high = np.uint64(index * width), np.uint64(min(2**64, (index + 1) * width) - 1)
    with open(path, "rb") as file:
        while data := file.read(8 * BLOCK_HASHES):
            hashes = np.frombuffer(data, np.uint64)
            yield hashes[(hashes >= low) & (hashes <= high)]


def _repeated(blocks: Iterator[np.ndarray], capacity: int) -> np.ndarray:
    held, size = [np.empty(0, np.uint64)], 0
    for block in blocks:
        held.append(block)
        if (size := size + len(block)) > capacity:  # One ID is in very many rows.
            held = [_at_most_twice(held)]
            size = len(held[0])
    hashes = _at_most_twice(held)
    return hashes[1:][hashes[1:] == hashes[:-1]]


def _at_most_twice(blocks: list[np.ndarray]) -> np.ndarray:
    hashes = np.concatenate(blocks)
    hashes.sort()
    keep = np.ones(len(hashes), bool)
    keep[2:] = hashes[2:] != hashes[:-2]
    return hashes if keep.all() else hashes[keep]


def _repeats(ledger: Ledger, suspects: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In order, the rows whose ID came before, and the latest row that had it."""
    seen = _io.SeenIds()
    for page in ledger.pages():
        strings = as_strings(page.ids)
        hashes = _io.hash_ids(*strings)
        near = np.flatnonzero((hashes >= suspects[0]) & (hashes <= suspects[-1]))
        picked = near[suspects[np.searchsorted(suspects, hashes[near])] == hashes[near]]
        earlier = seen.add(*strings, picked, page.start)
        if (again := earlier >= 0).any():
            yield page.start + picked[again], earlier[again]


def _look_up(ledger: Ledger, row: int) -> tuple[str, str]:
    """A row's ID and where it came from, for a message."""
    page = next(page for page in ledger.pages() if row < page.start + len(page.ids))
    row -= page.start
    name = page.ids[row].as_py()
    name = quote(name.decode(errors="backslashreplace")) if isinstance(name, bytes) else str(name)
    return name, f"{ledger.names[page.sources[row]]}, record {page.records[row]}"
