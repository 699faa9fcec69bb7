"""`k`: the lists are the graph, exact or within the margins that a recall target allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done
from graphbuild.index.nodes import NodeSample
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Footprint, Found, Method, Missed
from graphbuild.methods.knn import local_join
from graphbuild.methods.knn.audit import audit_lists, audit_size
from graphbuild.methods.knn.by_hand import hashed_lists
from graphbuild.methods.knn.forecast import (
    SAMPLE_NODES,
    ListForecast,
    ListSample,
    count_owners,
    list_tasks,
)
from graphbuild.methods.knn.lists import Lister
from graphbuild.methods.knn.margins import Margins, shortlist_lengths
from graphbuild.methods.runner import Produce, Runner
from graphbuild.methods.tasks import Task
from graphbuild.metrics.base import Metric

WORTHWHILE = 0.9  # Entries are given up only for less than this share of the exact cost.
# A sweep loses about this share of the entries beyond its margins, if its back end prunes. It
# meets the others while its bars are still low, or in the padding of its tiles.
LOST = 0.65
RARE_MISSES = 0.05  # Rarer ones crowd into few lists, so an audit needs more room for doubt.
JOIN_GAIN = 3.2  # A plan expects a local join to divide the misses by this,
JOIN_LOSS = 0.2  # while no more of the entries than this lie beyond the sweep's margins.
JOIN_WORTHWHILE = 0.85  # It has one only for less than this share of a plain sweep's cost.


@dataclass(frozen=True, kw_only=True)
class Directed(Method):
    """One sweep over the cells within the margins, and then perhaps a local join."""

    kind = "knn.directed"
    lists: ListForecast  # Of the sweep.
    margins: Margins = Margins()  # noqa: RUF009
    join_cycles: float = 0.0  # 0: there is no local join.

    @classmethod
    def over(cls, base: Method, sample: Sample, resources: Resources) -> Method:
        """`base` is exact, or LSH as the user set it."""
        goal, lister = sample.goal, Lister.of(sample, resources.backend)
        audited = audit_size(sample, lister) if goal.recall < 1 else 0
        # A search's bars stay about where slightly longer lists end.
        longer = replace(lister, most=shortlist_lengths(lister.most).stop) if audited else lister
        wider = ListSample.take(sample, longer, max(SAMPLE_NODES, audited // 2), goal.rng("probe"))
        some, shown = wider.cut_to(lister), {"name": base.name, "reason": base.reason}
        exact = cls._of(some.forecast(Margins()), 0, recall=base.recall, **shown)
        if goal.recall == 1:
            return exact
        if len(some.lists.src) and not (best := cls._cheapest(wider, some)).margins.exact:
            cycles = best.cycles + some.cycles_to_take(audited)
            if cycles < WORTHWHILE * exact.cycles or goal.method == "cells":
                cost = f"at {cycles / exact.cycles:.0%} of the exact cost"
                why = f"{best.describe()} for a recall of {goal.recall:g}, {cost}"
                return replace(best, cycles=cycles, reason=why)
        return replace(exact, reason=f"a recall of {goal.recall:g} would save little or nothing")

    @classmethod
    def _cheapest(cls, wider: ListSample, some: ListSample) -> "Directed":
        sample, lister, entries = some.sample, some.lister, wider.entries(wider.lists)
        tuning, each = sample.goal.tuning, local_join.join_cycles(sample, lister)
        allowed = 1 - sample.goal.recall
        misses = tuning.list_aim * allowed * min(1.0, allowed / RARE_MISSES) ** 0.25

        def planned(join: float) -> "Directed":
            lost = (LOST if lister.prunes else 1.0) / (JOIN_GAIN if join else 1.0)
            loss = min(misses / lost, JOIN_LOSS if join else 1.0)
            margins, kept = entries.margins(lister.most, loss)
            shown = {"name": "cells", "recall": 1 - lost * (1 - kept), "margins": margins}
            return cls._of(some.forecast(margins), join, **shown)

        sweep = planned(0.0)
        wanted = each < sweep.cycles if tuning.local_join is None else tuning.local_join
        if wanted and sweep.margins.shortlist and local_join.can_join(sample, lister, some.lists):
            joined = planned(each)
            if tuning.local_join or joined.cycles < JOIN_WORTHWHILE * sweep.cycles:
                margins = replace(joined.margins, shortlist=sweep.margins.shortlist)
                return replace(joined, margins=margins)
        return sweep

    @classmethod
    def _of(cls, lists: ListForecast, join: float, **fields: Any) -> "Directed":
        fields |= {
            "cycles": lists.cycles + join,
            "candidates": lists.candidates * (2 if join else 1),
        }
        return cls(lists=lists, join_cycles=join, **fields)

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        if not self.margins.shortlist:
            sample = replace(sample, index=sample.index.with_rows_by_cell(resources))
        exact = Lister.of(sample, resources.backend)
        found, length = hashed_lists(exact, sample, resources), self.lists.entries
        length /= count_owners(sample)
        lister = replace(exact, keys=found.keys, margins=self.margins, length=length)
        found = replace(found, done=self._lists(sample, lister, resources, runner))
        if self.margins.exact:
            return found
        audit = partial(audit_lists, sample, exact, runner.parts(self.task_folder), found)
        return replace(found, missed=Missed(measure=audit))

    def _lists(
        self, sample: Sample, lister: Lister, resources: Resources, runner: Runner
    ) -> dict[str, Done]:
        folder, parts = self.task_folder, runner.parts(self.task_folder)
        sweep = list_tasks(sample, "k", 0, self.lists.cycles)
        tasks = list_tasks(sample, "k", 1, self.join_cycles) if self.join_cycles else []
        runner.drop_stale(folder, sweep + tasks, of_lists=False)
        with resources.clock("neighbors"):
            done = runner.run("Ranking", weighed(lister, lister.entries_of), sweep, folder)
        if not tasks:
            return done
        with resources.clock("local_join"):
            swept, mapped = [done[name] for name in sorted(done)], sample.index.mapped_bytes
            join = local_join.LocalJoin.after(lister, parts, swept, mapped, resources)
            return runner.run("Joining locally", weighed(lister, join.entries_of), tasks, folder)

    def widened(self, sample: Sample, found: int, missed: NodeSample, left: float) -> Method:
        if not left:
            return replace(self, name="exact", margins=Margins(), join_cycles=0.0)
        old, reach = self.margins, float(np.quantile(missed.scores, 1 - left))
        kept = 0 if self.top_ups else old.shortlist  # A second failure may be their fault.
        share = (1 + old.filter) / 2 if kept else 1.0
        if kept and self.join_cycles:  # The join will find most of what lies further out.
            share = (1 + 3 * old.filter) / 4
            reach = min(reach, old.filter * old.reach * left**-0.6)
        margins = Margins(share, min(1.0, max(reach / share, 1.2 * old.reach)), kept)
        name = "exact" if margins.exact else self.name
        return replace(self, name=name, margins=margins, join_cycles=self.join_cycles * bool(kept))

    def describe(self) -> str:
        join = " and a local join" if self.join_cycles else ""
        return "an exact sweep" if self.margins.exact else f"a narrow sweep{join}"

    def footprint(self, sample: Sample) -> Footprint:
        lists, k = self.lists, min(sample.goal.k, sample.pairs.live)
        return Footprint(
            tuple(lists.interval),
            lists.entry_bytes,
            scratch=bool(self.join_cycles) * lists.entries * lists.entry_bytes,
            tables=local_join.table_bytes(sample, k) if self.join_cycles else 0,
            copies_rows=not self.margins.shortlist,
            lookups=local_join.lookups(sample, k) if self.join_cycles else 0,
        )

    @property
    def task_folder(self) -> str:
        return f"lists-{self.top_ups}"

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Method:
        lists, margins = ListForecast(**fields["lists"]), Margins(**fields["margins"])
        return super().restored(fields | {"lists": lists, "margins": margins})


METHOD = Directed


def weighed(lister: Lister, entries: Produce) -> Produce:
    return partial(_flipped, lister.space.metric, entries)


def _flipped(
    metric: Metric, entries: Produce, task: Task, tally: dict[str, float]
) -> Iterator[Edges]:
    for src, dst, scores in entries(task, tally):
        yield Edges(src, dst, metric.flipped(scores))
