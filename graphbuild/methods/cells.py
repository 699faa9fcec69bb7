"""`exact` and `cells`: every cell meets every later one, for the pairs whose gap is within a reach.

With the reach at the filter's own limit, nothing is lost and the method is `exact`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graphbuild.backends.protocol import CellRule, Groups, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.index.cells import Cells
from graphbuild.index.nodes import NodeSample
from graphbuild.index.recall import audit_cycles
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Footprint, Found, Method, Missed
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import Task, cut, task_cost

NEAR_MISSES = 4  # Up to this many candidates for each edge are taken to lie where the edges do.


@dataclass(frozen=True, kw_only=True)
class CellSearch(Method):
    kind = "cells"
    reaches: Sequence[int]  # One for each round. A round owns the gaps beyond the last one's.

    @classmethod
    def exact(cls, sample: Sample, reason: str) -> Method:
        cycles = _cycles(sample, sample.limit)
        return cls(
            name="exact",
            reason=reason,
            cycles=cycles,
            candidates=sample.candidates,
            reaches=(sample.limit,),
        )

    @classmethod
    def propose(cls, sample: Sample, aim: float) -> Method:
        reach, recall = _reach(sample, sample.edges, 1 - aim)
        audit = audit_cycles(sample)
        cycles = _cycles(sample, reach) + min(audit.by_sifting, audit.by_cells)
        scored = recall * sample.total.estimate + _near_misses(sample, reach)
        return cls(name="cells", cycles=cycles, candidates=scored, recall=recall, reaches=(reach,))

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        index = sample.index.with_rows_by_cell(resources)
        done, missed = runner.join(self.kind, index.space, *self.tasks(sample, index.cells)), None
        if self.reaches[-1] < sample.limit:
            beyond = index.cells.rule(self.reaches[-1], sample.limit)
            missed = Missed(beyond, partial(index.cells.owned, index.space, beyond))
        return Found(done, index.cells.size_summary(), missed)

    def tasks(
        self, sample: Sample, cells: Cells
    ) -> tuple[list[Task], Callable[[Task], Iterator[Tiles]]]:
        rules, meetings = _rules(sample, self.reaches), cells.meetings(sample.limit)
        partners, tasks = _partners(cells, meetings)[0], []
        for round, rule in enumerate(rules):
            costs = _group_cycles(sample, rule)
            tasks += cut(round, costs, partners, task_cost(costs.sum(), sample.goal.tuning))
        return tasks, partial(_tiles, cells.groups, meetings, sample.threshold, rules)

    def widened(self, sample: Sample, found: int, missed: NodeSample, left: float) -> Method:
        reach = _reach(sample, missed, left)[0] if left else sample.limit
        name = "exact" if reach >= sample.limit else self.name
        return replace(self, name=name, reaches=(*self.reaches, reach))

    def footprint(self, sample: Sample) -> Footprint:
        return super().footprint(sample)._replace(copies_rows=True)


METHOD = CellSearch


def _tiles(
    groups: Groups, meetings: np.ndarray, threshold: float, rules: list[CellRule | None], task: Task
) -> Iterator[Tiles]:
    ours = meetings[(meetings[:, 0] < task.end) & (meetings[:, 1] > task.begin)]
    # A left group has one range of partners in a Tiles, so its n-th range goes in the n-th.
    turns = np.arange(len(ours)) - np.searchsorted(ours[:, 0], ours[:, 0])
    for turn in range(turns.max(initial=-1) + 1):
        first, last = np.zeros((2, len(groups)), np.int64)
        for begin, end, low, high in ours[turns == turn]:
            left = np.arange(max(begin, task.begin), min(end, task.end))
            first[left], last[left] = np.minimum(np.maximum(low, left) + task.piece, high), high
        yield Tiles(groups, groups, first, last, threshold, rules[task.round], task.pieces)


def _partners(cells: Cells, meetings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many groups each group meets, and how many rows they have; its own rows count half."""
    starts, groups, rows = cells.groups.starts, *np.zeros((2, len(cells.groups)))
    for begin, end, low, high in meetings:
        first = np.maximum(low, np.arange(begin, end))
        groups[begin:end] += high - first
        rows[begin:end] += starts[high] - starts[first]
        if low == begin:
            rows[begin:end] -= np.diff(starts[begin : end + 1]) / 2
    return groups, rows


def _rules(sample: Sample, reaches: Sequence[int]) -> list[CellRule | None]:
    if reaches[0] >= sample.limit and sample.share(sample.limit) > sample.costs.UNPRUNED:
        return [None]
    return [sample.index.cells.rule(*gaps) for gaps in zip((-1, *reaches), reaches, strict=False)]


def _reach(sample: Sample, edges: NodeSample, lost: float) -> tuple[int, float]:
    """The shortest reach that loses at most this share of the edges, and the share it keeps."""
    if not len(edges.src):
        return sample.limit, 1.0
    gaps = sample.index.cells.gaps(sample.index.space, edges.src, edges.dst)
    order = np.argsort(gaps)
    kept = np.cumsum(edges.counts[order])
    reach = int(gaps[order[np.searchsorted(kept, (1 - lost) * kept[-1])]])
    return reach, min(1.0, float(edges.counts[gaps <= reach].sum() / kept[-1]))


def _cycles(sample: Sample, reach: int) -> float:
    return float(_group_cycles(sample, _rules(sample, [reach])[0]).sum())


def _near_misses(sample: Sample, reach: int) -> float:
    near = sample.near
    if reach >= sample.limit or not len(near.src):
        return float(near.counts.sum())
    gaps = sample.index.cells.gaps(sample.index.space, near.src, near.dst)
    return float(near.counts[gaps <= reach].sum())


def _group_cycles(sample: Sample, rule: CellRule | None) -> np.ndarray:
    """What each left group costs in a round with this rule."""
    index, costs, sampled = sample.index, sample.costs, sample.edges
    partners, columns = _partners(index.cells, index.cells.meetings(sample.limit))
    width, sizes = index.projection.width, index.cells.sizes.astype(float)
    pairs = sizes * columns
    share = 1.0  # Of the pairs that the coarse cells leave.
    if rule:
        share = min(1.0, sample.share(rule.high) * sample.pairs.total / max(1.0, pairs.sum()))
    cycles = pairs * costs.padded(share) * costs.pair(width) + partners * costs.TILE
    if rule:
        cycles += (sizes * partners + columns) * costs.row_and_cell(width, share)
    if not cycles.any() or (rule and rule.low >= 0):  # A later round finds few edges.
        return cycles

    edges = float(sampled.counts.sum())
    candidates = edges + _near_misses(sample, rule.high if rule else sample.limit)
    scoring = costs.scoring(candidates, sample.pairs.live, index.vectors.dim)
    near = min(1.0, NEAR_MISSES * edges / candidates) if candidates else 0.0
    refining = sample.refining * candidates / max(1.0, sample.candidates)
    cycles *= 1 + ((1 - near) * scoring + refining) / cycles.sum()
    if edges:
        lower = np.minimum(index.cells.group_of(sampled.src), index.cells.group_of(sampled.dst))
        each = near * scoring / edges + costs.EDGE
        cycles += np.bincount(lower, sampled.counts * each, len(cycles))
    return cycles
