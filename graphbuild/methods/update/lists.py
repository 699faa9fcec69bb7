"""Updates directed lists.

What is left of an old list is the head of its owner's ranking of the kept rows. If that head is
long enough, or is the whole ranking, the owner meets only the fresh rows. The others are
searched again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from threading import Lock

import numpy as np

from graphbuild.backends.protocol import Groups, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat, muted
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.index.groups import group_rows, split_runs
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Footprint, Found, Method, Missed
from graphbuild.methods.knn.audit import audit_lists
from graphbuild.methods.knn.directed import Directed, weighed
from graphbuild.methods.knn.entries import Lists
from graphbuild.methods.knn.forecast import count_owners
from graphbuild.methods.knn.lists import MOST_NODES, Lister
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import Task, task_cost
from graphbuild.methods.update.base import OldParts, Update, shown
from graphbuild.methods.update.changes import Changes
from graphbuild.progress import Progress

AGAIN, LISTED, UNLISTED = range(3)  # An owner is searched again, or extends its old list, or none.
SCATTERED = 1.3  # A search from some of each cell's nodes costs this much more for each.


@dataclass(frozen=True, kw_only=True)
class ListUpdate(Update):
    sweep: Directed  # How a full build would search, with no local join.
    states: np.ndarray  # Of each node.
    extending: float  # The cycles for each owner that meets only the fresh rows.

    @classmethod
    def over(
        cls,
        changes: Changes,
        sample: Sample,
        resources: Resources,
        sweep: Directed,
        afresh: Callable[[], Method],
    ) -> Method:
        states = _states(changes, OldParts.of(changes, resources.scratch), sample)
        costs, owners = sample.costs, count_owners(sample)
        again = np.count_nonzero(states[sample.index.cells.groups.nodes[:owners]] == AGAIN) / owners
        pairs = np.count_nonzero(changes.fresh[sample.index.vectors.side_start :])
        each = pairs * costs.pair(sample.index.projection.width)
        each += sweep.lists.entries / owners * (2 * costs.CARRY + costs.ENTRY / 2)
        return cls(
            **shown(changes, changes.old.method == "exact" and sweep.margins.exact),
            changes=changes,
            afresh=afresh,
            cycles=min(1.0, SCATTERED * again) * sweep.lists.cycles + (1 - again) * owners * each,
            candidates=again * sweep.candidates,
            sweep=sweep,
            states=states,
            extending=each,
        )

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        if not self.sweep.margins.shortlist:
            sample = replace(sample, index=sample.index.with_rows_by_cell(resources))
        exact, count = Lister.of(sample, resources.backend), count_owners(sample)
        length, folder = self.sweep.lists.entries / count, self.task_folder
        lister = replace(exact, margins=self.sweep.margins, length=length)
        owners = sample.index.cells.groups.nodes[:count]
        again, unlisted = (owners[self.states[owners] == state] for state in (AGAIN, UNLISTED))
        old = OldParts.of(self.changes, resources.scratch)
        extender = _Extender(exact, _fresh_groups(self.changes, sample), self.states)

        target = 4 * task_cost(self.cycles, sample.goal.tuning)
        steps = {
            "Carrying over": (
                partial(extender.old_lists, old, self.changes.renumbered),
                old.tasks(self.extending / max(1.0, length), target),
            ),
            "Extending": (
                partial(extender.no_lists, unlisted),
                _node_tasks(1, len(unlisted), self.extending, target),
            ),
            "Ranking": (
                partial(_searched, lister, again),
                _node_tasks(2, len(again), SCATTERED * self.sweep.lists.cycles / count, target),
            ),
        }
        runner.drop_stale(folder, [task for _, own in steps.values() for task in own], False)
        found = Found({}, sample.index.cells.size_summary())
        with resources.clock("neighbors"):
            for label, (entries, tasks) in steps.items():
                found.done.update(runner.run(label, weighed(exact, entries), tasks, folder))
        if self.name == "exact":
            return found
        audit = partial(audit_lists, sample, exact, runner.parts(folder), found)
        return replace(found, missed=Missed(measure=audit))

    def footprint(self, sample: Sample) -> Footprint:
        return self.sweep.footprint(sample)


def _states(changes: Changes, old: OldParts, sample: Sample) -> np.ndarray:
    renumbered, lock = changes.renumbered, Lock()
    sizes, lost = np.zeros((2, len(renumbered)), np.int32)

    def count(task: Task) -> None:
        for src, dst, _ in old.read(task, weights=False):
            starts = np.flatnonzero(np.diff(src, prepend=-1))
            gone = np.add.reduceat(renumbered.take(dst) < 0, starts, dtype=np.int32)
            with lock:
                sizes[src[starts]] += np.diff(starts, append=len(src))
                lost[src[starts]] += gone

    tasks = old.tasks(1.0, 1.0)
    with Progress("Reading lists", len(tasks)) as progress:
        sample.threads.map(count, tasks, progress)
    cut_short = sizes == changes.old.manifest["settings"]["k"]
    if changes.old.method != "exact":  # Its short lists may not be whole.
        cut_short |= lost > 0
    kept = (renumbered >= 0) & ~(cut_short & (sizes - lost < sample.goal.k))
    states = np.full(len(changes.fresh), AGAIN, np.uint8)
    states[renumbered[kept]] = np.where(sizes > lost, LISTED, UNLISTED)[kept]
    return states


def _fresh_groups(changes: Changes, sample: Sample) -> Groups:
    """The fresh rows that a list may hold."""
    cells = sample.index.targets.groups if sample.index.targets else sample.index.cells.groups
    nodes = np.sort(cells.nodes[changes.fresh[cells.nodes]])
    nodes = nodes[nodes >= (sample.index.vectors.side_start or 0)]
    most = group_rows(sample.index.vectors.dim, sample.goal.tuning)
    return Groups(nodes, split_runs(np.array([0, len(nodes)]), most)[0])


def _node_tasks(round: int, count: int, each: float, target: float) -> list[Task]:
    """Their ranges are of nodes in a list, not of groups."""
    ends = split_runs(np.array([0, count]), max(1, int(target / max(1.0, each))))[0].tolist()
    return [Task(round, a, b, 0, 1, (b - a) * each) for a, b in pairwise(ends)]


def _searched(
    lister: Lister, nodes: np.ndarray, task: Task, tally: dict[str, float]
) -> Iterator[Edges]:
    return lister.entries_for(nodes[task.begin : task.end], tally)


@dataclass(frozen=True, eq=False)
class _Extender:
    """Gives lists from old entries and the fresh rows, with scores for weights."""

    lister: Lister
    fresh: Groups
    states: np.ndarray

    def old_lists(
        self, old: OldParts, renumbered: np.ndarray, task: Task, tally: dict[str, float]
    ) -> Iterator[Edges]:
        space, threshold = self.lister.space, self.lister.threshold
        for src, dst, weight in _whole_lists(old.read(task)):
            known = Edges(renumbered.take(src), renumbered.take(dst), space.metric.flipped(weight))
            known = known.only((np.minimum(*known[:2]) >= 0) & (self.states[known.src] == LISTED))
            nodes = np.sort(known.src[np.flatnonzero(np.diff(known.src, prepend=-1))])
            if threshold > space.metric.lowest:
                known = known.only(space.reach(known, threshold))
            yield from self._extended(nodes.astype(np.int64), known, tally)

    def no_lists(self, nodes: np.ndarray, task: Task, tally: dict[str, float]) -> Iterator[Edges]:
        none = Edges(nodes[:0], nodes[:0], np.empty(0, np.float32))
        for start in range(task.begin, task.end, MOST_NODES):
            some = np.sort(nodes[start : min(start + MOST_NODES, task.end)])
            yield from self._extended(some, none, tally)

    def _extended(
        self, nodes: np.ndarray, known: Edges, tally: dict[str, float]
    ) -> Iterator[Edges]:
        """`known` has the lists of some of the ascending nodes, each as one run, best first."""
        if not len(nodes):
            return
        lister, k = self.lister, self.lister.most
        starts = np.flatnonzero(np.diff(known.src, prepend=-1))
        kth = starts[np.diff(starts, append=len(known.src)) >= k] + (k - 1)
        floors = np.full(len(nodes), -np.inf, np.float32)
        floors[nodes.searchsorted(known.src[kth])] = known.weight[kth]
        most = int(lister.cells.sizes.max())
        left = Groups(nodes, split_runs(np.array([0, len(nodes)]), most)[0])
        first, last = np.zeros(len(left), np.int64), np.full(len(left), len(self.fresh), np.int64)
        tiles = Tiles(left, self.fresh, first, last, lister.threshold, directed=True, best=k)
        room = len(known.src) + 3 * (max(lister.entries, 2 * k) + len(nodes))
        with muted():
            tiles = replace(tiles, floors=floors)
            best = lister.backend.top_k(lister.space, tiles, None, room, tally, known)
        heartbeat()
        if best is None:
            for half in np.array_split(nodes, 2):
                yield from self._extended(half, known.only(np.isin(known.src, half)), tally)
            return
        dtype = node_dtype(len(self.states))
        yield Edges(nodes.repeat(best.sizes).astype(dtype), best.dst.astype(dtype), best.scores)


def _whole_lists(batches: Iterator[Edges]) -> Iterator[Lists]:
    """The same entries, cut only between two lists."""
    rest: list[Lists] = []
    for batch in batches:
        lists = Lists.joined([*rest, Lists(*batch)])
        ends = lists.ends
        last = int(ends[-2]) + 1 if len(ends) > 1 else 0
        rest = [Lists(*(column[last:] for column in lists))]
        yield Lists(*(column[:last] for column in lists))
    yield from rest
