"""Whether approximate lists come from leaves, and the sizes and costs of each step of that."""

import math
from typing import NamedTuple

import numpy as np

from graphbuild.backends.costs import Costs
from graphbuild.index.cells import MOST_FLAT
from graphbuild.index.index import MOST_FAN
from graphbuild.native import _cpu
from graphbuild.planning.guess import Guess
from graphbuild.planning.poor_lists import strata
from graphbuild.search.doubts import alike
from graphbuild.search.goal import Goal
from graphbuild.search.shortlists import MOST_POSITIONS, shortlist_size
from graphbuild.search.tiles.leaves import LEAF_FAN, Leaves
from graphbuild.search.tiles.local_join import LOTS, LocalJoin
from graphbuild.search.tiles.probes import Probes
from graphbuild.sides import Sides

PLAIN_DIM = 4096  # Up to here a code has every dimension, as projecting costs more than it saves.
FEWEST_ROWS = 3000  # Among fewer, exact lists take no longer.
FEWEST_ON_DEVICE = 100_000  # Among fewer, a GPU's sweep is priced no higher.
CELLS_PER_ROOT = 0.9
FIRST_LEAF, LEAF_GROWTH = 160, 4
LEAST_FAN, EASY = 4, 0.1  # A node is in a cell fewer for each such share that may be missed.
WHOLE_CELLS = 2  # And in so many fewer where a cell is one leaf.
LONG_LIST = 128  # A longer shortlist is dear to look at, so its leaves are few and large.
UNEVEN = 1.7  # The mean size of a node's cell or leaf, over that of all.
LONGEST_LINKS = 32  # A join's cost grows with the square of its links.
USUAL_ROUNDS = 1.5  # Of joins, for forecasts.
# A stratum's first probes cost as much as comparing so many rows with all nodes. But each row meets
# at least a share of the nodes, or a number of them.
PROBED_ROWS, PROBED_SHARE, PROBED_NODES = 128, 1 / 32, 32_000


