"""Writes the lasting files of a new segment: its rows, in their own type, and its IDs."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import numpy as np

from graphbuild.execute.threads import Threads
from graphbuild.progress import Progress
from graphbuild.segments.files import FileDraft
from graphbuild.segments.manifest import FileEntry
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.vectors.labels import Labels
from graphbuild.vectors.narrow import narrowed
from graphbuild.vectors.stack import NARROW_TYPES
from graphbuild.vectors.table import Table

BLOCK_BYTES = 1 << 20


def write_rows(rows: Table, folder: Path, threads: Threads) -> FileEntry:
    """In the narrowest type that holds every value to the bit."""
    dtype = next((name for name in NARROW_TYPES if _holds(name, rows, threads)), "float64")
    spans = list(rows.spans(BLOCK_BYTES))

    def blocks() -> Iterator[np.ndarray]:
        for span in spans:
            block = rows.read(*span)
            yield block if dtype == block.dtype.name else cast(np.ndarray, narrowed(block, dtype))
            progress.advance()

    with FileDraft(folder, "rows") as file, Progress("Writing rows", len(spans)) as progress:
        file.add_rows("rows", blocks(), dtype, (rows.count, rows.width))
    return file.entry


def _holds(dtype: str, rows: Table, threads: Threads) -> bool:
    def holds(span: tuple[int, int]) -> bool:
        return narrowed(rows.read(*span), dtype) is not None

    if dtype == rows.stored:
        return True
    return holds((0, 16)) and all(threads.map(holds, list(rows.spans(BLOCK_BYTES))))


def write_ids(
    batches: Callable[[], Iterator[Ids]],
    count: int,
    kind: Kind,
    labels: Labels | None,
    folder: Path,
) -> FileEntry:
    """Integers as int64, and others as their bytes after the offsets of those."""
    size = 0

    def offsets() -> Iterator[np.ndarray]:
        nonlocal size
        yield np.zeros(1, np.int64)
        for ids in batches():
            yield ids.offsets[1:] + size
            size += len(ids.data)

    with FileDraft(folder, "ids") as file:
        if kind == Kind.INTEGER:
            file.add_rows("ids", (ids.data for ids in batches()), "int64", (count,))
        else:
            file.add_rows("offsets", offsets(), "int64", (count + 1,))
            file.add_rows("ids", (ids.data for ids in batches()), "uint8", (size,))
        if labels:
            keys = (labels.keys.read(*span) for span in labels.keys.spans())
            file.add_rows("labels", keys, "uint64", (count, labels.keys.width))
    return file.entry


def write_removed(rows: np.ndarray, folder: Path) -> FileEntry:
    with FileDraft(folder, "removed") as file:
        file.add("rows", np.sort(rows).astype(np.int32))
    return file.entry
