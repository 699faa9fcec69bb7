"""What is measured on an index before a method is chosen: sampled pairs, and sampled edges."""

from dataclasses import dataclass

import numpy as np

from graphbuild.backends.costs import Costs
from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.size import bytes_per_edge
from graphbuild.index.build import Index
from graphbuild.index.goal import Goal
from graphbuild.index.interval import Total
from graphbuild.index.nodes import NodeSample, crowding, draw, sample_nodes
from graphbuild.index.pairs import PairSample

FIRST_SAMPLE = 768  # Nodes. A sample grows while it is too vague and more is affordable.
SAMPLING_SHARE = 0.015  # Of the cost of filtering all pairs.
FREE_CYCLES = 4e8  # Always affordable.
PRECISION = 0.12  # Half the width of the interval of edges that is good enough.
ENOUGH_MISSES = 25  # Sampled edges among those that a recall target lets go,
FEWEST_MISSES = 5  # and the fewest that a plan may rest on; the audit catches a poor one.


@dataclass(frozen=True, eq=False)
class Sample:
    index: Index
    goal: Goal
    costs: Costs
    pairs: PairSample
    edges: NodeSample  # Some nodes, with their edges down to `threshold`.
    crowding: np.ndarray
    pair_gaps: np.ndarray  # Of random pairs, ascending.

    @property
    def threshold(self) -> float:
        return self.goal.sample_threshold

    @property
    def limit(self) -> int:
        return self.index.space.limit(self.threshold)

    @property
    def total(self) -> Total:
        """The edges of the whole graph."""
        return self.edges.total

    @property
    def shows_misses(self) -> bool:
        """Whether enough edges were sampled to see the few that the recall target lets go."""
        return self.edges.effective_edges * (1 - self.goal.recall) >= FEWEST_MISSES

    def share(self, high: int) -> float:
        """The share of all pairs that a CellRule with this `high` owns."""
        return int(np.searchsorted(self.pair_gaps, high, "right")) / max(1, len(self.pair_gaps))

    def edge_bytes(self, count: float) -> float:
        """The bytes an edge takes on disk in a graph like this one, were it to have `count`."""
        edges = self.edges
        degrees = edges.degrees[np.searchsorted(edges.nodes, edges.src)]
        degrees = degrees * count / max(1.0, self.total.estimate)
        return bytes_per_edge(Edges(edges.src, edges.dst, edges.scores), degrees, edges.counts)


def take_sample(index: Index, goal: Goal, resources: Resources) -> Sample:
    costs, rng, none = resources.backend.costs, goal.rng("pairs"), np.empty(0, np.int64)
    with resources.clock("plan"):
        pairs = PairSample.draw(index.vectors, goal.metric, rng)
        if not pairs.total:
            edges = NodeSample(none, none, 1.0, none, none, none, none, none)
            return Sample(index, goal, costs, pairs, edges, np.zeros(pairs.live, np.int32), none)
        crowd = crowding(index, goal.sample_threshold, resources)
        search = pairs.total * costs.pair(index.projection.width)
        search += index.candidates * costs.candidate(index.vectors.dim)
        affordable = int(max(SAMPLING_SHARE, FREE_CYCLES / search) * pairs.live / 2)
        edges = _sample_edges(index, goal, crowd, affordable, resources)
        left, right = pairs.some_pairs(min(20_000, (1 << 20) // index.projection.width), rng)
        gaps = np.sort(index.cells.gaps(index.space, pairs.nodes[left], pairs.nodes[right]))
    return Sample(index, goal, costs, pairs, edges, crowd, gaps)


def _sample_edges(
    index: Index, goal: Goal, crowd: np.ndarray, affordable: int, resources: Resources
) -> NodeSample:
    count, rng = max(128, min(FIRST_SAMPLE, affordable)), goal.rng("nodes")
    while True:
        drawn = draw(index.cells, crowd, count, rng)
        edges = sample_nodes(index, drawn, goal.sample_threshold, rng, resources)
        precise = edges.total.high - edges.total.low <= 2 * PRECISION * edges.total.estimate
        aimable = goal.recall == 1 or edges.effective_edges * (1 - goal.recall) >= ENOUGH_MISSES
        if edges.least_chance >= 1 or (precise and aimable) or 2 * count > affordable:
            return edges
        count = min(4 * count, affordable)
