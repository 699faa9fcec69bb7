"""The one audit: an exact search from random nodes, compared with the stored answer."""

from collections.abc import Callable
from dataclasses import replace
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from graphbuild.backends.protocol import KeyRule
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges
from graphbuild.planning.draws import draw
from graphbuild.planning.list_sample import ListSample, draw_for_audit, listed_back, most_lists
from graphbuild.planning.sample import Sample
from graphbuild.search.collectors.samples import NodeSample, sample_edges
from graphbuild.search.engine import Rest
from graphbuild.search.interval import Draw, Z
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.tasks import Task

# The misses that a sample would hold if recall were just at its target: of edges, and of entries.
EDGES_AT_TARGET, ENTRIES_AT_TARGET = 24, 500
EDGES_WITHOUT_TARGET = 1000
SHARE_Z = 2.3  # A wider interval, for a share of a total that is itself estimated.
SHORT_LIST = 4  # The misses of shorter lists come one by one, so fewer of them tell as much.
LARGEST_SHARE = 0.03  # The most of the nodes that are sampled where no target has to be proven.
# An audit of lists that is in doubt grows to so many nodes, or to this share of them, at most.
CHEAP_LOOK, LARGEST_LOOK = 4096, 0.05  # A wider sweep is cheaper than more.

Check = Callable[[int, Edges], None]  # Is shown the sampled nodes' edges in each numbered file.


class Recall(NamedTuple):
    recall: float = 1.0
    recall_low: float = 1.0  # With `recall_high`, a 95% interval.
    recall_high: float = 1.0


class Verdict(NamedTuple):
    recall: Recall = Recall()
    missed: NodeSample | None = None
    radii: np.ndarray = np.empty(0)  # For each missed entry of a list, its owner's search radius.
    due: float = 0.0  # All the entries, or duplicate rows, if it counts those and not edges.

    def without(self, nodes: np.ndarray) -> "Verdict":
        """Once these nodes' lists have been made exact."""
        assert self.missed
        degrees = np.where(np.isin(self.missed.drawn.nodes, nodes), 0, self.missed.degrees)
        return Verdict(share_found(self.due, replace(self.missed, degrees=degrees)))

    def falls_short(self, target: float) -> bool:
        return self.recall.recall_low < target < 1


def audit(
    answer: EdgeFiles,
    sample: Sample,
    target: float,
    rng: np.random.Generator,
    rest: Rest | None = None,
    check: Check | None = None,
) -> Verdict:
    """If it is known that all misses lie in `rest`, the answer need not be read."""
    count, goal = audit_size(sample, answer.count, target), sample.goal
    # Where the recall looks ample and only its interval is wide, more nodes are the cure.
    ample, growth, most = 0.7, 4, 4 * sample.pairs.live - 1
    if goal.has_lists:
        largest = max(CHEAP_LOOK, LARGEST_LOOK * len(sample.owners))
        ample, growth, most = 1.0, 3, int(min(9 * count, largest))
    while True:
        if goal.max_neighbors:
            drawn = draw_for_audit(sample, count, rng)
        else:
            drawn = draw(sample.index.cells, sample.crowding, min(count, sample.pairs.live), rng)
        verdict = _compared(answer, sample, drawn, rng, rest, check)
        in_doubt = verdict.falls_short(target) and 1 - verdict.recall[0] <= ample * (1 - target)
        if not in_doubt or (count := _grown(count, verdict.recall, target, growth)) > most:
            return verdict


def _grown(count: int, recall: Recall, target: float, most: int) -> int:
    """Enough nodes for an interval that clears the target with room to spare: 2 to `most` times."""
    narrower = (recall.recall - recall.recall_low) / max(1e-9, recall.recall - target)
    return int(count * np.clip(1.5 * narrower**2, 2, most))


def _compared(
    answer: EdgeFiles,
    sample: Sample,
    drawn: Draw,
    rng: np.random.Generator,
    rest: Rest | None,
    check: Check | None,
) -> Verdict:
    index, goal, resources = sample.index, sample.goal, sample.resources
    if rest and not goal.has_lists:
        cycles = audit_cycles(sample, len(drawn.nodes))
        if not isinstance(rest.rule, KeyRule) and cycles.by_sifting < cycles.by_cells:
            rest = rest._replace(rule=None)
        missed = sample_edges(index, drawn, goal.threshold, rng, resources, rest)
        return Verdict(_recall(answer.count, missed), missed)

    # Under a cap a node is due only its list. Otherwise it is due every edge at the threshold, and
    # any weaker ones on its list.
    due, entries = np.zeros(len(drawn.nodes), np.int64), Edges.joined([])
    if not goal.max_neighbors:
        edges = sample_edges(index, drawn, goal.threshold, rng, resources)
        due = edges.degrees
    if goal.has_lists:
        entries = (some := ListSample.of(sample, sample.ranker, drawn)).lists
        if goal.mutual:
            entries = entries.only(listed_back(sample, some.ranker, entries))
        elif not goal.max_neighbors:
            entries = entries.only(~index.space.reach(entries, goal.threshold))
    degrees, stored = _stored(answer, sample, drawn, entries, check)
    short = np.maximum(0, due - degrees)
    if not goal.has_lists:
        return Verdict(_recall(answer.count, missed := replace(edges, degrees=short)), missed)
    return of_lists(some, entries, stored, due, short)


