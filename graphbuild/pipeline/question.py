"""A search that a kept index answers from its stored codes, with no new index and no sample."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphbuild.backends.protocol import Space
from graphbuild.backends.resources import Resources
from graphbuild.config import Settings
from graphbuild.graph.edges import Edges, turned
from graphbuild.graph.parts import Parts
from graphbuild.graph.reader import threshold_of
from graphbuild.metrics import LARGEST_WEIGHT
from graphbuild.pipeline.answer import Answer
from graphbuild.planning.audit import Recall
from graphbuild.planning.targets import BLOCK_QUERIES, choose_targets
from graphbuild.search.changes import Changes
from graphbuild.search.collectors.held import HeldCollector
from graphbuild.search.collectors.stored import EdgeCollector, ListCollector
from graphbuild.search.collectors.updates import EdgeUpdate
from graphbuild.search.engine import Collector, Queries, search
from graphbuild.search.goal import Goal
from graphbuild.search.ranker import Ranker
from graphbuild.search.runner import Runner
from graphbuild.search.tiles.segments import SegmentLists, SegmentPairs, Target
from graphbuild.segments.nodes import IndexedVectors
from graphbuild.segments.snapshot import Snapshot
from graphbuild.vectors.stack import Stack
from graphbuild.vectors.staged import Vectors

FEW_QUERIES = 4096  # An audit would search exactly for a large share of so few.
MOST_FRESH = 0.15  # An update with a larger share of fresh rows is planned as a build is.
INDEXING_CYCLES = 200  # For each value: making an index for one question, and auditing it.
SAMPLED_QUERIES = 64


def suits_index(settings: Settings) -> bool:
    """Whether stored codes can give these edges. All else needs an index made for the question."""
    rules = (settings.max_neighbors, settings.min_neighbors, settings.mutual)
    if settings.center or settings.lsh_splits or any(rules):
        return False
    if settings.recall < 1 and settings.method in ("lsh", "cells"):
        return False
    if settings.against is None:
        return settings.previous is not None and not settings.k
    return settings.previous is None


@dataclass(frozen=True, eq=False)
class Question:
    goal: Goal  # Its metric is that of all the nodes.
    space: Space  # Only its rows and its metric count.
    targets: list[Target]
    nodes: np.ndarray  # The queries, ascending, without zero rows.
    resources: Resources
    changes: Changes | None = None

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        first_set: Vectors | None,
        nodes: np.ndarray,
        goal: Goal,
        resources: Resources,
    ) -> "Question":
        with resources.clock("plan"):
            table, metric = first_set.rows if first_set else None, goal.metric
            lengths = [metric.longest(table.read(*span)) for span in table.spans()] if table else []
            metric = metric.beside(max([snapshot.longest, *lengths]))
            threshold = min(max(goal.threshold, metric.lowest), LARGEST_WEIGHT)
            goal = replace(goal, metric=metric, threshold=threshold)
            rows, targets = choose_targets(snapshot, table, max(1, len(nodes)), goal, resources)
        labels = snapshot.labels(first_set.labels if first_set else None)
        targets = [replace(own, space=replace(own.space, labels=labels)) for own in targets]
        space = Space(rows, rows, 0.0, 0.0, metric, labels=labels)
        return cls(goal, space, targets if len(nodes) else [], nodes, resources)

    @classmethod
    def against(
        cls, snapshot: Snapshot, first_set: Vectors, goal: Goal, resources: Resources
    ) -> "Question":
        nodes = np.delete(np.arange(first_set.count), first_set.zero)
        return cls.of(snapshot, first_set, nodes, goal, resources)

    @property
    def cycles(self) -> float:
        return len(self.nodes) * sum(target.cycles for target in self.targets)

    @property
    def most_edges(self) -> int:
        return len(self.nodes) * min(self.goal.k or self.space.rows.count, self.space.rows.count)

    @property
    def reason(self) -> str:
        if not self.changes:
            return "a search of the index's own codes"
        return f"an update of its rows: {self.changes.summary}"

    def sampled_edges(self) -> float:
        """An estimate of the pairs that the search will find, from a few of the queries."""
        if self.goal.k and self.goal.threshold <= self.goal.metric.lowest:
            return self.most_edges
        count, backend = min(SAMPLED_QUERIES, len(self.nodes)), self.resources.backend
        some = np.sort(self.goal.rng("nodes").choice(self.nodes, count, replace=False))

        def edges(target: Target) -> int:
            target = replace(target, prunes=False)
            asked = target.asked(some, backend, self.resources.threads)
            tiles = replace(target.tiles(asked, self.goal.threshold), best=self.goal.k)
            return sum(len(batch.src) for batch in backend.join(asked.space, tiles, {}))

        with self.resources.clock("plan"):
            found = sum(self.resources.threads.map(edges, self.targets))
        return min(self.most_edges, found * len(self.nodes) / max(1, count))

    def answer(self, parts: Parts) -> Answer:
        """Its tasks write their edges to `parts`."""
        goal, runner = self.goal, Runner(parts, self.goal.metric, self.resources)
        collector = EdgeCollector(goal.threshold, runner)
        if ranker := self._ranker():
            collector = ListCollector(ranker, 0, runner)
        elif changes := self.changes:
            is_stricter = goal.threshold > threshold_of(changes.old)
            EdgeUpdate(changes, is_stricter).carry(self.space, collector)
        self._search(collector)
        return Answer(parts, collector.done, self._facts(runner.counts(), runner.kernel_seconds))

    def held(self, most: float = np.inf) -> tuple[Edges, dict[str, Any]]:
        """The edges in memory, with weights, and what a manifest says of the search."""
        collector = HeldCollector(self.goal.threshold, self._ranker(), self.resources, most)
        with self.resources.clock("neighbors" if self.goal.k else "join"):
            self._search(collector)
        facts = self._facts(collector.counts(), collector.seconds)
        return turned(collector.edges(), self.goal.metric), facts

    def _ranker(self) -> Ranker | None:
        listed = sum(len(target.groups.nodes) for target in self.targets)
        return exact_ranker(self.space, self.goal, listed)

    def _search(self, collector: Collector) -> None:
        if collector.ranker:
            search(self.targets, Queries(self.nodes), SegmentLists(), collector)
            return
        step = min(BLOCK_QUERIES, 1 + (16 << 20) // max(1, self.space.rows.width))
        fresh = self.changes.fresh if self.changes else None
        for start in range(0, len(self.nodes), step):
            queries = Queries(self.nodes[start : start + step], fresh)
            for target in self.targets:
                search(target, queries, SegmentPairs(), collector)

    def _facts(self, counts: dict[str, int], seconds: Mapping[str, float]) -> dict[str, Any]:
        widths = [target.projection.width for target in self.targets]
        plan = {"code_widths": widths, "updates": bool(self.changes)}
        return exact_facts(self.reason, plan, counts, seconds)


def exact_ranker(space: Space, goal: Goal, listed: int) -> Ranker | None:
    """For lists among so many nodes that one search completes. None if there are no lists."""
    if not (most := min(goal.k, listed)):
        return None
    return Ranker(space, goal.threshold, most, 0, _nothing, None, goal.tuning.list_entries)


def exact_facts(
    reason: str, plan: dict[str, Any], counts: dict[str, int], seconds: Mapping[str, float]
) -> dict[str, Any]:
    """What a manifest says of an exact search that had no forecast."""
    return {
        "method": "exact",
        "reason": reason,
        **Recall()._asdict(),
        **counts,
        "plan": plan | {"top_ups": 0},
        "buckets": {},
        "kernel_seconds": dict(seconds),
        "forecast": {},
    }


def question_for(
    vectors: Vectors, changes: Changes | None, settings: Settings, resources: Resources
) -> Question | None:
    """None where the rows are not an index's, or a search that is planned for them costs less."""
    if not isinstance(vectors, IndexedVectors):
        return None
    goal, snapshot = Goal.of(settings), vectors.snapshot
    if vectors.queries:
        question = Question.against(snapshot, vectors.queries, goal, resources)
    elif changes and changes.old.method == "exact":
        nodes = np.setdiff1d(np.flatnonzero(changes.fresh), vectors.zero, assume_unique=True)
        if len(nodes) > max(FEW_QUERIES, MOST_FRESH * vectors.count):
            return None
        question = replace(Question.of(snapshot, None, nodes, goal, resources), changes=changes)
    else:
        return None
    is_short = question.cycles < INDEXING_CYCLES * vectors.count * vectors.dim
    return question if goal.recall == 1 or len(question.nodes) <= FEW_QUERIES or is_short else None


def in_scratch(vectors: Vectors, resources: Resources) -> Vectors:
    """With its rows in one scratch table, as a search that makes its own index reads them."""
    if not isinstance(vectors.rows, Stack):
        return vectors
    with resources.clock("read"):
        rows = vectors.rows.copied(resources.scratch / "rows", resources.threads.map)
    return replace(vectors, rows=rows)


def _nothing(*_: Any) -> Iterator[Edges]:
    """A list with no `least` is never searched again."""
    return iter(())
