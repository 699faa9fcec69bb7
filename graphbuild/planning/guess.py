"""Rough costs of a search, for the choices that come before any edge is sampled.

A poor guess makes a build slower, and never loses an edge.
"""

import math
from dataclasses import dataclass

from graphbuild.backends.costs import Costs
from graphbuild.index.index import USUAL_WIDTH
from graphbuild.index.pairs import PairSample
from graphbuild.search.goal import Goal

FEW_FOR_LSH = 500_000  # Up to here LSH gains little, and cells often beat their guess by far.
# LSH's cycles at any size: to choose a hash and make finer cells, and then for its rounds' files.
PROPOSING, STARTING = 2.5e9, 1.5e9


@dataclass(frozen=True)
class Guess:
    live: int
    block: int
    total: float  # The pairs to be searched.
    dim: int
    radius: float  # The threshold's distance between two points.
    angle: float  # Its square over a centred point's mean square; 2 would link random rows.
    walks: bool  # Whether the search may go cell by cell,
    hashes: bool  # and whether it may be the planner's LSH.

    @classmethod
    def of(cls, pairs: PairSample, goal: Goal) -> "Guess":
        radius = goal.radius
        angle = min(2.0, radius**2 / max(1e-12, pairs.spread))
        hashes = goal.planes(len(pairs.centre)) > 0 and goal.searched == 1
        hashes &= not (goal.hash or goal.has_lists)
        walks = not hashes or goal.method == "auto"
        hashes = hashes and (not walks or pairs.live > FEW_FOR_LSH)
        total = pairs.total * goal.searched
        return cls(pairs.live, pairs.block, total, len(pairs.centre), radius, angle, walks, hashes)

    @property
    def width(self) -> int:
        """The width of a code that lets few pairs through."""
        return math.ceil(self.dim * min(1.0, 0.45 * self.angle + 1e-9) / 16) * 16

    def hashing(self, width: int, costs: Costs) -> float:
        """The cycles of LSH before scoring, at a recall near 0.99; infinite if it is ruled out."""
        if not self.hashes:
            return math.inf
        pairs = min(3 * self.total, max(90, 27 * math.exp(6 * self.angle)) * self.live**1.3)
        each = (costs.pair(width) + costs.pair(USUAL_WIDTH)) / 2  # Half of it is not filtering.
        return pairs * each + PROPOSING + STARTING

    def cycles(self, costs: Costs) -> float:
        """The cost of the whole search."""
        walking = self.total * min(1.0, self.angle) * costs.pair(self.width)
        return min(walking, self.hashing(USUAL_WIDTH, costs))
