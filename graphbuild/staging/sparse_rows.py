"""Stages sparse rows. Each task writes its entries to a file, and a pointer for each row.

The pointers pass through staging as the rows of a matrix do, and are dropped as those are.
"""

import shutil
from pathlib import Path

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.sources.records.sparse import ENTRY, SparseRows
from graphbuild.staging.id_pages import write_at
from graphbuild.vectors.sparse import PLACE, SparseTable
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
        pointers, counts = np.zeros(len(rows), POINTER), np.diff(rows.starts)
        pointers["task"], pointers["fingerprint"] = self._task, rows.fingerprints()
        places, sizes = pointers["place"], abs(rows.entries["value"])
        places["start"], places["count"] = self._written + rows.starts[:-1], counts
        places["scale"] = 1.0
        if len(filled := np.flatnonzero(counts)):
            exponents = np.frexp(np.maximum.reduceat(sizes, rows.starts[filled]))[1]
            places["scale"][filled] = np.ldexp(1.0, -exponents.clip(-1000, 1000))
            sizes *= places["scale"].repeat(counts)
            places["squares"][filled] = np.add.reduceat(sizes * sizes, rows.starts[filled])
        write_at(self._path, self._written * ENTRY.itemsize, rows.entries.view(np.uint8).data)
        self._written += len(rows.entries)
        return pointers.view(np.float64).reshape(-1, POINTER_WIDTH)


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
    rows = max(16, int(np.cumsum(longest).searchsorted(GROUP_ENTRIES)))
    return SparseTable(
        *(path, prints.dtype, prints.count, prints.width),
        columns=columns,
        places=places,
        entries=entries,
        group_rows=rows,
        group_entries=int(longest[:rows].sum()),
        shared=_shared(places, entries),
    )


def _shared(places: Table, entries: Table) -> float:
    """Estimates from some rows how many columns two have in common."""
    count = min(places.count, SAMPLED_ROWS)
    some = places.take(np.arange(count) * places.count // max(1, count))[:, 0]
    some = some[np.cumsum(some["count"]) <= SAMPLED_ENTRIES]
    if len(some) < 2:
        return entries.count / max(1, places.count)
    spans = zip(some["start"], some["start"] + some["count"], strict=True)
    columns = np.concatenate([entries.read(*span)["column"] for span in spans])
    counts = np.unique(columns, return_counts=True)[1]
    return float(counts @ (counts - 1)) / (len(some) * (len(some) - 1))
