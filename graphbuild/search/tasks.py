"""Tasks of about equal cost, which are the unit of parallel work and of a resume."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.tuning import Tuning

LARGEST_TASK = 4e10  # In cycles. Above this, a killed build loses too much.

Tally = dict[str, float]  # Each kernel's seconds, and the pairs scored.
Produce = Callable[["Task", Tally], Iterator[Edges]]  # Gives a task's edges, with scores.


@dataclass(frozen=True)
class Task:
    """A range of groups, nodes or files. Groups meet only every `pieces`-th of their partners."""

    round: int
    begin: int
    end: int
    piece: int
    pieces: int
    cost: float

    @property
    def name(self) -> str:
        piece = f"-{self.piece}of{self.pieces}" if self.pieces > 1 else ""
        return f"{self.round:03d}-{self.begin:06d}-{self.end:06d}{piece}"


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


def even_tasks(count: int, cycles: float, target: float) -> list[Task]:
    """Shares out `count` nodes that all cost the same. An odd task would keep one core waiting."""
    tasks = 1 if cycles <= target else 2 * max(1, round(cycles / target / 2))
    ends = np.linspace(0, count, 1 + min(count, tasks))
    bounds = pairwise(ends.astype(int).tolist())
    return [Task(0, begin, end, 0, 1, cycles * (end - begin) / count) for begin, end in bounds]
