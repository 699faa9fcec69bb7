"""The task, and how a list of groups is cut into tasks of about equal cost."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from graphbuild.backends.protocol import GROUP_ROWS, Tiles

SMALLEST_TASK = 2e8  # Cycles. Below this, a task's own file and record cost too much;
LARGEST_TASK = 4e10  # above this, a killed build loses too much.
TASKS = 128
LISTS = "x"  # Begins the names of the tasks that make lists of neighbours.
GROUP_BYTES = 6 << 20  # Of one group's unit rows.


@dataclass(frozen=True)
class Task:
    """Left groups `begin` to `end` of one round, against every `pieces`-th of their partners."""

    round: int
    begin: int
    end: int
    piece: int
    pieces: int
    cost: float
    kind: str = "r"  # Or LISTS.

    @property
    def name(self) -> str:
        piece = f"-{self.piece}of{self.pieces}" if self.pieces > 1 else ""
        return f"{self.kind}{self.round:03d}-{self.begin:06d}-{self.end:06d}{piece}"


class Blocking(Protocol):
    """One method's tasks. It is picklable, and nothing in it depends on threads or memory."""

    @property
    def tasks(self) -> list[Task]: ...

    def tiles(self, task: Task) -> Tiles: ...


def task_cost(total: float) -> float:
    """What each task should cost in a build of this many cycles."""
    return min(max(total / TASKS, SMALLEST_TASK), LARGEST_TASK)


def cut(round: int, costs: np.ndarray, partners: np.ndarray, target: float) -> list[Task]:
    """Runs of cheap groups share a task; a costly group is split among its partners."""
    tasks = []
    through = np.cumsum(costs)
    begin, spent = 0, 0.0
    while begin < len(costs):
        end = max(begin + 1, int(np.searchsorted(through, spent + target, "right")))
        cost, most = float(through[end - 1]) - spent, int(partners[begin:end].max())
        pieces = min(most, max(1, math.floor(cost / target + 0.5)))
        tasks += [Task(round, begin, end, piece, pieces, cost / pieces) for piece in range(pieces)]
        begin, spent = end, spent + cost
    return tasks


def group_rows(dim: int) -> int:
    return max(16, min(GROUP_ROWS, GROUP_BYTES // max(1, 4 * dim)))


def split_runs(starts: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Splits runs evenly into groups of 1 to `most` rows: their starts, and the run of each."""
    sizes = np.diff(starts)
    counts = -(-sizes // most)
    run = np.repeat(np.arange(len(sizes)), counts)
    within = np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
    return np.append(starts[run] + within * sizes[run] // counts[run], starts[-1]), run