def of_lists(
    some: ListSample, entries: Edges, stored: np.ndarray, due: Any = 0, short: Any = 0
) -> Verdict:
    """`entries` are due to the sampled nodes; so are `due` edges, of which they are `short`."""
    missed = some.as_edges(lost := entries.only(~stored))
    missed = replace(missed, degrees=missed.degrees + 2 * short)
    total = max(1.0, some.drawn.total(2 * (due + some.drawn.counts(entries.src))).estimate)
    return Verdict(share_found(total, missed), missed, some.radii_of(lost), total)


def share_found(total: float, missed: NodeSample) -> Recall:
    is_uniform = np.ptp(missed.drawn.chances) == 0  # Then most lists are full.
    counts = missed.drawn.total(missed.degrees, Z if is_uniform else SHARE_Z)
    estimate, low, high = (max(0.0, 1 - count / total) for count in counts)
    return Recall(estimate, high, low)


def are_stored(answer: EdgeFiles, sample: Sample, entries: Edges) -> np.ndarray:
    """Which entries of some lists the answer has."""
    nodes = np.unique(entries.src)
    return _stored(answer, sample, Draw(nodes, np.ones(len(nodes)), 1.0), entries, None)[1]


def _recall(found: int, missed: NodeSample) -> Recall:
    estimate, low, high = (found / (found + count) if count else 1.0 for count in missed.total)
    return Recall(estimate, high, low)


def _stored(
    answer: EdgeFiles, sample: Sample, drawn: Draw, entries: Edges, check: Check | None
) -> tuple[np.ndarray, np.ndarray]:
    """The drawn nodes' stored edges at the threshold, and which of the `entries` are stored."""
    goal, space, count = sample.goal, sample.index.space, sample.index.vectors.count
    is_drawn, weighed = np.zeros(count, bool), bool(check or goal.min_neighbors)
    is_drawn[drawn.nodes], keys = True, entries.keys(count)

    degrees, stored, lock = np.zeros(len(drawn.nodes), np.int64), np.zeros(len(keys), bool), Lock()

    def read(task: Task) -> None:
        for src, dst, scores in answer.read(task, weighed):
            for own, other in ((src, dst), (dst, src))[: 2 - goal.is_directed]:
                at = np.flatnonzero(is_drawn.take(own))
                edges = Edges(own[at], other[at], scores[at] if weighed else scores)
                if check:
                    check(task.begin, edges)
                stored[np.flatnonzero(np.isin(keys, edges.keys(count)))] = True
                if goal.min_neighbors:
                    edges = edges.only(space.reach(edges, goal.threshold))
                with lock:
                    np.add.at(degrees, drawn.nodes.searchsorted(edges.src), 1)
            heartbeat()

    answer.map("Reading the graph", read, sample.resources.threads)
    return degrees, stored


def audit_size(sample: Sample, edges: float, target: float) -> int:
    """How many nodes to search from. A target of 1 stands for none."""
    live, goal = sample.pairs.live, sample.goal
    if goal.is_directed and target < 1:
        wanted = int(ENTRIES_AT_TARGET / max(SHORT_LIST, sample.ranker.most) / (1 - target))
        return min(len(sample.owners), max(goal.tuning.audit_nodes // 2, wanted))
    share = min(LARGEST_SHARE, EDGES_WITHOUT_TARGET / max(1.0, edges))
    share = EDGES_AT_TARGET / max(1.0, edges * (1 - target)) if target < 1 else share
    count = min(live, max(goal.tuning.audit_nodes, int(share * live)))
    if goal.has_lists:  # A mutual pair is known only from the list of its other end too.
        count = min(count, most_lists(sample.ranker))
        return max(2, count // sample.ranker.most) if goal.mutual else count
    return count


class AuditCycles(NamedTuple):
    """The costs of three ways to search exactly, from sampled nodes, for missed edges."""

    by_keys: float  # Filter every pair, and drop those that a KeyRule does not own.
    by_sifting: float  # Score every candidate, and pick out the misses in NumPy.
    by_cells: float  # Let a CellRule skip pairs, which places every row against the nodes' cells.


def audit_cycles(sample: Sample, nodes: int | None = None) -> AuditCycles:
    """For an audit of so many nodes; by default, of as many as the goal will need."""
    prices, degrees, live = sample.prices, sample.edges.degrees, max(1, sample.pairs.live)
    nodes = nodes or audit_size(sample, sample.total.estimate, sample.goal.recall)
    each, edges = 2 * nodes / live, nodes * float(degrees.mean()) if len(degrees) else 0.0
    pairs, refined, found = (
        each * n for n in (sample.pairs.total, sample.refined, sample.candidates)
    )
    found, share = max(edges, found), sample.share(sample.limit)
    placings = 2 * sample.pairs.total / live * min(nodes, len(sample.index.cells.groups))
    gaps = edges * prices.costs.gap(prices.width)
    return AuditCycles(
        prices(pairs=pairs, refined=refined, disowned=found),
        prices(pairs=pairs, refined=refined, scored=found, rounds=1) + gaps,
        prices(
            pairs=pairs, share=share, placings=placings, refined=share * refined, disowned=found
        ),
    )
