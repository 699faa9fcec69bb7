"""`knn`: finds each node's list of neighbours, and writes the edges that the lists add.

Under a cap (`max_neighbors`) the lists are the whole graph. Without one they add to the edges that
another method finds at the threshold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.index.hashing import Hasher, Keys, hash_nodes
from graphbuild.index.interval import edge_total
from graphbuild.index.nodes import draw
from graphbuild.index.recall import Recall
from graphbuild.index.sample import Sample
from graphbuild.methods import restored
from graphbuild.methods.base import Footprint, Found, Method
from graphbuild.methods.knn.forecast import ListForecast, forecast_lists
from graphbuild.methods.knn.lists import Lister
from graphbuild.methods.knn.union import Listed, Union, list_entries, list_tasks
from graphbuild.methods.runner import Runner
from graphbuild.progress import Progress

CUT_BYTES = 16  # For each node, in `Listed.cuts`.


@dataclass(frozen=True, kw_only=True)
class Knn(Method):
    kind = "knn"
    base: Method  # Exact, or LSH as the user set it.
    lists: ListForecast

    @classmethod
    def over(cls, base: Method, sample: Sample, resources: Resources) -> Method:
        lists = forecast_lists(sample, resources)
        cycles = lists.cycles + (0.0 if sample.goal.max_neighbors else base.cycles)
        shown: dict[str, Any] = {name: getattr(base, name) for name in ("name", "reason", "recall")}
        scored = lists.candidates + (0.0 if sample.goal.max_neighbors else base.candidates)
        return cls(base=base, lists=lists, cycles=cycles, candidates=scored, **shown)

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        sample = replace(sample, index=sample.index.with_rows_by_cell(resources))
        goal, exact = sample.goal, Lister.of(sample, resources.backend)
        count = 2 if goal.hash and goal.max_neighbors and goal.min_neighbors else 1
        layers = [list_tasks(exact, n, self.lists.cycles, goal.tuning) for n in range(count)]
        for folder in (self.kind, self.task_folder):
            runner.drop_stale(folder, [task for tasks in layers for task in tasks], of_lists=True)

        if goal.max_neighbors:
            found, whole = _capped(exact, sample, resources), None
        else:
            found = self.base.run(sample, resources, runner)
            whole = replace(exact, keys=found.keys)
        mapped = sample.index.mapped_bytes + (found.keys.mapped_bytes if found.keys else 0)
        earlier: list[Listed] = []
        done, spill = found.done, runner.parts(self.kind)
        listers = _listers(exact, found.keys if goal.max_neighbors else None)
        for lister, tasks in zip(listers, layers, strict=True):
            with resources.clock("neighbors"):
                spilled = runner.run("Ranking", partial(list_entries, lister), tasks, self.kind)
            with resources.clock("merge"):
                listed = Listed.create(lister, spill, resources.scratch / f"cuts-{len(earlier)}")
                with Progress("Reading lists", len(spilled)) as progress:
                    resources.executor.map(listed.note_cuts, list(spilled.values()), progress)
                listed = replace(listed, cuts=resources.mapped(listed.cuts, mapped))
                union = Union(listed, earlier, whole, spilled)
                done = done | runner.run("Merging", union.edges, tasks, self.task_folder)
            earlier, mapped = [*earlier, listed], mapped + listed.cuts.mapped_bytes
        return replace(found, done=done)

    def footprint(self, sample: Sample) -> Footprint:
        base, lists = self.base.footprint(sample), self.lists
        if sample.goal.max_neighbors:
            base = base._replace(edges=(0.0, 0.0, 0.0), edge_bytes=lists.entry_bytes)
        return base._replace(
            edges=tuple(np.array([0, -1, 1]) * lists.error + lists.edges + base.edges),
            scratch=base.scratch + lists.entries * lists.entry_bytes,
            tables=base.tables + CUT_BYTES * sample.index.vectors.count,
            copies_rows=True,
        )

    @property
    def task_folder(self) -> str:
        return self.base.task_folder

    def record(self) -> dict[str, Any]:
        return self.base.record() | super().record() | {"base": self.base.record()}

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Method:
        own = {name: fields[name] for name in ("name", "reason", "recall", "cycles", "candidates")}
        return cls(base=restored(fields["base"]), lists=ListForecast(**fields["lists"]), **own)


METHOD = Knn


def _listers(exact: Lister, keys: Keys | None) -> Iterator[Lister]:
    """The searches for lists. Under hand-set LSH, `max_neighbors` ranks only LSH's edges."""
    if keys is None:
        yield exact
        return
    above = sum(step > exact.threshold for step in exact.steps)
    steps, shares = [*exact.steps[:above], exact.threshold], exact.shares[: above + 1]
    yield replace(exact, least=0, steps=steps, shares=shares, keys=keys)
    if exact.least:
        yield replace(exact, most=exact.least)


def _capped(exact: Lister, sample: Sample, resources: Resources) -> Found:
    """The start of a capped graph: no edges, but under hand-set LSH its keys and recall."""
    index, goal = sample.index, sample.goal
    found = Found({}, index.cells.size_summary())
    if not goal.hash:
        return found
    planes = goal.hash.planes(index.projection.centre)
    keys = hash_nodes(Hasher(index.space.rows, planes), 0, resources)
    keys = keys.mapped(resources, index.mapped_bytes)
    with resources.clock("audit"):
        rng = np.random.default_rng([goal.seed, 3])
        count = exact.sample_size(goal.tuning.audit_nodes)
        drawn = draw(index.cells, np.zeros_like(sample.crowding), count, rng)
        src, dst, *_ = exact.sampled(drawn.nodes, resources.threads)
        rank = np.arange(len(src)) - np.searchsorted(src, src)
        kept = (rank < exact.least) | replace(exact, keys=keys).admits(src, dst)
    owner = np.searchsorted(drawn.nodes, src)
    have, missed = (
        edge_total(np.bincount(owner[which], minlength=len(drawn.nodes)), *drawn[1:])
        for which in (kept, ~kept)
    )
    return replace(found, recall=Recall.of(have.estimate, missed), keys=keys)
