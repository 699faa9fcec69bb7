"""The exact lists of a few random nodes, and what they say about all lists."""

from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.protocol import SCORED
from graphbuild.graph.edges import Edges
from graphbuild.index.pairs import random_nodes
from graphbuild.lazy import lazy
from graphbuild.planning.draws import draw
from graphbuild.planning.sample import Sample
from graphbuild.search.collectors.samples import ListSampler, NodeSample
from graphbuild.search.engine import Queries, search
from graphbuild.search.interval import Draw
from graphbuild.search.ranker import Ranker

MOSTLY_FULL = 0.9  # With this share of the lists full, a uniform sample sees every kind.


def exact_lists(sample: Sample, ranker: Ranker, nodes: np.ndarray) -> ListSampler:
    """Searches for those of some ascending nodes."""
    collector = ListSampler(ranker, sample.resources)
    search(sample.index, Queries(nodes), sample.list_sweep, collector)
    return collector


def most_lists(ranker: Ranker) -> int:
    """How many lists a sample may hold."""
    return max(2, 2 * ranker.entries // ranker.most)


def listed_back(sample: Sample, ranker: Ranker, entries: Edges) -> np.ndarray:
    """Whether each entry's owner is on the exact list of its neighbour."""
    count, others = sample.index.vectors.count, np.unique(entries.dst)
    wanted, found = (
        Edges(entries.dst, entries.src, entries.weight).keys(count),
        np.zeros(len(entries.src), bool),
    )
    for at in range(0, len(others), step := most_lists(ranker)):
        lists = exact_lists(sample, ranker, others[at : at + step]).lists
        found |= np.isin(wanted, lists.keys(count))
    return found


def draw_owners(sample: Sample, count: int, rng: np.random.Generator) -> Draw:
    """Uniformly."""
    vectors = sample.index.vectors
    among = vectors.sides.left if sample.goal.is_directed else None
    nodes = random_nodes(vectors, count, rng, among)
    chance = len(nodes) / len(sample.owners)
    return Draw(np.sort(nodes), np.full(len(nodes), chance), chance)


def draw_for_audit(sample: Sample, count: int, rng: np.random.Generator) -> Draw:
    """Under a threshold a few crowded rows may hold most entries, so those get higher chances."""
    goal, cells, count = sample.goal, sample.index.cells, min(count, most_lists(sample.ranker))
    if (
        np.mean(goal.kth.scores > goal.threshold) > MOSTLY_FULL
        or goal.threshold <= goal.metric.lowest
    ):
        return draw_owners(sample, count, rng)
    crowd = np.minimum(sample.list_crowding, sample.ranker.most)
    return draw(cells, crowd, count, rng, first_set=goal.is_directed)


@dataclass(frozen=True, eq=False)
class ListSample:
    sample: Sample
    ranker: Ranker
    drawn: Draw
    lists: Edges
    scored: float  # Pairs, for each node.

    @classmethod
    def of(cls, sample: Sample, ranker: Ranker, drawn: Draw) -> "ListSample":
        found = exact_lists(sample, ranker, drawn.nodes)
        return cls(sample, ranker, drawn, found.lists, found.tally[SCORED] / len(drawn.nodes))

    @lazy
    def radii(self) -> np.ndarray:
        """Each list's search radius: that of its last entry, or of the threshold if it is short."""
        space, sizes = self.ranker.space, self.drawn.counts(self.lists.src)
        last, full = np.full(len(sizes), self.sample.goal.threshold), sizes == self.ranker.most
        last[full] = self.lists.weight[np.cumsum(sizes)[full] - 1]
        return space.metric.radii(space.rows, self.drawn.nodes, last)

    def radii_of(self, entries: Edges) -> np.ndarray:
        return self.radii[self.drawn.nodes.searchsorted(entries.src)]

    def cut_to(self, ranker: Ranker) -> "ListSample":
        """The sample of a ranker with shorter lists."""
        return replace(self, ranker=ranker, lists=self.lists.only(self.lists.ranks() < ranker.most))

    def as_edges(self, entries: Edges) -> NodeSample:
        """Some of the entries. An edge is counted at both its ends, so here each counts twice."""
        counts = 1 / self.drawn.chances[self.drawn.nodes.searchsorted(entries.src)]
        return NodeSample(self.drawn, 2 * self.drawn.counts(entries.src), *entries, counts)
