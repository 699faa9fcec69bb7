"""`max_neighbors`, `min_neighbors` and `mutual`: lists that are merged into undirected edges.

Under a cap the lists are the whole graph. Without one they add to the edges that another method
finds at the threshold. A pair may be on both ends' lists, and must be written once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done, Parts
from graphbuild.index.hashing import Keys
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Footprint, Found, Method
from graphbuild.methods.knn import OverBase
from graphbuild.methods.knn.by_hand import hashed_lists
from graphbuild.methods.knn.cuts import CUT_BYTES, Cuts
from graphbuild.methods.knn.entries import Lists
from graphbuild.methods.knn.forecast import SAMPLE_NODES, ListForecast, ListSample, list_tasks
from graphbuild.methods.knn.lists import Lister
from graphbuild.methods.knn.margins import Margins
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import LISTS, Task
from graphbuild.progress import Progress

SPILL = "knn"  # The checkpoint's folder for the lists.


@dataclass(frozen=True, kw_only=True)
class Union(OverBase):
    kind = "knn.union"
    lists: ListForecast

    @classmethod
    def over(cls, base: Method, sample: Sample, resources: Resources) -> Method:
        rng, alone = sample.goal.rng("probe"), bool(sample.goal.max_neighbors)
        some = ListSample.take(sample, Lister.of(sample, resources.backend), SAMPLE_NODES, rng)
        lists = some.forecast(Margins(), _added_edges(some, rng))
        merging = lists.entries * sample.costs.merging(sample.index.vectors.dim)
        cycles = lists.cycles + merging + (0.0 if alone else base.cycles)
        scored = lists.candidates + (0.0 if alone else base.candidates)
        return cls.of(base, lists=lists, cycles=cycles, candidates=scored)

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        sample = replace(sample, index=sample.index.with_rows_by_cell(resources))
        goal, exact = sample.goal, Lister.of(sample, resources.backend)
        exact = replace(exact, length=self.lists.entries / sample.pairs.live)
        count = 2 if goal.hash and goal.max_neighbors and goal.min_neighbors else 1
        layers = [list_tasks(sample, LISTS, n, self.lists.cycles) for n in range(count)]
        for folder in (SPILL, self.task_folder):
            runner.drop_stale(folder, [task for tasks in layers for task in tasks], of_lists=True)

        if goal.max_neighbors:
            found, whole = hashed_lists(exact, sample, resources), None
        else:
            found = self.base.run(sample, resources, runner)
            whole = replace(exact, keys=found.keys)
        mapped = sample.index.mapped_bytes + (found.keys.mapped_bytes if found.keys else 0)
        earlier: list[Cuts] = []
        done, spill = found.done, runner.parts(SPILL)
        listers = _listers(exact, found.keys if goal.max_neighbors else None)
        for lister, tasks in zip(listers, layers, strict=True):
            with resources.clock("neighbors"):
                spilled = runner.run("Ranking", lister.entries_of, tasks, SPILL)
            with resources.clock("merge"):
                cuts = Cuts.create(lister, resources.scratch / f"cuts-{len(earlier)}")
                with Progress("Reading lists", len(spilled)) as progress:
                    note = partial(_note_cuts, cuts, spill)
                    resources.executor.map(note, list(spilled.values()), progress)
                cuts = replace(cuts, table=resources.mapped(cuts.table, mapped))
                merger = _Merger(cuts, earlier, whole, goal.mutual, spill, spilled)
                done = done | runner.run("Merging", merger.edges, tasks, self.task_folder)
            earlier, mapped = [*earlier, cuts], mapped + cuts.table.mapped_bytes
        return replace(found, done=done)

    def footprint(self, sample: Sample) -> Footprint:
        base, lists = self.base.footprint(sample), self.lists
        if sample.goal.max_neighbors:
            base = base._replace(edges=(0.0, 0.0, 0.0), edge_bytes=lists.entry_bytes)
        return base._replace(
            edges=tuple(lists.interval + base.edges),
            scratch=base.scratch + lists.entries * lists.entry_bytes,
            tables=base.tables + CUT_BYTES * sample.index.vectors.count,
            copies_rows=True,
        )

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Method:
        return super().restored(fields | {"lists": ListForecast(**fields["lists"])})


METHOD = Union


def _added_edges(some: ListSample, rng: np.random.Generator) -> np.ndarray:
    """The edges that each sampled node's list adds to the graph."""
    goal, count = some.sample.goal, some.sample.index.vectors.count
    # Without a cap the edges at the threshold are in the graph anyway.
    added = some.lists.scores < (np.inf if goal.max_neighbors else goal.threshold)
    src, dst, scores = some.lists.only(added)
    edges = some.per_node(src).astype(float)
    if len(src):
        # A pair on both ends' lists is one edge. One random entry of each list tells how often.
        owners = np.flatnonzero(edges)
        picked = src.searchsorted(some.drawn.nodes[owners])
        picked += rng.integers(edges[owners].astype(int))
        back = some.lister.sampled(np.unique(dst[picked]), some.sample.threads)
        both = np.isin(Lists(dst[picked], src[picked], scores).keys(count), back.keys(count))
        edges[owners] *= both / 2 if goal.mutual else 1 - both / 2
    return edges


def _listers(exact: Lister, keys: Keys | None) -> Iterator[Lister]:
    """The searches for lists. Under hand-set LSH, `max_neighbors` ranks only LSH's edges."""
    if keys is None:
        yield exact
        return
    yield replace(exact, least=0, keys=keys)
    if exact.least:
        yield replace(exact, most=exact.least)


def _note_cuts(cuts: Cuts, spill: Parts, done: Done) -> None:
    for src, dst, _ in spill.read(done, weights=False):
        cuts.note(src, dst)


@dataclass(frozen=True, eq=False)
class _Merger:
    """Gives the edges that one set of lists adds to those before it."""

    cuts: Cuts
    earlier: Sequence[Cuts]
    whole: Lister | None  # Set if every edge that it admits at the threshold is written already.
    mutual: bool
    spill: Parts
    spilled: dict[str, Done]

    def edges(self, task: Task, tally: dict[str, float]) -> Iterator[Edges]:
        space = self.cuts.lister.space
        for entries in self.spill.read(self.spilled[task.name]):
            src, dst, scores = entries
            in_both = src > dst  # Such a pair is looked up by its higher end alone.
            in_both[in_both] = self.cuts.holds(dst[in_both], src[in_both], scores[in_both])
            kept = in_both if self.mutual else ~in_both
            for cuts in self.earlier:
                kept &= ~cuts.either_holds(entries)
            if self.whole:
                kept &= ~(space.reach(entries, self.whole.threshold) & self.whole.admits(src, dst))
            low, high = np.minimum(src, dst)[kept], np.maximum(src, dst)[kept]
            order = np.argsort(low, kind="stable")
            yield Edges(low[order], high[order], space.metric.flipped(scores[kept][order]))
