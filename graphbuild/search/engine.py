"""`search` and its parts. It serves builds, lists, updates, samples and audits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from graphbuild.backends.meetings import Links, Meetings
from graphbuild.backends.protocol import CellRule, KeyRule
from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.index.index import Index
from graphbuild.native._io import crc32c
from graphbuild.progress import Progress
from graphbuild.search.ranker import OpenLists, Ranker
from graphbuild.search.runner import STAGES
from graphbuild.search.shortlists import Shortlists
from graphbuild.search.tasks import Produce, Tally, Task, even_tasks

# An `Index` that was made for this search, or the segments of a kept one.
Searched = TypeVar("Searched", contravariant=True)


@dataclass(frozen=True, eq=False)
class Queries:
    """Who asks. With no `nodes` all do, and each pair is found once, with its lower node first."""

    nodes: np.ndarray | None = None  # A search is fastest if they are sorted by cell.
    # If these nodes too should find each pair once: which of all nodes are among them.
    mask: np.ndarray | None = None
    # Sampled edges, and the number that each stands for. They show where the work lies.
    sampled: Edges = Edges.joined([])  # noqa: RUF009

    @property
    def key(self) -> str:
        return (
            ""
            if self.nodes is None
            else str(crc32c(np.ascontiguousarray(self.nodes).view("u1").data, 0))
        )

    def once(self, found: Edges) -> Edges:
        if self.mask is None:
            return found
        src, dst, scores = found.only((found.src < found.dst) | ~self.mask.take(found.dst))
        return Edges(np.minimum(src, dst), np.maximum(src, dst), scores)


class Rest(NamedTuple):
    """The pairs that some tiles leave out, picked by a kernel's rule or else in NumPy."""

    rule: CellRule | KeyRule | None
    holds: Callable[[np.ndarray, np.ndarray], np.ndarray]
    mapped_bytes: int = 0


# Yields a task's scored pairs. Given open lists, it yields those that may enter them.
Pairs = Callable[[Task, OpenLists | None, Tally], Iterator[Edges]]


class Layout(NamedTuple):
    """A form of tiles, laid over an index and cut into tasks."""

    tasks: list[Task]
    pairs: Pairs  # It is picklable.
    key: str  # Differs whenever the same tasks would stand for other pairs.
    rest: Rest | None = None
    sizes: dict[str, Any] | None = None  # Its buckets' sizes, for the manifest.
    scored: bool = True  # If not, its pairs are candidates, which a later layout scores.


class Gathering(NamedTuple):
    """Tiles for lists whose pairs are not scored, but only ranked by their codes."""

    label: str
    members: int  # In all the tiles.
    batches: Iterable[Meetings] | Links  # A device makes a local join's tiles itself.
    stamp: int  # Of the entries that they find.


class Collector(ABC):
    """Keeps what one or more searches find, down to its threshold."""

    def __init__(self, threshold: float, resources: Resources, rest: Rest | None = None) -> None:
        self.threshold, self.resources = threshold, resources
        self.rest = rest  # If set, the next search need look only at these pairs.
        self.sizes: dict[str, Any] | None = None
        self.searches = 0

    @abstractmethod
    def task_cycles(self, queries: Queries, cycles: float) -> float:
        """What each task should cost in a search of so many cycles."""

    @abstractmethod
    def collect(self, layout: Layout, found: Produce) -> None:
        """Runs the layout's tasks, and keeps what `found` gives for each."""

    ranker: Ranker | None = None  # Set if it keeps only each query's best pairs.

    def ranker_for(self, layout: Layout) -> Ranker | None:
        return self.ranker

    def shortlists(self, index: Index) -> Shortlists:
        """Where a Gathering's finds wait to be scored."""
        raise NotImplementedError("Only the lists of a build have shortlists.")

    def list_tasks(self, queries: Queries, cycles: float) -> list[Task]:
        """Each task makes the lists of a range of the queries."""
        assert queries.nodes is not None
        return even_tasks(len(queries.nodes), cycles, self.task_cycles(queries, cycles))


class Tiling(Protocol[Searched]):
    def laid_out(
        self, index: Searched, queries: Queries, collector: Collector
    ) -> Layout | Gathering | Iterator[Layout]:
        """Of several layouts, each is searched before the next is asked for."""


def search(
    index: Searched, queries: Queries, tiles: Tiling[Searched], collector: Collector
) -> None:
    """Adds to the collector the pairs of these queries that lie in these tiles."""
    laid = tiles.laid_out(index, queries, collector)
    if isinstance(laid, Gathering):
        with (
            collector.resources.clock(STAGES[laid.label]),
            Progress(laid.label, laid.members) as progress,
        ):
            collector.shortlists(cast(Index, index)).meet(laid.batches, laid.stamp, progress)
    else:
        for layout in [laid] if isinstance(laid, Layout) else laid:
            found = partial(_found, queries, layout.pairs, collector.ranker_for(layout))
            collector.collect(layout._replace(key=layout.key + queries.key), found)
            if layout.scored:
                collector.rest, collector.sizes = layout.rest, layout.sizes or collector.sizes
            del layout, found  # With the tables that they have mapped.
    collector.searches += 1


def _found(
    queries: Queries, pairs: Pairs, ranker: Ranker | None, task: Task, tally: Tally
) -> Iterator[Edges]:
    if ranker and queries.nodes is not None:
        return ranker.lists(queries.nodes[task.begin : task.end], partial(pairs, task), tally)
    return map(queries.once, pairs(task, None, tally))