class Shape(NamedTuple):
    """What the cost of leaves and joins depends on."""

    owners: int
    listed: int
    two_sets: bool
    k: int
    width: int
    allowed: float  # The share of the entries that may be missed.
    costs: Costs

    @classmethod
    def of(cls, sides: Sides, goal: Goal, width: int, costs: Costs) -> "Shape":
        k, sets = min(goal.k, max(1, sides.count - 1)), (len(sides.left), len(sides.right))
        costs = costs.for_lists(sides.count, width, shortlist_size(k))
        return cls(*sets, sides.are_two, k, width, 1 - goal.recall, costs)

    @property
    def joins(self) -> bool:
        """Joins need lists for a second set too, which pays only if the first is about as large."""
        return 3 * self.owners >= self.listed

    @property
    def size(self) -> int:
        return shortlist_size(self.k)

    @property
    def cells(self) -> int:
        return cells_for(self.listed)

    def rows(self, listed: float) -> float:
        """The members of a search that lists so many rows."""
        return self.owners + self.two_sets * (self.listed if self.joins else listed)

    def all_pairs(self, longest: float = 1.0) -> Leaves:
        listed = self.listed * longest
        pairs = listed * (self.owners if self.two_sets else self.owners - listed / 2)
        cycles = self.costs.meeting(pairs, pairs / 256, self.width, self.size)
        return Leaves(cycles, longest=longest, both_ask=False)

    def leaves(self, leaf: int, longest: float = 1.0) -> Leaves:
        """Or all pairs, if those cost little more."""
        listed, rows = self.listed * longest, self.rows(self.listed * longest)
        fan = int(np.clip(round(math.log2(max(1.0, listed))) - 12, LEAST_FAN, MOST_FAN))
        fan = min(MOST_FAN, fan + (self.size > LONG_LIST) - min(2, int(self.allowed / EASY + 1e-9)))
        fan = max(2, fan - WHOLE_CELLS * self.costs.KEEPS_LISTS)
        cells = max(2, cells_for(listed))
        if longest < 1:
            cells = max(2, min(cells, int(listed * fan / leaf)))
        members = listed * fan / cells
        visits, pairs = rows * fan, rows * (cells + fan * members * UNEVEN / 2)
        if members > (LEAF_FAN + 1) * leaf and not self.costs.KEEPS_LISTS:
            visits *= LEAF_FAN
            pairs = rows * cells + visits * UNEVEN * (members / leaf + leaf / 2)
        cycles = self.costs.meeting(pairs, 2 * visits, self.width, self.size)
        if 2.5 * cycles > (whole := self.all_pairs(longest)).cycles:
            return whole
        return Leaves(cycles, cells, fan, leaf, longest, self.joins)

    def first_leaves(self) -> Leaves:
        return self.leaves(8 * self.size if self.size > LONG_LIST else FIRST_LEAF)

    def join(self, round: int = 0, begin: int = 0, end: int = LOTS) -> LocalJoin:
        links = min(self.size, max(LONGEST_LINKS, self.size // 5))
        visits = self.rows(self.listed) * 1.6 * links * (end - begin) / LOTS
        cycles = self.costs.meeting(visits * 1.3 * links, visits, self.width, self.size)
        return LocalJoin(cycles, links, round, begin, end)

    def probes(self, lists: int, earlier: list[Probes]) -> Probes | None:
        """For so many of the loosest lists. None if they have met every node."""
        ends, least = [*strata(lists - 1), lists], min(PROBED_SHARE, PROBED_NODES / self.listed)
        firsts, before = np.append(0, ends[:-1]), np.zeros(len(ends))
        for probes in earlier:
            met = np.append(probes.shares, 0)[np.searchsorted(probes.ends, firsts, "right")]
            before = np.maximum(before, met)
        if before[-1] == 1 or not lists:
            return None
        shares = np.maximum(np.maximum(PROBED_ROWS / np.array(ends), least), LEAF_GROWTH * before)
        return self.probing(ends, np.where(shares > 0.5, 1.0, shares) * (before < 1))

    def probing(self, ends: list[int], shares: np.ndarray) -> Probes:
        pairs = float(np.diff(ends, prepend=0) @ shares) * self.listed
        members = self.listed + pairs * self.cells / self.listed
        return Probes(
            self.costs.meeting(pairs, members, self.width, self.size), ends, shares.tolist()
        )

    def usual_cycles(self) -> float:
        """Of all the steps, on data that is neither easy nor hard."""
        first = self.first_leaves()
        later = USUAL_ROUNDS * self.join().cycles if self.joins else 2 * first.cycles
        return first.cycles + later * (first.cells != 1)


def cells_for(rows: float) -> int:
    return max(1, min(int(CELLS_PER_ROOT * rows**0.5), MOST_FLAT))


def may_use_leaves(goal: Goal, sides: Sides, rows: int, costs: Costs) -> bool:
    asked = goal.is_directed and goal.recall < 1 and goal.method != "lsh" and not goal.hash
    fits = rows <= MOST_POSITIONS and shortlist_size(min(goal.k, rows)) <= _cpu.LONGEST_SHORTLIST
    wanted = min(rows, len(sides.right)) >= (FEWEST_ON_DEVICE if costs.KEEPS_LISTS else FEWEST_ROWS)
    fits &= not goal.rules  # A meeting knows no labels.
    return asked and fits and (wanted if goal.tuning.leaves is None else goal.tuning.leaves)


def leaves_pay(shape: Shape, guess: Guess, goal: Goal, unit: float) -> bool:
    """Before there is an index. `unit` is about the distance that a code has as 1."""
    if goal.tuning.leaves:
        return True
    by_distance = goal.metric.ranks_by_distance  # If not, a narrow sweep gains little.
    if by_distance and np.median(goal.kth.radii / max(unit, 1e-30)) ** 2 < 2 * alike(shape.width):
        return False
    if np.mean(goal.kth.scores <= goal.threshold) > 0.5:  # The threshold prunes for a sweep.
        return shape.usual_cycles() < guess.cycles(shape.costs) / 2
    return shape.joins or not by_distance
