"""What is measured on an index before a method is chosen: sampled pairs, and sampled edges."""

from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.costs import Costs
from graphbuild.backends.protocol import Backend
from graphbuild.backends.resources import Resources
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges
from graphbuild.graph.size import bytes_per_edge
from graphbuild.index.build import Index
from graphbuild.index.goal import Goal
from graphbuild.index.guess import Guess
from graphbuild.index.interval import Total
from graphbuild.index.nodes import NodeSample, crowding, draw, sample_near_misses, sample_nodes
from graphbuild.index.pairs import PairSample

FIRST_SAMPLE = 768  # Nodes. A sample grows while it is too vague and more is affordable.
SAMPLING_SHARE = 0.06  # Of what the search is guessed to cost.
NEAR_NODES = 256  # The most, and
NEAR_PAIRS = 50_000  # the candidates that are enough, in a sample of near misses.
FREE_CYCLES = 4e8  # Always affordable.
PRECISION = 0.12  # Half the width of the interval of edges that is good enough.
ENOUGH_MISSES = 25  # Sampled edges among those that a recall target lets go,
FEWEST_MISSES = 5  # and the fewest that a plan may rest on; the audit catches a poor one.


@dataclass(frozen=True, eq=False)
class Sample:
    index: Index
    goal: Goal
    costs: Costs  # Of the back end that will search.
    host: Backend  # With `threads`, for what a method measures on the sample.
    threads: Threads
    pairs: PairSample
    edges: NodeSample  # Some nodes, with their edges down to `threshold`.
    near: NodeSample  # Others, with their near misses: the candidates that are not edges.
    near_unrefined: NodeSample  # The same without fine codes, if the goal may need LSH.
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
    def candidates(self) -> float:
        """The pairs that an exact search would score."""
        return float(self.edges.counts.sum() + self.near.counts.sum())

    @property
    def refining(self) -> float:
        """The cycles that an exact search would spend on fine codes."""
        each = self.costs.refining(self.index.vectors.dim) * bool(self.index.space.fine)
        return self.index.candidates * each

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
    costs = resources.backend.costs.for_rows(index.vectors.rows, goal.metric)
    rng, none = goal.rng("pairs"), np.empty(0, np.int64)
    with resources.clock("plan"):
        pairs = PairSample.draw(index.vectors, goal.metric, rng)
        basis = index, goal, costs, resources.backend.host, resources.threads, pairs
        if not pairs.total or (goal.k and not goal.hash):  # Such lists are sampled as lists.
            edges = NodeSample(none, none, 1.0, none, none, none, none, none)
            crowd = np.zeros(pairs.live, np.int32)
            return Sample(*basis, edges, edges, edges, crowd, _pair_gaps(index, pairs, rng))
        # A complete update knows most of its edges already, so a small uniform sample will do.
        rough, crowd = goal.searched < 1 and goal.recall == 1, np.zeros(pairs.live, np.int32)
        crowd = crowd if rough else crowding(index, goal.sample_threshold, resources)
        search = pairs.total * costs.pair(index.projection.width)
        search += index.candidates * costs.candidate(index.vectors.dim)
        cycles = max(
            FREE_CYCLES, SAMPLING_SHARE * min(search / 4, Guess.of(pairs, goal).cycles(costs))
        )
        affordable = 0 if rough else int(cycles / search * pairs.live / 2)
        edges = _sample_edges(index, goal, crowd, affordable, resources)
        near = unrefined = _sample_near(index, goal, crowd, resources)
        if index.space.fine and goal.planes(index.vectors.dim):
            plain = replace(index, space=replace(index.space, fine=None))
            unrefined = _sample_near(plain, goal, crowd, resources)
        return Sample(*basis, edges, near, unrefined, crowd, _pair_gaps(index, pairs, rng))


def _pair_gaps(index: Index, pairs: PairSample, rng: np.random.Generator) -> np.ndarray:
    if not pairs.total:
        return np.empty(0, np.int64)
    left, right = pairs.some_pairs(min(20_000, (1 << 20) // index.projection.width), rng)
    return np.sort(index.cells.gaps(index.space, pairs.nodes[left], pairs.nodes[right]))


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


def _sample_near(index: Index, goal: Goal, crowd: np.ndarray, resources: Resources) -> NodeSample:
    count = int(np.clip(NEAR_PAIRS * len(crowd) / (1 + 2 * index.candidates), 48, NEAR_NODES))
    rng = goal.rng("near")
    drawn = draw(index.cells, crowd, count, rng)
    return sample_near_misses(index, drawn, goal.sample_threshold, rng, resources)
