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
from graphbuild.lazy import lazy
from graphbuild.methods.knn.entries import Lists
from graphbuild.methods.knn.lists import Lister
from graphbuild.methods.knn.margins import Entries, Margins
from graphbuild.methods.tasks import Task, cut, task_cost

SAMPLE_NODES = 256
NEAREST_FIRST = 0.6  # A search that meets near cells first scores this share of a sample's pairs.
LOW_BARS = 1.5  # A search does this much more than one that began with its final bars.
NARROWED = 0.1  # Of the pairs that pass the exact filter, those that pass one with margins.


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

    @lazy
    def radii(self) -> np.ndarray:
        """Of each node's list: that of its last entry, or of the threshold if it is short."""
        space, sizes = self.lister.space, self.per_node(self.lists.src)
        last, full = np.full(len(sizes), self.lister.threshold), sizes == self.lister.most
        last[full] = self.lists.scores[np.cumsum(sizes)[full] - 1]
        return space.metric.radii(space.rows, self.drawn.nodes, last)

    def entries(self, lists: Lists) -> Entries:
        radii = self.radii[self.drawn.nodes.searchsorted(lists.src)]
        return Entries(self.lister.space, self.lister.cells, lists, radii)

    def cut_to(self, lister: Lister) -> "ListSample":
        """The sample of a lister with shorter lists."""
        return replace(self, lister=lister, lists=self.lists.only(self.lists.ranks < lister.most))

    def forecast(self, margins: Margins, edges: np.ndarray | None = None) -> ListForecast:
        """`edges` is what each node's list adds to the graph; by default, its entries."""
        owners, sizes = count_owners(self.sample), self.per_node(self.lists.src)
        edges = sizes if edges is None else edges
        mean = float(edges.mean()) * owners
        error = (
            Z * float(edges.std()) * owners * ((1 - self.drawn.least_chance) / len(edges)) ** 0.5
        )
        entries, ones = float(sizes.mean()) * owners, np.ones(len(self.lists.src))
        scored = max(entries, NEAREST_FIRST * self.scored * owners)
        if margins.shortlist:
            scored = min(scored, margins.shortlist * owners)
        each = bytes_per_edge(Edges(*self.lists), ones, ones)
        cycles = self._cycles(margins, scored, entries)
        return ListForecast(mean, min(mean, error), entries, each, cycles, scored)

    def cycles_to_take(self, nodes: int) -> float:
        """The cost of such a sample of so many nodes."""
        sample, costs, dim = self.sample, self.sample.costs, self.sample.index.vectors.dim
        filtering = 2 * sample.pairs.total * costs.pair(sample.index.projection.width)
        scoring = self.scored * (costs.candidate(dim) + costs.row(dim))
        return nodes * (1.5 * (filtering + 2 * sample.refining) / sample.pairs.live + scoring)

    def _cycles(self, margins: Margins, scored: float, entries: float) -> float:
        sample, costs, index = self.sample, self.sample.costs, self.sample.index
        width, live, groups = index.projection.width, sample.pairs.live, len(index.cells.groups)
        owners = count_owners(sample)
        pairs = sample.pairs.total * (1 if owners < live else 2)
        if index.targets:
            pairs *= len(index.targets.groups.nodes) / live
        reaches = margins.reach * margins.narrowed(index.space).limits(self.radii)
        shares = np.searchsorted(sample.pair_gaps, reaches, "right")
        share = min(1.0, LOW_BARS * float(shares.mean()) / len(sample.pair_gaps))
        filtering = pairs * (costs.padded(share) + 2 / groups) * costs.pair(width)
        placing = pairs * (groups / live + min(groups / live * owners, groups) / owners)
        filtering += LOW_BARS * placing * costs.row_and_cell(width, share)
        filtering += (
            sample.refining * pairs / sample.pairs.total * (1 if margins.exact else NARROWED)
        )
        return filtering + costs.scoring(scored, live, index.vectors.dim) + entries * costs.ENTRY
