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
from graphbuild.units import counted

WORTHWHILE = 0.9  # Entries are given up only for less than this share of the exact cost.
# A sweep loses about this share of the entries beyond its margins, if its back end prunes. It
# meets the others while its bars are still low, or in the padding of its tiles.
LOST = 0.65
JOINS, MOST_JOINS = 2, 3  # Rounds of local joins: in a plan that has any, and after top-ups.
JOINS_GAIN = 3.0  # A plan expects them to divide the misses by this,
JOINS_WORTHWHILE = 0.75  # and uses them only for less than this share of a sweep's cost.


@dataclass(frozen=True, kw_only=True)
class Directed(Method):
    """One sweep over the cells within the margins, and then some rounds of local joins."""

    kind = "knn.directed"
    lists: ListForecast  # Of the sweep.
    margins: Margins = Margins()  # noqa: RUF009
    joins: int = 0
    join_cycles: float = 0.0  # Of one round; 0 if there can be none.
    sweeps: int = 0  # Those before this one, which fell short.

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

        def planned(joins: int) -> "Directed":
            lost = (LOST if lister.prunes else 1.0) / (JOINS_GAIN if joins else 1.0)
            loss = tuning.list_aim * (1 - sample.goal.recall) / lost
            margins, kept = entries.margins(lister.most, loss)
            shown = {"name": "cells", "recall": 1 - lost * (1 - kept), "margins": margins}
            return cls._of(some.forecast(margins), joins * each, joins=joins, **shown)

        sweep = planned(0)
        if tuning.local_joins is False or not sweep.margins.shortlist:
            return sweep
        if not local_join.can_join(sample, lister, some.lists):
            return sweep
        if tuning.local_joins or JOINS * each < JOINS_WORTHWHILE * sweep.cycles / 2:
            joined = planned(JOINS)
            if tuning.local_joins or joined.cycles < JOINS_WORTHWHILE * sweep.cycles:
                shortlist = replace(joined.margins, shortlist=sweep.margins.shortlist)
                return replace(joined, margins=shortlist, join_cycles=each)
        return replace(sweep, join_cycles=each)

    @classmethod
    def _of(cls, lists: ListForecast, more_cycles: float, **fields: Any) -> "Directed":
        scored = lists.candidates * (1 + fields.get("joins", 0))
        return cls(lists=lists, cycles=lists.cycles + more_cycles, candidates=scored, **fields)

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
        """Runs every round, and returns the last one's tasks."""
        folder, parts = self.task_folder, runner.parts(self.task_folder)
        costs = [self.lists.cycles] + [self.join_cycles] * self.joins
        rounds = [list_tasks(sample, "k", round, cycles) for round, cycles in enumerate(costs)]
        runner.drop_stale(folder, [task for tasks in rounds for task in tasks], of_lists=False)
        with resources.clock("neighbors"):
            done = runner.run("Ranking", _weighed(lister, lister.entries_of), rounds[0], folder)
        for tasks in rounds[1:]:
            with resources.clock("local_joins"):
                earlier, join = [done[name] for name in sorted(done)], None
                if {task.name for task in tasks} - parts.finished().keys():
                    mapped = sample.index.mapped_bytes
                    join = local_join.LocalJoin.after(lister, parts, earlier, mapped, resources)
                produce = _weighed(lister, (join or lister).entries_of)
                done = runner.run("Joining locally", produce, tasks, folder)
                if join:
                    join.links.path.unlink()
                del join, produce  # The next round's tables need their room.
        return done

    def widened(self, sample: Sample, found: int, missed: NodeSample, left: float) -> Method:
        if not left:
            return replace(self, name="exact", margins=Margins(), joins=0, sweeps=self.sweeps + 1)
        # A first round of joins finds most of the misses, and a later one few.
        if self.join_cycles and self.joins < MOST_JOINS and left >= (0.4 if self.joins else 0.25):
            return replace(self, joins=self.joins + 1)
        old, reach = self.margins, float(np.quantile(missed.scores, 1 - left))
        kept = 0 if self.sweeps else old.shortlist  # A second failure may be the shortlists' fault.
        share = (1 + old.filter) / 2 if kept else 1.0
        margins = Margins(share, min(1.0, max(reach / share, 1.2 * old.reach)), kept)
        name = "exact" if margins.exact else self.name
        again = replace(self, name=name, margins=margins, sweeps=self.sweeps + 1)
        return again if kept else replace(again, joins=0, join_cycles=0.0)

    def describe(self) -> str:
        rounds = f" and {counted(self.joins, 'local join')}" if self.joins else ""
        return "an exact sweep" if self.margins.exact else f"a narrow sweep{rounds}"

    def footprint(self, sample: Sample) -> Footprint:
        lists, k = self.lists, min(sample.goal.k, sample.pairs.live)
        return Footprint(
            tuple(lists.interval),
            lists.entry_bytes,
            scratch=self.joins * lists.entries * lists.entry_bytes,
            tables=local_join.table_bytes(sample, k) if self.join_cycles else 0,
            copies_rows=not self.margins.shortlist,
        )

    @property
    def task_folder(self) -> str:
        return f"lists-{self.sweeps}"

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Method:
        lists, margins = ListForecast(**fields["lists"]), Margins(**fields["margins"])
        return super().restored(fields | {"lists": lists, "margins": margins})


METHOD = Directed


def _weighed(lister: Lister, entries: Produce) -> Produce:
    return partial(_flipped, lister.space.metric, entries)


def _flipped(
    metric: Metric, entries: Produce, task: Task, tally: dict[str, float]
) -> Iterator[Edges]:
    for src, dst, scores in entries(task, tally):
        yield Edges(src, dst, metric.flipped(scores))
