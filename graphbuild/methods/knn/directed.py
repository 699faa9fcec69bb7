"""`k`: the lists are the graph, exact or within a reach that a recall target allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done, Parts
from graphbuild.index.nodes import NodeSample
from graphbuild.index.recall import Recall
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Footprint, Found, Method, Missed
from graphbuild.methods.knn.by_hand import hashed_lists
from graphbuild.methods.knn.forecast import (
    SAMPLE_NODES,
    ListForecast,
    ListSample,
    count_owners,
    list_tasks,
)
from graphbuild.methods.knn.lists import Lister, Lists
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import Task

MISSES_AT_TARGET = 500  # That an audit's sample would hold if recall were just at its target.
WORTHWHILE = 0.9  # Entries are given up only for less than this share of the exact cost.
CLOSER_LOOKS = 2  # Times that an audit in doubt takes more nodes, before all is searched again.


@dataclass(frozen=True, kw_only=True)
class Directed(Method):
    kind = "knn.directed"
    lists: ListForecast
    reach: float = 1.0

    @classmethod
    def over(cls, base: Method, sample: Sample, resources: Resources) -> Method:
        """`base` is exact, or LSH as the user set it."""
        goal, lister = sample.goal, Lister.of(sample, resources.backend)
        audited = _audit_size(sample, lister) if goal.recall < 1 else 0
        some = ListSample.take(sample, lister, max(SAMPLE_NODES, audited // 2), goal.rng("probe"))
        exact = cls._of(some.forecast(), name=base.name, reason=base.reason, recall=base.recall)
        if goal.recall == 1:
            return exact
        reaches = np.sort(some.reaches())
        allowed = goal.tuning.list_aim * (1 - goal.recall) * len(reaches)
        if len(reaches):
            reach = float(reaches[-1 - min(int(allowed), len(reaches) - 1)])
            short = some.forecast(reach)
            cost = (short.cycles + some.cycles_to_take(audited)) / exact.cycles
            if reach < 1 and (cost < WORTHWHILE or goal.method == "cells"):
                why = f"lists to a recall of {goal.recall:g}, at {cost:.0%} of the exact cost"
                recall = float(np.mean(reaches <= reach))
                method = cls._of(short, name="cells", reason=why, recall=recall, reach=reach)
                return replace(method, cycles=cost * exact.cycles)
        return replace(exact, reason=f"a recall of {goal.recall:g} would save little or nothing")

    @classmethod
    def _of(cls, lists: ListForecast, **fields: Any) -> "Directed":
        return cls(lists=lists, cycles=lists.cycles, candidates=lists.candidates, **fields)

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        sample = replace(sample, index=sample.index.with_rows_by_cell(resources))
        exact, length = Lister.of(sample, resources.backend), self.lists.entries
        found = hashed_lists(exact, sample, resources)
        length /= count_owners(sample)
        lister = replace(exact, keys=found.keys, reach=self.reach, length=length)
        tasks, folder = list_tasks(sample, "k", 0, self.lists.cycles), self.task_folder
        runner.drop_stale(folder, tasks, of_lists=False)
        with resources.clock("neighbors"):
            found = replace(
                found, done=runner.run("Ranking", partial(_edges, lister), tasks, folder)
            )
        if self.reach == 1:
            return found
        audit = partial(_audit, sample, exact, runner.parts(folder), found)
        return replace(found, missed=Missed(measure=audit))

    def widened(self, sample: Sample, found: int, missed: NodeSample, left: float) -> Method:
        reach = float(np.quantile(missed.scores, 1 - left)) if left else 1.0
        reach = min(1.0, max(reach, 1.2 * self.reach))
        return replace(self, name="exact" if reach == 1 else self.name, reach=reach)

    def footprint(self, sample: Sample) -> Footprint:
        return Footprint(tuple(self.lists.interval), self.lists.entry_bytes, copies_rows=True)

    @property
    def task_folder(self) -> str:
        return f"lists-{self.top_ups}"  # A wider search replaces every list.

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Method:
        return super().restored(fields | {"lists": ListForecast(**fields["lists"])})


METHOD = Directed


def _edges(lister: Lister, task: Task, tally: dict[str, float]) -> Iterator[Edges]:
    for src, dst, scores in lister.entries_of(task, tally):
        yield Edges(src, dst, lister.space.metric.flipped(scores))


def _audit_size(sample: Sample, lister: Lister) -> int:
    wanted = int(MISSES_AT_TARGET / lister.most / (1 - sample.goal.recall))
    return min(count_owners(sample), max(sample.goal.tuning.audit_nodes, wanted))


def _audit(
    sample: Sample, exact: Lister, parts: Parts, found: Found, rng: np.random.Generator
) -> tuple[Recall, NodeSample]:
    """Compares stored lists with exact ones. A miss's score is the reach that would find it."""
    nodes, count = sample.index.vectors.count, _audit_size(sample, exact)
    for _ in range(1 + CLOSER_LOOKS):
        some = ListSample.take(sample, exact, count, rng)
        chance, sampled = some.drawn.least_chance, np.zeros(nodes, bool)
        sampled[some.drawn.nodes] = True
        read = partial(_stored_keys, parts, sampled)
        stored = np.concatenate(sample.threads.map(read, list(found.done.values())))
        lost = ~np.isin(some.lists.keys(nodes), stored)
        src, dst, _ = (column[lost] for column in some.lists)
        # A NodeSample counts an edge at both its ends.
        misses = (2 * some.per_node(src), src, dst, some.reaches()[lost])
        missed = NodeSample(*some.drawn, *misses, np.full(len(src), 1 / chance))
        due = found.edges + (len(lost) - len(stored)) / chance
        shares = (missed.total.estimate, missed.total.high, missed.total.low)
        recall = Recall(*(max(0.0, 1 - share / max(1.0, due)) for share in shares))
        if not recall.recall_low < sample.goal.recall <= recall.recall:
            break
        count *= 3
    return recall, missed


def _stored_keys(parts: Parts, sampled: np.ndarray, done: Done) -> np.ndarray:
    keys = [np.empty(0, np.uint64)]
    for src, dst, nothing in parts.read(done, weights=False):
        at = np.flatnonzero(sampled.take(src))
        keys.append(Lists(src[at], dst[at], nothing).keys(len(sampled)))
    return np.concatenate(keys)
