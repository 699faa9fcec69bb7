"""What the lists of a few nodes say about the cost of all lists, and the graph that they make."""

from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.protocol import SCORED
from graphbuild.graph.edges import Edges
from graphbuild.graph.size import bytes_per_edge
from graphbuild.index.interval import Z
from graphbuild.index.nodes import Draw
from graphbuild.index.pairs import random_nodes
from graphbuild.index.sample import Sample
from graphbuild.methods.knn.lists import Lister, Lists
from graphbuild.methods.tasks import Task, cut, task_cost

SAMPLE_NODES = 256
NEAREST_FIRST = 0.45  # A search that meets near cells first scores this share of a sample's pairs.


@dataclass(frozen=True)
class ListForecast:
    edges: float  # That the lists add to the graph,
    error: float  # and half the width of that figure's 95% interval.
    entries: float  # On all lists.
    entry_bytes: float
    cycles: float
    candidates: float

    @property
    def interval(self) -> np.ndarray:
        return self.edges + np.array([0, -1, 1]) * self.error


def count_owners(sample: Sample) -> int:
    """The nodes that have a list. Under `k` and `against`, only those of the first set do."""
    side = sample.index.cells.sides[0]
    return side.stop if sample.goal.k else sample.pairs.live


def draw_owners(sample: Sample, count: int, rng: np.random.Generator) -> Draw:
    """Uniformly: a list's length is bounded, so no rare crowd can hide much."""
    vectors = sample.index.vectors
    nodes = random_nodes(vectors, count, rng, stop=vectors.side_start if sample.goal.k else None)
    chance = len(nodes) / count_owners(sample)
    return Draw(np.sort(nodes), np.full(len(nodes), chance), chance)


def list_tasks(sample: Sample, kind: str, round: int, cycles: float) -> list[Task]:
    cells = sample.index.cells
    sizes = cells.sizes[: cells.side_group if sample.goal.k else None]
    costs = sizes * (cycles / max(1, sizes.sum())) + 1
    # Each search of a task reads every code, so these tasks are larger than a join's.
    tasks = cut(round, costs, np.ones_like(sizes), 4 * task_cost(cycles, sample.goal.tuning))
    return [replace(task, kind=kind) for task in tasks]


@dataclass(frozen=True, eq=False)
class ListSample:
    """The exact lists of some random nodes."""

    sample: Sample
    lister: Lister
    drawn: Draw
    lists: Lists
    scored: float  # Pairs, for each node.

    @classmethod
    def take(
        cls, sample: Sample, lister: Lister, count: int, rng: np.random.Generator
    ) -> "ListSample":
        drawn, tally = draw_owners(sample, lister.sample_size(count), rng), dict[str, float]()
        lists = lister.sampled(drawn.nodes, sample.threads, tally)
        return cls(sample, lister, drawn, lists, tally.get(SCORED, 0) / len(drawn.nodes))

    def per_node(self, src: np.ndarray) -> np.ndarray:
        """How often each sampled node occurs."""
        return np.bincount(self.drawn.nodes.searchsorted(src), minlength=len(self.drawn.nodes))

    def limits(self) -> np.ndarray:
        """The filter's limit for each node, once its list is complete."""
        space, nodes, ends = self.lister.space, self.drawn.nodes, self.lists.ends
        sizes, last = self.per_node(self.lists.src), np.full(len(nodes), self.lister.threshold)
        last[sizes > 0] = np.where(
            sizes[sizes > 0] < self.lister.most, self.lister.threshold, self.lists.scores[ends]
        )
        return np.maximum(1, space.limits(space.metric.radii(space.rows, nodes, last)))

    def reaches(self) -> np.ndarray:
        """For each entry, a `Lister.reach` with which it is sure to be found."""
        src, dst, _ = self.lists
        gaps = self.lister.cells.gaps(self.lister.space, src, dst)
        return gaps / self.limits()[self.drawn.nodes.searchsorted(src)]

    def forecast(self, reach: float = 1.0, edges: np.ndarray | None = None) -> ListForecast:
        """`edges` is what each node's list adds to the graph; by default, its entries."""
        owners, sizes = count_owners(self.sample), self.per_node(self.lists.src)
        edges = sizes if edges is None else edges
        mean = float(edges.mean()) * owners
        error = (
            Z * float(edges.std()) * owners * ((1 - self.drawn.least_chance) / len(edges)) ** 0.5
        )
        entries, ones = float(sizes.mean()) * owners, np.ones(len(self.lists.src))
        scored = max(entries, NEAREST_FIRST * self.scored * owners)
        each = bytes_per_edge(Edges(*self.lists), ones, ones)
        cycles = self._cycles(reach, scored, entries)
        return ListForecast(mean, min(mean, error), entries, each, cycles, scored)

    def cycles_to_take(self, nodes: int) -> float:
        """The cost of such a sample of so many nodes."""
        sample, costs, dim = self.sample, self.sample.costs, self.sample.index.vectors.dim
        filtering = 2 * sample.pairs.total * costs.pair(sample.index.projection.width)
        scoring = self.scored * (costs.candidate(dim) + costs.row(dim))
        return nodes * (1.5 * (filtering + 2 * sample.refining) / sample.pairs.live + scoring)

    def _cycles(self, reach: float, scored: float, entries: float) -> float:
        sample, costs, index = self.sample, self.sample.costs, self.sample.index
        width, live, groups = index.projection.width, sample.pairs.live, len(index.cells.groups)
        owners = count_owners(sample)
        pairs = sample.pairs.total * (1 if owners < live else 2)
        if index.targets:
            pairs *= len(index.targets.groups.nodes) / live
        shares = np.searchsorted(sample.pair_gaps, reach * self.limits(), "right")
        share = float(shares.mean()) / len(sample.pair_gaps)
        filtering = pairs * (costs.padded(share) + 2 / groups) * costs.pair(width)
        placing = pairs * (groups / live + min(groups / live * owners, groups) / owners)
        filtering += placing * costs.row_and_cell(width, share)
        filtering += sample.refining * pairs / sample.pairs.total
        return filtering + costs.scoring(scored, live, index.vectors.dim) + entries * costs.ENTRY
