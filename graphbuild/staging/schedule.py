"""Shares the inputs out among reading tasks, and foresees where each task's rows belong."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphbuild.execute.budget import THREAD_BYTES, Budget
from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.protocol import Executor
from graphbuild.progress import Progress
from graphbuild.sources.files import plain
from graphbuild.sources.files.file import File
from graphbuild.sources.files.shards import check_empty, check_order
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.tables.choice import with_columns
from graphbuild.staging.pieces import Item, ReadTask, Segment
from graphbuild.tuning import Tuning
from graphbuild.units import human_bytes

TASK_MEMORY = 48 << 20  # What a reading task holds, with room for Parquet's usual pages.
URL_COST = 128  # Opening a URL takes as long as opening this many local files.
UNSEEN_BYTES = 400_000_000  # A guess at what a file needs if its footer is too large to open.
MAX_COUNTED_AT_ONCE = 256  # The most files or stretches in one task, so that Ctrl-C stays quick.


def usual_bytes(budget: Budget) -> int:
    """The memory that staging uses, unless an input needs more to be read at all."""
    return min(budget.spare, budget.threads * THREAD_BYTES)


def readers(executor: Executor, budget: Budget, extra: int = 0, name: str = "") -> Executor:
    """The executor with as many threads as fit in the budget. Refuses if not even one does.

    Each thread needs `extra` bytes more than usual, for the input that is called `name`.
    """
    if not extra:
        return executor.limited(usual_bytes(budget) // TASK_MEMORY)
    cause = f"{name} has a page, footer or record that takes {human_bytes(extra)} to read"
    budget.take(0, TASK_MEMORY + extra, f"{cause}, so this needs")
    return executor.limited(budget.spare // (TASK_MEMORY + extra))


def find_spans(
    sides: Sequence[Sequence[Any]], options: ReadOptions, threads: Executor, budget: Budget
) -> list[list[Item]]:
    """Chooses the tables' columns, and returns the spans of each side in input order."""
    executor, step = readers(threads, budget), options.tuning.plain_bytes
    sources = list(itertools.chain(*sides))
    stretches = [plain.stretches(s, step) if isinstance(s, File) else [] for s in sources]
    counted = iter(_spread(plain.count, list(itertools.chain(*stretches)), executor))
    spans = [
        plain.spans(source, itertools.islice(counted, len(own)), step)
        if isinstance(source, File)
        else []
        for source, own in zip(sources, stretches, strict=True)
    ]
    others = [i for i, source in enumerate(sources) if not spans[i] and isinstance(source, File)]
    inspect = partial(File.inspect, options=options)
    seen = _spread(partial(_each, inspect), [sources[index] for index in others], executor)
    need, name = 0, ""
    for index, (format, own) in zip(others, seen, strict=True):
        sources[index] = replace(sources[index], format=format)
        need, name = max((need, name), (own, sources[index].name))
    executor = readers(threads, budget.expecting(TASK_MEMORY + need + UNSEEN_BYTES), need, name)
    rest = iter(sources)
    sides = with_columns([list(itertools.islice(rest, len(side))) for side in sides], options)
    for side in sides:
        check_empty(side, options)
        check_order(side, options)
    sources = list(itertools.chain(*sides))
    files = [sources[index] for index in others]
    found = _spread(partial(_each, partial(File.spans, options=options)), files, executor)
    for index, own in zip(others, found, strict=True):
        spans[index] = own
    each = iter(spans)
    return [
        [
            (index, source, span)
            for index, source in enumerate(side)
            for span in next(each) or ([] if isinstance(source, File) else source.spans(options))
        ]
        for side in sides
    ]


def plan_tasks(
    sides: list[list[Item]], matrix: Path, dtype: np.dtype, slots: int, tuning: Tuning
) -> list[ReadTask]:
    """Groups the spans into tasks. A task has sources of one class, as workers read only files.

    It writes straight into `matrix` if the records of all spans up to its own were counted.
    """
    tasks: list[ReadTask] = []
    start: int | None = 0
    for side, every in enumerate(sides):
        for _, run in itertools.groupby(every, lambda item: type(item[1])):
            items = list(run)
            sizes, counts = [item[2].size for item in items], [item[2].records for item in items]
            for first, last in itertools.pairwise(_cut(items, sizes, slots, tuning)):
                place = None
                if start is not None and None not in counts[first:last]:
                    place = Segment(matrix, dtype, start, sum(filter(None, counts[first:last])))
                start = place and place.start + place.rows
                size = sum(sizes[first:last])
                tasks.append(ReadTask(len(tasks), side, items[first:last], size, place))
    return tasks


def _spread(
    run: Callable[[list[Any]], list[Any]], items: list[Any], executor: Executor
) -> list[Any]:
    """Returns what `run(items)` would, with the items shared out among the threads."""
    step = min(MAX_COUNTED_AT_ONCE, len(items) // executor.slots + 1)
    parts = [items[start : start + step] for start in range(0, len(items), step)]
    with Progress("Counting records", len(parts)) as progress:
        return list(itertools.chain(*executor.map(run, parts, progress)))


def _each(look: Callable[[File], Any], files: list[File]) -> list[Any]:
    found = []
    for file in files:
        found.append(look(file))
        heartbeat(len(found) / len(files))
    return found


def _cut(items: list[Item], sizes: list[int], slots: int, tuning: Tuning) -> list[int]:
    """The bounds that cut the items into tasks of about equal cost, equally many for each slot."""
    opening = tuning.opening_bytes * (URL_COST if getattr(items[0][1], "remote", False) else 1)
    ends = np.cumsum(np.array(sizes, np.int64) + opening)
    total = int(ends[-1])
    rounds = -(-total // (slots * tuning.span_bytes))
    target = max(tuning.batch_bytes, -(-total // (slots * rounds)))
    return [0, *(np.flatnonzero(np.diff((ends - 1) // target)) + 1).tolist(), len(sizes)]
