"""`exact` and `cells`: every cell meets every later one, as far as a reach allows.

With the reach at the filter's own limit, nothing is lost and the method is `exact`.
"""

from dataclasses import dataclass

import numpy as np

from graphbuild.backends.protocol import CellRule, Tiles
from graphbuild.blocking import costs
from graphbuild.blocking.layout import Layout
from graphbuild.blocking.tasks import Task, cut, task_cost

UNPRUNED = 0.8  # Where the bound leaves more of the pairs than this, applying it is a loss.


@dataclass(frozen=True, eq=False)
class CellBlocking:
    layout: Layout
    threshold: float
    rules: list[CellRule | None]  # One for each round; a later round reaches further.
    tasks: list[Task]

    def tiles(self, task: Task) -> Tiles:
        first, last = later_partners(self.layout)
        last[: task.begin] = last[task.end :] = 0
        first = np.minimum(first + task.piece, last)
        groups, rule = self.layout.groups, self.rules[task.round]
        return Tiles(groups, groups, first, last, self.threshold, rule, task.pieces)


def later_partners(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of groups once: the lower one meets the higher."""
    groups = np.arange(len(layout.groups))
    first, last = layout.partners(groups)
    return np.minimum(np.maximum(first, groups), last), last


def filter_costs(layout: Layout, share: float, bounded: bool) -> np.ndarray:
    """Each group's cycles, where the bound leaves `share` of the pairs."""
    first, last = later_partners(layout)
    width, sizes = layout.centroids.shape[1], layout.sizes.astype(float)
    columns = layout.groups.starts[last] - layout.groups.starts[first]
    pairs = sizes * (columns - (first == np.arange(len(sizes))) * sizes / 2)
    if not bounded:
        return pairs * costs.pair(width)
    placed = sizes * (last - first) + columns
    return pairs * share * costs.pair(width) + placed * costs.row_and_cell(width, share)


def cell_tasks(layout: Layout, round: int, group_costs: np.ndarray) -> list[Task]:
    first, last = later_partners(layout)
    return cut(round, group_costs, last - first, task_cost(float(group_costs.sum())))
