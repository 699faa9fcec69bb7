"""The task, and how a list of groups is cut into tasks of about equal cost."""

import math
from dataclasses import dataclass

import numpy as np

from graphbuild.tuning import Tuning

LARGEST_TASK = 4e10  # In cycles. Above this, a killed build loses too much.
LISTS = "x"  # Begins the names of the tasks that make lists of neighbours.


@dataclass(frozen=True)
class Task:
    """Left groups `begin` to `end` of one round, against every `pieces`-th of their partners."""

    round: int
    begin: int
    end: int
    piece: int
    pieces: int
    cost: float
    kind: str = "r"  # Begins its name: this, which a method may add to, or LISTS.

    @property
    def name(self) -> str:
        piece = f"-{self.piece}of{self.pieces}" if self.pieces > 1 else ""
        return f"{self.kind}{self.round:03d}-{self.begin:06d}-{self.end:06d}{piece}"


def task_cost(total: float, tuning: Tuning) -> float:
    """What each task should cost in a build of this many cycles."""
    return min(max(total / tuning.tasks, tuning.smallest_task), LARGEST_TASK)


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
