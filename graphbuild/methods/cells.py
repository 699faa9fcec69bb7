"""`exact` and `cells`: every cell meets every later one, for the pairs whose gap is within a reach.

With the reach at the filter's own limit, nothing is lost and the method is `exact`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graphbuild.backends.protocol import CellRule, Tiles
from graphbuild.backends.resources import Resources
from graphbuild.index.cells import Cells
from graphbuild.index.nodes import NodeSample
from graphbuild.index.recall import audit_cycles
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Footprint, Found, Method, Missed
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import Task, cut, task_cost

UNPRUNED = 0.8  # Where the cell bound leaves more of the pairs than this, applying it is a loss.
NEAR_MISSES = 4  # Up to this many candidates for each edge are taken to lie where the edges do.


@dataclass(frozen=True, kw_only=True)
class CellSearch(Method):
    kind = "cells"
    reaches: Sequence[int]  # One for each round. A round owns the gaps beyond the last one's.

    @classmethod
    def exact(cls, sample: Sample, reason: str) -> Method:
        cycles = _cycles(sample, sample.limit)
        return cls(name="exact", reason=reason, cycles=cycles, reaches=(sample.limit,))

    @classmethod
    def propose(cls, sample: Sample, aim: float) -> Method:
        reach, recall = _reach(sample, sample.edges, 1 - aim)
        audit = audit_cycles(sample)
        cycles = _cycles(sample, reach) + min(audit.by_sifting, audit.by_cells)
        return cls(name="cells", cycles=cycles, recall=recall, reaches=(reach,))

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        index = sample.index.with_rows_by_cell(resources)
        done, missed = runner.join(self.kind, index.space, *self.tasks(sample, index.cells)), None
        if self.reaches[-1] < sample.limit:
            beyond = index.cells.rule(self.reaches[-1], sample.limit)
            missed = Missed(beyond, partial(index.cells.owned, index.space, beyond))
        return Found(done, index.cells.size_summary(), missed)

    def tasks(self, sample: Sample, cells: Cells) -> tuple[list[Task], Callable[[Task], Tiles]]:
        rules = _rules(sample, self.reaches)
        first, last = _later_partners(cells)
        tasks = []
        for round, rule in enumerate(rules):
            costs = _group_cycles(sample, rule)
            tasks += cut(round, costs, last - first, task_cost(costs.sum(), sample.goal.tuning))
        return tasks, partial(_tiles, cells, sample.threshold, rules)

    def widened(self, sample: Sample, found: int, missed: NodeSample, left: float) -> Method:
        reach = _reach(sample, missed, left)[0] if left else sample.limit
        name = "exact" if reach >= sample.limit else self.name
        return replace(self, name=name, reaches=(*self.reaches, reach))

    def footprint(self, sample: Sample) -> Footprint:
        return super().footprint(sample)._replace(copies_rows=True)


METHOD = CellSearch


def _tiles(cells: Cells, threshold: float, rules: list[CellRule | None], task: Task) -> Tiles:
    first, last = _later_partners(cells)
    last[: task.begin] = last[task.end :] = 0
    first = np.minimum(first + task.piece, last)
    return Tiles(cells.groups, cells.groups, first, last, threshold, rules[task.round], task.pieces)


def _later_partners(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The range of groups that each group meets. Of two groups, the lower one meets the higher."""
    groups = np.arange(len(cells.groups))
    first, last = cells.partners(groups)
    return np.minimum(np.maximum(first, groups), last), last


def _rules(sample: Sample, reaches: Sequence[int]) -> list[CellRule | None]:
    if reaches[0] >= sample.limit and sample.share(sample.limit) > UNPRUNED:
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


def _group_cycles(sample: Sample, rule: CellRule | None) -> np.ndarray:
    """What each left group costs in a round with this rule."""
    index, costs, sampled = sample.index, sample.costs, sample.edges
    share = sample.share(rule.high) if rule else 1.0
    first, last = _later_partners(index.cells)
    width, sizes = index.projection.width, index.cells.sizes.astype(float)
    columns = index.cells.groups.starts[last] - index.cells.groups.starts[first]
    pairs = sizes * (columns - (first == np.arange(len(sizes))) * sizes / 2)
    cycles = pairs * share * costs.pair(width)
    if rule:
        cycles += (sizes * (last - first) + columns) * costs.row_and_cell(width, share)
    if not cycles.any() or (rule and rule.low >= 0):  # A later round finds few edges.
        return cycles

    edges = float(sampled.counts.sum())
    # A shorter reach leaves out candidates too, though not in proportion.
    kept = (share / max(sample.share(sample.limit), 1e-9)) ** 0.5 if rule and share else 1.0
    candidates = edges + max(0.0, index.candidates - edges) * min(1.0, kept)
    scoring = costs.scoring(candidates, sample.pairs.live, index.vectors.dim)
    near = min(1.0, NEAR_MISSES * edges / candidates) if candidates else 0.0
    cycles *= 1 + (1 - near) * scoring / cycles.sum()
    if edges:
        lower = np.minimum(index.cells.group_of(sampled.src), index.cells.group_of(sampled.dst))
        each = near * scoring / edges + costs.EDGE
        cycles += np.bincount(lower, sampled.counts * each, len(cycles))
    return cycles
