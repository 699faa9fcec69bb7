"""More pairs than memory holds, sorted on disk and without repeats."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.threads import Threads
from graphbuild.progress import Progress
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.tasks import Task
from graphbuild.vectors.table import Table

MOST_NODES = 2**31  # A key holds two nodes, and below them a bit that is set if the pair is new.
MARK_EVERY = 128  # Of a sorted run's keys, so many lie between two that stay in memory.


@dataclass(frozen=True, eq=False)
class _Run:
    """Ascending keys in a table, from `start` to `stop`."""

    start: int
    stop: int
    marks: np.ndarray

    def between(self, table: Table, low: np.uint64, high: np.uint64) -> np.ndarray:
        first, last = (MARK_EVERY * int(self.marks.searchsorted(key)) for key in (low, high))
        keys = table.read(
            self.start + max(0, first - MARK_EVERY), min(self.start + last, self.stop)
        )
        return keys[slice(*keys[:, 0].searchsorted([low, high])), 0]


def sorted_lots(
    new: EdgeFiles, known: EdgeFiles, size: int, folder: Path, threads: Threads
) -> list[Table]:
    """The pairs of `new` that are not `known`, ascending, in tables of about `size` at most.

    A table's row is (src, dst).
    """
    keys = Table.create(folder / "runs", np.uint64, new.count + known.count, 1)
    runs = [*_runs(known, 0, keys, 0, size, threads)]
    runs += _runs(new, 1, keys, known.count, size, threads)
    marks = np.sort(np.concatenate([np.empty(0, np.uint64), *(run.marks for run in runs)]))
    step = max(1, size // MARK_EVERY)
    cuts = marks[step::step] & ~np.uint64(1)  # So a pair's repeats are all in one lot.
    bounds = np.unique(np.concatenate([np.array([0, 2**64 - 1], np.uint64), cuts]))

    def merged(number: int) -> Table:
        low, high = bounds[number : number + 2]
        lot = np.concatenate([marks[:0], *(run.between(keys, low, high) for run in runs)])
        lot.sort()
        wanted = (lot & np.uint64(1)).astype(bool)
        lot >>= np.uint64(1)
        wanted[1:] &= lot[1:] != lot[:-1]
        ends = lot.compress(wanted).view(np.int32).reshape(-1, 2)
        table = Table.create(folder / f"lot-{number}", np.int32, *ends.shape)
        table.write(0, np.stack([ends[:, 1], ends[:, 0]], axis=1))
        return table

    with Progress("Merging candidates", len(bounds) - 1) as progress:
        lots = threads.map(merged, range(len(bounds) - 1), progress)
    keys.path.unlink()
    return [lot for lot in lots if lot.count]


def _runs(
    pairs: EdgeFiles, bit: int, table: Table, start: int, size: int, threads: Threads
) -> Iterator[_Run]:
    starts = start + np.cumsum(pairs.sizes) - pairs.sizes

    def sort(task: Task) -> list[_Run]:
        runs, at = list[_Run](), int(starts[task.begin])
        keys, held = np.empty(min(size, pairs.sizes[task.begin : task.end].sum()), np.uint64), 0

        def flush() -> None:
            nonlocal at, held
            (run := keys[:held]).sort()
            table.write(at, run)
            runs.append(_Run(at, at + held, run[::MARK_EVERY].copy()))
            at, held = at + held, 0
            heartbeat()

        for src, dst, _ in pairs.read(task, weights=False):
            found = src.astype(np.uint64) << np.uint64(33) | np.uint64(bit)
            found |= dst.astype(np.uint64) << np.uint64(1)
            while len(found):
                some, found = np.split(found, [len(keys) - held])
                keys[held : held + len(some)], held = some, held + len(some)
                if held == len(keys):
                    flush()
        if held:
            flush()
        return runs

    tasks = pairs.tasks(target=size)
    with Progress("Sorting candidates", len(tasks)) as progress:
        for runs in threads.map(sort, tasks, progress):
            yield from runs
