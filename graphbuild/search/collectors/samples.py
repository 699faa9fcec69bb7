"""The collectors of samples and audits, which keep in memory what some random nodes find."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges
from graphbuild.index.index import Index
from graphbuild.progress import Progress
from graphbuild.search.engine import Collector, Layout, Queries, Rest, search
from graphbuild.search.interval import Draw, Total
from graphbuild.search.ranker import Ranker
from graphbuild.search.tasks import Produce, Tally, Task
from graphbuild.search.tiles.sweep import Sweep

KEPT_EDGES = 16_000
EDGE_TASKS = 16
LIST_NODES = 384  # In one task. It is fixed, so that no count depends on the threads.


@dataclass(frozen=True, eq=False)
class NodeSample:
    """Some drawn nodes, with their degrees."""

    drawn: Draw
    degrees: np.ndarray
    # Some of their edges, each standing for `counts` edges of the whole graph.
    src: np.ndarray
    dst: np.ndarray
    scores: np.ndarray
    counts: np.ndarray

    @property
    def total(self) -> Total:
        return self.drawn.total(self.degrees)

    @property
    def effective_edges(self) -> float:
        """The number of equally weighted edges that would be as informative as this sample."""
        return float(self.counts.sum() ** 2 / (self.counts**2).sum()) if len(self.counts) else 0.0

    def thinned(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The ends and scores of at most so many pairs, and the number that each stands for."""
        if len(self.src) <= most:
            return self.src, self.dst, self.scores, self.counts
        through = np.cumsum(self.counts)
        at = np.searchsorted(through, (np.arange(most) + 0.5) * through[-1] / most)
        return self.src[at], self.dst[at], self.scores[at], np.full(most, through[-1] / most)


def sample_edges(
    index: Index,
    drawn: Draw,
    threshold: float,
    rng: np.random.Generator,
    resources: Resources,
    rest: Rest | None = None,
    below: float = np.inf,
) -> NodeSample:
    """The drawn nodes' exact edges. Only those count that are in `rest`, and score `below` that."""
    collector = _EdgeSampler(threshold, resources, rest)
    collector.drawn, collector.below = drawn, np.float32(below)
    collector.salts = rng.integers(2**32, size=len(drawn.nodes), dtype=np.uint32)
    search(index, Queries(drawn.nodes), Sweep(), collector)
    return collector.sample


class ListSampler(Collector):
    """Keeps the lists of ascending queries."""

    def __init__(self, ranker: Ranker, resources: Resources) -> None:
        super().__init__(ranker.threshold, resources)
        self.ranker, self.tally = ranker, Counter[str]()

    def task_cycles(self, queries: Queries, cycles: float) -> float:
        assert queries.nodes is not None
        return cycles / max(2, 2 * -(-len(queries.nodes) // (2 * LIST_NODES)))

    def collect(self, layout: Layout, found: Produce) -> None:
        def run(task: Task) -> tuple[Edges, Tally]:
            tally: Tally = {}
            lists = Edges.joined(found(task, tally))
            return lists, tally

        results = self.resources.threads.map(run, layout.tasks)
        self.lists = Edges.joined(lists for lists, _ in results)
        for _, tally in results:
            self.tally.update(tally)


class _Kept(NamedTuple):
    """A priority sample: the edges with the lowest `priorities`, whatever order they came in."""

    src: np.ndarray
    dst: np.ndarray
    scores: np.ndarray
    counts: np.ndarray
    priorities: np.ndarray  # A random number from 0 to 1 for each edge, over its count.

    @classmethod
    def of(cls, parts: Sequence["_Kept"]) -> "_Kept":
        """One more than KEPT_EDGES at most, which is the bar that the others have passed."""
        every = cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))
        if len(every.src) <= KEPT_EDGES:
            return every
        bar = np.partition(every.priorities, KEPT_EDGES)[KEPT_EDGES]
        return cls(*(column[every.priorities <= bar] for column in every))

    @property
    def bar(self) -> float:
        return float(self.priorities.max()) if len(self.src) > KEPT_EDGES else np.inf

    def sample(self) -> tuple[np.ndarray, ...]:
        """The edges under the bar in order, with their counts raised to stand for the rest."""
        at = np.flatnonzero(self.priorities < self.bar)
        at = at[np.lexsort((self.dst[at], self.src[at]))]
        counts = np.maximum(self.counts[at], 1 / self.bar)
        return self.src[at], self.dst[at], self.scores[at], counts


class _EdgeSampler(Collector):
    """Counts each drawn node's edges, and keeps a priority sample of them."""

    drawn: Draw
    below: np.float32
    salts: np.ndarray

    def task_cycles(self, queries: Queries, cycles: float) -> float:
        return cycles / EDGE_TASKS

    def collect(self, layout: Layout, found: Produce) -> None:
        with Progress("Sampling", len(layout.tasks)) as progress:
            run = self.resources.threads.map
            results = run(lambda task: self._thinned(found(task, {})), layout.tasks, progress)
        degrees, kept = zip(self._thinned(iter(())), *results, strict=True)
        self.sample = NodeSample(self.drawn, np.sum(degrees, axis=0), *_Kept.of(kept).sample())

    def _thinned(self, batches: Iterator[Edges]) -> tuple[np.ndarray, _Kept]:
        nodes, counts = self.drawn.nodes, 0.5 / self.drawn.chances
        degrees, kept = np.zeros(len(nodes), np.int64), _Kept(*Edges.joined([]), *[counts[:0]] * 2)
        for batch in batches:
            batch = batch.only(batch.weight < self.below) if self.below < np.inf else batch
            # Edges come in runs of one source, and all of a run stand for as many.
            starts = batch.runs()
            owners, lengths = np.searchsorted(nodes, batch.src[starts[:-1]]), np.diff(starts)
            np.add.at(degrees, owners, lengths)
            priorities = _scrambled(batch.dst, self.salts[owners].repeat(lengths))
            priorities *= (1 / counts[owners]).astype(np.float32).repeat(lengths)
            bar = kept.bar
            if bar == np.inf and len(priorities) > KEPT_EDGES:
                bar = np.partition(priorities, KEPT_EDGES)[KEPT_EDGES]
            at = np.flatnonzero(priorities <= bar)
            each = counts[owners[starts.searchsorted(at, "right") - 1]]
            kept = _Kept.of([kept, _Kept(*batch.only(at), each, priorities[at])])
            heartbeat()
        return degrees, kept


def _scrambled(nodes: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """A float32 above 0 and up to 1 for each node, which is uniform over its random salt."""
    bits = nodes.astype(np.uint32)
    bits ^= salts
    bits *= np.uint32(0x9E3779B1)
    bits ^= bits >> np.uint32(15)
    bits *= np.uint32(0x85EBCA77)
    return (bits.astype(np.float32) + np.float32(1)) * np.float32(2.0**-32)
