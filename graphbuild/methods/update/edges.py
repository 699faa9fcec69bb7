"""Updates a threshold graph. The pairs of two kept rows are carried, and all others searched."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock

import numpy as np

from graphbuild.backends.protocol import Backend, CellRule, Space, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done, Parts
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Footprint, Found, Method, Missed
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import Task, cut, task_cost
from graphbuild.methods.update.base import OldParts, Update, shown
from graphbuild.methods.update.changes import Changes, side_shares


@dataclass(frozen=True, kw_only=True)
class EdgeUpdate(Update):
    """Its search is exact, so the recall of an approximate graph can only rise by it."""

    search_cycles: float
    rule: CellRule | None

    @classmethod
    def over(cls, changes: Changes, sample: Sample, afresh: Callable[[], Method]) -> Method:
        index, costs, share = sample.index, sample.costs, sample.goal.searched
        width, live = index.projection.width, sample.pairs.live
        left = sample.share(sample.limit)
        filtering = share * sample.pairs.total * costs.pair(width)
        cells = min(len(index.cells.groups), int(changes.fresh.sum()))
        pruned = filtering * costs.padded(left) + live * cells * costs.row_and_cell(width, left)
        scored = share * sample.candidates
        search = min(filtering, pruned) + share * sample.refining
        search += costs.scoring(scored, live, index.vectors.dim, rounds=1)
        return cls(
            **shown(changes, changes.old.method == "exact"),
            changes=changes,
            afresh=afresh,
            cycles=search + changes.old.num_edges * (costs.CARRY + costs.EDGE),
            candidates=scored,
            search_cycles=search,
            rule=index.cells.rule(-1, sample.limit) if pruned < filtering else None,
        )

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        changes, index, costs, folder = self.changes, sample.index, sample.costs, self.task_folder
        old, target = (
            OldParts.of(changes, resources.scratch),
            task_cost(self.cycles, sample.goal.tuning),
        )
        carrying = old.tasks(costs.CARRY + costs.EDGE, target)
        nodes = index.cells.groups.nodes
        tiles = index.cells.search(nodes[changes.fresh[nodes]], sample.threshold, self.rule)
        partners = tiles.last - tiles.first
        sizes = np.diff(tiles.left.starts) * partners
        # A rule groups the rows otherwise, so a resume on another device must see other names.
        cycles = sizes * (self.search_cycles / max(1, sizes.sum())) + 1
        searching = cut(1 if self.rule else 2, cycles, partners, target)
        runner.drop_stale(folder, carrying + searching, of_lists=False)

        stricter = sample.threshold if self._is_stricter(sample) else None
        with resources.clock("carry"):
            carry = partial(_carried, old, changes.renumbered, index.space, stricter)
            done = runner.run("Carrying over", carry, carrying, folder)
        with resources.clock("join"):
            search = partial(_searched, resources.backend, index.space, tiles, changes.fresh)
            done |= runner.run("Joining", search, searching, folder)
        degrees = partial(_stored_degrees, runner.parts(folder), done, sample)
        missed = None if self.name == "exact" else Missed(stored=degrees)
        return Found(done, index.cells.size_summary(), missed)

    def footprint(self, sample: Sample) -> Footprint:
        """At the same threshold, the earlier graph tells how many edges the kept rows have."""
        sampled, old = super().footprint(sample), self.changes.old
        if self._is_stricter(sample):
            return sampled
        lost = 1 - _pairs_among(self.changes.renumbered >= 0, old.manifest["side_start"])
        fresh = 1 - _pairs_among(~self.changes.fresh, sample.index.vectors.side_start)
        # The few rows that differ may have half or twice the usual degree.
        ends = zip(sampled.edges, (1, 0.5, 2), strict=True)
        edges = (old.num_edges * max(0, 1 - lost / by) + fresh * count * by for count, by in ends)
        return sampled._replace(edges=tuple(edges))

    def _is_stricter(self, sample: Sample) -> bool:
        built = self.changes.old.manifest["settings"]["similarity_threshold"]
        return sample.threshold > sample.goal.metric.flipped(built)


def _pairs_among(nodes: np.ndarray, middle: int | None) -> float:
    """The share of all pairs that have both ends in a mask."""
    return math.prod(side_shares(nodes, middle))


def _carried(
    old: OldParts,
    renumbered: np.ndarray,
    space: Space,
    stricter: float | None,
    task: Task,
    tally: dict[str, float],
) -> Iterator[Edges]:
    for src, dst, weight in old.read(task):
        src, dst = renumbered.take(src), renumbered.take(dst)
        low, high = np.minimum(src, dst), np.maximum(src, dst, out=dst)
        edges = Edges(low, high, weight).only(low >= 0)
        if stricter is not None:
            scored = edges._replace(weight=space.metric.flipped(edges.weight))
            edges = edges.only(space.reach(scored, stricter))
        yield edges


def _searched(
    backend: Backend,
    space: Space,
    tiles: Tiles,
    fresh: np.ndarray,
    task: Task,
    tally: dict[str, float],
) -> Iterator[Edges]:
    own, last = slice(task.begin, task.end), np.zeros_like(tiles.last)
    last[own] = tiles.last[own]
    tiles = replace(tiles, first=np.minimum(tiles.first + task.piece, last), last=last)
    for edges in backend.join(space, replace(tiles, step=task.pieces), tally):
        # A pair of two fresh rows is found from both its ends.
        src, dst, scores = edges.only((edges.src < edges.dst) | ~fresh.take(edges.dst))
        yield Edges(np.minimum(src, dst), np.maximum(src, dst), space.metric.flipped(scores))


def _stored_degrees(
    parts: Parts, done: dict[str, Done], sample: Sample, nodes: np.ndarray
) -> np.ndarray:
    """Those of some ascending nodes."""
    sampled, degrees = np.zeros(sample.index.vectors.count, bool), np.zeros(len(nodes), np.int64)
    sampled[nodes], lock = True, Lock()

    def count(task: Done) -> None:
        for edges in parts.read(task, weights=False):
            for ends in edges[:2]:
                found = np.bincount(nodes.searchsorted(ends[sampled.take(ends)]), None, len(nodes))
                with lock:
                    degrees[:] += found

    sample.threads.map(count, list(done.values()))
    return degrees
