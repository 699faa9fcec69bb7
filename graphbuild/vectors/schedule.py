"""Shares the inputs out among reading tasks, and foresees where each task's rows belong."""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from graphbuild.execute.protocol import Executor
from graphbuild.execute.pulse import pulse
from graphbuild.progress import Progress
from graphbuild.sources.batch import Source, Span
from graphbuild.sources.file import File
from graphbuild.sources.options import ReadOptions
from graphbuild.vectors.pieces import Reading, Segment

MIN_TASK_BYTES = 4 << 20
MAX_TASK_BYTES = 1 << 30
FILE_COST_BYTES = 64 << 10  # Opening a file takes as long as reading this much.
TASKS_PER_SLOT = 8

Item = tuple[int, Source, Span]


def survey(
    sides: Sequence[Sequence[Source]], options: ReadOptions, executor: Executor
) -> list[list[Item]]:
    """Each side's spans, in order."""
    files = [source for side in sides for source in side if isinstance(source, File)]
    bounds = _cut([file.size for file in files], executor.slots)
    groups = [files[start:stop] for start, stop in itertools.pairwise(bounds)]
    with Progress("Counting records", len(files), "files") as progress:
        results = executor.map(partial(_spans, options), groups, progress, list(map(len, groups)))
    found = itertools.chain.from_iterable(results)
    return [
        [
            (index, source, span)
            for index, source in enumerate(side)
            for span in (next(found) if isinstance(source, File) else source.spans(options))
        ]
        for side in sides
    ]


def plan_readings(
    sides: list[list[Item]], matrix: Path, dtype: np.dtype, slots: int
) -> list[Reading]:
    """A task has a place in `matrix` if the records of all spans up to its own were counted.

    A task holds only files, or only sources that live in the caller.
    """
    tasks: list[Reading] = []
    start: int | None = 0
    for side, items in enumerate(sides):
        for _, run in itertools.groupby(items, lambda item: isinstance(item[1], File)):
            spans = list(run)
            bounds = _cut([span.size for _, _, span in spans], slots)
            for first, last in itertools.pairwise(bounds):
                counts = [span.records for _, _, span in spans[first:last]]
                place = None
                if start is not None and None not in counts:
                    place = Segment(matrix, dtype, start, sum(filter(None, counts)))
                start = place and place.start + place.rows
                tasks.append(Reading(len(tasks), side, spans[first:last], place))
    return tasks


def _spans(options: ReadOptions, files: list[File]) -> list[list[Span]]:
    found = []
    for file in files:
        found.append(file.spans(options))
        pulse(len(found) / len(files))
    return found


def _cut(sizes: list[int], slots: int) -> list[int]:
    """The bounds of runs of about equal cost, several for each slot."""
    ends = np.cumsum(np.array(sizes, np.int64) + FILE_COST_BYTES)
    if not len(ends):
        return [0]
    target = min(MAX_TASK_BYTES, max(MIN_TASK_BYTES, ends[-1] // (TASKS_PER_SLOT * slots)))
    return [0, *(np.flatnonzero(np.diff(ends // target)) + 1).tolist(), len(sizes)]
