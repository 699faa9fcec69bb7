"""Stages sparse rows. Each task writes its entries to a file, and a pointer for each row.

The pointers pass through staging as the rows of a matrix do, and are dropped as those are.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.sources.records.sparse import ENTRY, SparseRows, places_in
from graphbuild.staging.id_pages import write_at
from graphbuild.vectors.sparse import PLACE, SparseTable
from graphbuild.vectors.stack import Stack
from graphbuild.vectors.table import Table

POINTER = np.dtype([("task", "<i8"), ("place", PLACE), ("fingerprint", "<u8", 2)])
POINTER_WIDTH = POINTER.itemsize // 8
GROUP_ENTRIES = 1 << 19
SAMPLED_ROWS, SAMPLED_ENTRIES = 512, 1 << 18


class EntryWriter:
    def __init__(self, folder: Path, task: int) -> None:
        self._path, self._task, self._written = folder / f"{task}.entries", task, 0

    def write(self, rows: SparseRows) -> np.ndarray:
        """Returns the rows' pointers, with the bits of a float64 matrix."""
        pointers = np.zeros(len(rows), POINTER)
        pointers["task"], pointers["fingerprint"] = self._task, rows.fingerprints()
        pointers["place"] = _places(rows, self._written)
        write_at(self._path, self._written * ENTRY.itemsize, rows.entries.view(np.uint8).data)
        self._written += len(rows.entries)
        return pointers.view(np.float64).reshape(-1, POINTER_WIDTH)


def _places(rows: SparseRows, first: int) -> np.ndarray:
    """`first` is the place of their first entry."""
    places, counts = np.zeros(len(rows), PLACE), np.diff(rows.starts)
    places["start"], places["count"], places["scale"] = first + rows.starts[:-1], counts, 1.0
    if len(filled := np.flatnonzero(counts)):
        sizes = abs(rows.entries["value"])
        exponents = np.frexp(np.maximum.reduceat(sizes, rows.starts[filled]))[1]
        places["scale"][filled] = np.ldexp(1.0, -exponents.clip(-1000, 1000))
        sizes *= places["scale"].repeat(counts)
        places["squares"][filled] = np.add.reduceat(sizes * sizes, rows.starts[filled])
    return places


@dataclass(frozen=True, eq=False, kw_only=True)
class _SparseStack(SparseTable, Stack):
    def held(self, resident: bool = True) -> "_SparseStack":
        return self


def in_memory(rows: SparseRows, columns: int) -> SparseTable:
    """The table of these rows, with no file."""
    values = rows.entries if len(rows.entries) else np.zeros(1, ENTRY)  # A stack needs a piece.
    places, entries = (Stack.of_array(own[:, None]) for own in (_places(rows, 0), values))
    longest = np.sort(np.diff(rows.starts))[::-1][:2048]
    prints = vars(Stack.of_array(rows.fingerprints()))
    return _SparseStack(**prints, **_description(columns, places, entries, longest))


def joined(pointers: Table, folder: Path, path: Path, columns: int) -> SparseTable:
    """The table at `path` of these rows, whose tasks wrote their entries to `folder`."""
    files = {int(file.stem): file for file in folder.glob("*.entries")}
    bases = np.zeros(max(files, default=0) + 1, np.int64)
    with open(entries_path := path.with_name("entries"), "wb") as whole:
        for task in sorted(files):
            bases[task] = whole.tell() // ENTRY.itemsize
            with open(files[task], "rb") as file:
                shutil.copyfileobj(file, whole)
            files[task].unlink()
            heartbeat()
        entries = Table(entries_path, ENTRY, whole.tell() // ENTRY.itemsize, 1)
    prints = Table.create(path, np.uint64, pointers.count, 2)
    places = Table.create(path.with_name("places"), PLACE, pointers.count, 1)
    longest = np.empty(0, np.int64)
    for start, stop in pointers.spans():
        own = pointers.read(start, stop).view(POINTER)[:, 0]
        own["place"]["start"] += bases[own["task"]]
        prints.write(start, own["fingerprint"])
        places.write(start, own["place"])
        longest = np.sort(np.append(longest, own["place"]["count"]))[::-1][:2048]
    described = _description(columns, places, entries, longest)
    return SparseTable(path, prints.dtype, prints.count, prints.width, **described)


def _description(
    columns: int, places: Table, entries: Table, longest: np.ndarray
) -> dict[str, Any]:
    """A sparse table's own fields. `longest` has the counts of its longest rows, descending."""
    rows = max(16, int(np.cumsum(longest).searchsorted(GROUP_ENTRIES)))
    return {
        "columns": columns,
        "places": places,
        "entries": entries,
        "group_rows": rows,
        "group_entries": int(longest[:rows].sum()),
        "shared": _shared(places, entries),
    }


def _shared(places: Table, entries: Table) -> float:
    """Estimates from some rows how many columns two have in common."""
    count = min(places.count, SAMPLED_ROWS)
    some = places.take(np.arange(count) * places.count // max(1, count))[:, 0]
    some = some[np.cumsum(some["count"]) <= SAMPLED_ENTRIES]
    if len(some) < 2:
        return entries.count / max(1, places.count)
    columns = entries.take(some["start"].repeat(some["count"]) + places_in(some["count"]))["column"]
    counts = np.unique(columns, return_counts=True)[1]
    return float(counts @ (counts - 1)) / (len(some) * (len(some) - 1))
