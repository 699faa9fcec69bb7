"""What is measured on an index before a method is chosen: sampled pairs, and sampled edges."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.size import bytes_per_edge
from graphbuild.index.blocks import PACKED_ROWS
from graphbuild.index.copies import Targets, list_targets
from graphbuild.index.index import Index
from graphbuild.index.pairs import PairSample
from graphbuild.lazy import lazy
from graphbuild.planning.draws import crowding, draw
from graphbuild.planning.guess import Guess
from graphbuild.planning.prices import Prices
from graphbuild.search.collectors.samples import NodeSample, sample_edges
from graphbuild.search.goal import Goal
from graphbuild.search.interval import Draw, Total
from graphbuild.search.ranker import Ranker
from graphbuild.search.tiles.sweep import Sweep

FIRST_SAMPLE = 768  # Nodes. A sample grows while it is too vague and more is affordable.
SAMPLING_SHARE = 0.06  # Of what the search is guessed to cost.
NEAR_NODES = 256  # The most, and
NEAR_PAIRS = 50_000  # the candidates that are enough, in a sample of near misses.
FREE_CYCLES = 4e8  # Always affordable.
LONE_CYCLES, LONE_ROWS = 300, 512  # For each row of a block, up to so many.
PRECISION = 0.12  # Half the width of the interval of edges that is good enough.
ENOUGH_MISSES = 25  # Sampled edges among those that a recall target lets go,
FEWEST_MISSES = 5  # and the fewest that a plan may rest on; the audit catches a poor one.


@dataclass(frozen=True, eq=False)
class Sample:
    index: Index
    goal: Goal
    resources: Resources
    prices: Prices
    pairs: PairSample
    passing: float  # The pairs that are expected to pass the filter, before any fine codes.
    targets: Targets | None  # What lists are searched among, if not all the cells.
    edges: NodeSample  # Some nodes, with their edges down to `threshold`.
    near: NodeSample  # Others, with their near misses: the candidates that are not edges.
    near_unrefined: NodeSample  # The near misses without fine codes, if the goal may need LSH.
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
    def refined(self) -> float:
        """The pairs whose fine codes an exact search would compare."""
        return self.passing * bool(self.index.space.fine)

    @property
    def owners(self) -> np.ndarray:
        """The nodes that have a list, by cell. Of two sets, only the first has directed ones."""
        cells = self.index.cells
        return cells.groups.nodes[cells.sides[0] if self.goal.is_directed else slice(None)]

    @lazy
    def list_crowding(self) -> np.ndarray:
        """`crowding` at the threshold itself, which only an audit of lists needs."""
        return crowding(self.index, self.goal.threshold, self.resources)

    @property
    def list_sweep(self) -> Sweep:
        """The exact tiles for lists."""
        return Sweep(share=self.share(int(self.index.space.limits(self.goal.radius))))

    @property
    def ranker(self) -> Ranker:
        goal, space, lowest = self.goal, self.index.space, self.goal.metric.lowest
        most = min(goal.longest_list, max(1, self.pairs.live - 1))
        threshold, least = goal.threshold, min(goal.min_neighbors, most)
        if least == most:
            threshold, least = lowest, 0
        elif threshold <= lowest and goal.recall < 1:
            least = most  # With no threshold, a list is never left short.
        exact = partial(
            self.list_sweep.offers, self.resources.backend, space, self.index.cells, None
        )
        return Ranker(space, threshold, most, least, exact, self.targets, goal.tuning.list_entries)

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
        degrees = edges.degrees[np.searchsorted(edges.drawn.nodes, edges.src)]
        degrees = degrees * count / max(1.0, self.total.estimate)
        return bytes_per_edge(Edges(edges.src, edges.dst, edges.scores), degrees, edges.counts)


def take_sample(index: Index, passing: float, goal: Goal, resources: Resources) -> Sample:
    vectors, rng, none = index.vectors, goal.rng("pairs"), np.empty(0, np.int64)
    with resources.clock("plan"):
        pairs, costs = PairSample.draw(vectors, goal.metric, rng), resources.backend.costs
        costs, targets = costs.for_rows(vectors.rows, goal.metric), None
        prices = Prices(costs, pairs.live, vectors.dim, index.projection.width)
        if goal.has_lists:
            targets = list_targets(index.cells, index.space, goal.longest_list, resources)
        empty = NodeSample(Draw(none, none, 1.0), none, none, none, none, none)
        measured = (
            empty,
            empty,
            empty,
            np.zeros(pairs.live, np.int32),
            _pair_gaps(index, pairs, rng),
        )
        sample = Sample(index, goal, resources, prices, pairs, passing, targets, *measured)
        if not pairs.total or (goal.k and not goal.hash):  # Such lists are sampled as lists.
            return sample

        affordable = 0
        # A complete update knows most of its edges already, so a small uniform sample will do.
        if goal.searched == 1 or goal.recall < 1:
            sample = replace(sample, crowding=crowding(index, sample.threshold, resources))
            search = prices(pairs=pairs.total) + passing * costs.candidate(vectors.dim)
            guess = min(search / 4, Guess.of(pairs, goal).cycles(costs))
            each = 2 * search / pairs.live
            if index.cells.blocks:  # There a sampled node is mostly alone in its tiles.
                each += LONE_CYCLES * max(PACKED_ROWS, min(pairs.block, LONE_ROWS))
            affordable = int(max(FREE_CYCLES, SAMPLING_SHARE * guess) / each)
        edges = _sample_edges(sample, affordable)
        near = unrefined = empty if vectors.rows.sparse else _sample_near(sample, index)
        if index.space.fine and goal.planes(vectors.dim):
            unrefined = _sample_near(sample, replace(index, space=replace(index.space, fine=None)))
        return replace(sample, edges=edges, near=near, near_unrefined=unrefined)


def _pair_gaps(index: Index, pairs: PairSample, rng: np.random.Generator) -> np.ndarray:
    if not pairs.total:
        return np.empty(0, np.int64)
    left, right = pairs.some_pairs(min(20_000, (1 << 20) // index.projection.width), rng)
    return np.sort(index.cells.gaps(index.space, pairs.nodes[left], pairs.nodes[right]))


def _sample_edges(sample: Sample, affordable: int) -> NodeSample:
    index, goal, count = sample.index, sample.goal, max(128, min(FIRST_SAMPLE, affordable))
    rng = goal.rng("nodes")
    while True:
        drawn = draw(index.cells, sample.crowding, count, rng)
        edges = sample_edges(index, drawn, sample.threshold, rng, sample.resources)
        precise = edges.total.high - edges.total.low <= 2 * PRECISION * edges.total.estimate
        aimable = goal.recall == 1 or edges.effective_edges * (1 - goal.recall) >= ENOUGH_MISSES
        if drawn.least_chance >= 1 or (precise and aimable) or 2 * count > affordable:
            return edges
        count = min(4 * count, affordable)


def _sample_near(sample: Sample, index: Index) -> NodeSample:
    """Some nodes' near misses: the pairs that pass the filter and are not edges."""
    count = np.clip(NEAR_PAIRS * sample.pairs.live / (1 + 2 * sample.passing), 48, NEAR_NODES)
    drawn = draw(index.cells, sample.crowding, int(count), rng := sample.goal.rng("near"))
    index, lowest = (
        replace(index, space=index.space.filtering_at(sample.threshold)),
        sample.goal.metric.lowest,
    )
    return sample_edges(index, drawn, lowest, rng, sample.resources, below=sample.threshold)
