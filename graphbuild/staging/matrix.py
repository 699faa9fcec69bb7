"""Joins the pieces' rows into one matrix. Usually they were written in place, and nothing moves."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.protocol import Executor
from graphbuild.progress import Progress
from graphbuild.sources.records.batch import as_floats
from graphbuild.staging.pieces import Segment
from graphbuild.tuning import Tuning
from graphbuild.vectors.shared_file import SharedFile
from graphbuild.vectors.table import Table

SideRows = tuple[list[Segment], np.ndarray | None]  # A set's rows, and a mask of those to drop.


class Copy(NamedTuple):
    source: Segment
    dropped: np.ndarray | None  # Packed bits.
    start: int


def assemble(sides: Sequence[SideRows], target: Table, executor: Executor, tuning: Tuning) -> None:
    """Writes the segments' rows, without the dropped ones, to the file of `target`."""
    segments = [segment for side, _ in sides for segment in side]
    if segments and all(dropped is None for _, dropped in sides) and _in_place(segments, target):
        os.truncate(segments[0].path, target.nbytes)
        os.replace(segments[0].path, target.path)
        return
    file = SharedFile.create(target.path, target.nbytes)
    copies = list(_copies(sides, tuning.span_bytes // 2 // max(1, target.row_bytes)))
    costs = [copy.source.rows for copy in copies]
    with Progress("Assembling vectors", sum(costs), "rows") as progress:
        executor.map(partial(_copy, target, file, tuning.batch_bytes), copies, progress, costs)


def _in_place(segments: list[Segment], target: Table) -> bool:
    path = segments[0].path
    start = 0
    for segment in segments:
        if (segment.path, segment.dtype, segment.start) != (path, target.dtype, start):
            return False
        start += segment.rows
    return True


def _copies(sides: Sequence[SideRows], step: int) -> Iterator[Copy]:
    start = 0
    for segments, dropped in sides:
        row = 0
        for segment in segments:
            for skip in range(0, segment.rows, step):
                rows = min(step, segment.rows - skip)
                mask = None if dropped is None else dropped[row : row + rows]
                source = segment._replace(start=segment.start + skip, rows=rows)
                yield Copy(source, None if mask is None else np.packbits(mask), start)
                row += rows
                start += rows - (0 if mask is None else int(mask.sum()))


def _copy(target: Table, file: SharedFile, block_bytes: int, copy: Copy) -> None:
    path, dtype, first, count = copy.source
    source = Table(path, dtype, first + count, target.width)
    keep = None if copy.dropped is None else np.unpackbits(copy.dropped, count=count) == 0
    start, step = copy.start, max(1, block_bytes // target.row_bytes)
    for done in range(0, count, step):
        rows = source.read(first + done, first + done + step)
        rows = rows if keep is None else rows[keep[done : done + step]]
        if dtype != target.dtype:
            rows = as_floats(rows).astype(target.dtype, copy=False).reshape(rows.shape)
        file.write(start * target.row_bytes, rows.view(np.uint8))
        start += len(rows)
        heartbeat(done / count)
