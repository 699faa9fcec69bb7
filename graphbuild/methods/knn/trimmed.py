"""A cap that few nodes exceed: finds every edge, and drops those that neither end keeps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done, Parts
from graphbuild.index.interval import edge_total
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Footprint, Found, Method
from graphbuild.methods.knn import OverBase
from graphbuild.methods.knn.cuts import CUT_BYTES, Cuts
from graphbuild.methods.knn.lists import Lister
from graphbuild.methods.runner import Runner
from graphbuild.methods.tasks import LISTS, Task
from graphbuild.progress import Progress

MOST_GROWTH = 2  # The edges that may be found for each that is sure to stay.
NODES_TOGETHER = 2048


@dataclass(frozen=True, kw_only=True)
class Trimmed(OverBase):
    kind = "knn.trimmed"

    @classmethod
    def over(cls, base: Method, sample: Sample) -> Method | None:
        """None if the cap may drop so many edges that finding them all would be a waste."""
        surplus = sample.total.estimate - _at_most(sample, sample.goal.max_neighbors)
        if not sample.goal.rarely_capped or MOST_GROWTH * surplus > sample.total.estimate:
            return None
        crowded = sample.edges.degrees > sample.goal.max_neighbors
        share = 2 * edge_total(crowded, sample.edges.chances, 1).estimate / sample.pairs.live
        counting = sample.total.estimate * sample.costs.EDGE * (1 + crowded.any())
        growth = 1 + 2 * share  # A search from one node also meets the nodes before it.
        cycles = base.cycles * growth + counting
        return cls.of(base, cycles=cycles, candidates=base.candidates * growth)

    def run(self, sample: Sample, resources: Resources, runner: Runner) -> Found:
        sample = replace(sample, index=sample.index.with_rows_by_cell(resources))
        found, parts = self.base.run(sample, resources, runner), runner.parts(self.task_folder)
        done = [found.done[name] for name in sorted(found.done)]
        with resources.clock("neighbors"):
            crowded = _degrees(parts, done, sample) > sample.goal.max_neighbors
            if not crowded.any():
                return found
            cuts = Cuts.create(Lister.of(sample, resources.backend), resources.scratch / "cuts")
            nodes = sample.index.cells.groups.nodes
            nodes = nodes[crowded[nodes]]
            pieces = np.array_split(nodes, -(-len(nodes) // NODES_TOGETHER))
            with Progress("Ranking", len(pieces)) as progress:
                resources.executor.map(partial(_note_cuts, cuts), pieces, progress)
        with resources.clock("merge"):
            cuts = replace(cuts, table=resources.mapped(cuts.table, sample.index.mapped_bytes))
            tasks = [Task(0, n, n + 1, 0, 1, task.edges, LISTS) for n, task in enumerate(done)]
            trim = partial(_kept, cuts, parts, done)
            return replace(found, done=runner.run("Trimming", trim, tasks, self.task_folder))

    def footprint(self, sample: Sample) -> Footprint:
        base, cap = self.base.footprint(sample), sample.goal.max_neighbors
        total, low, high = base.edges
        # A crowded node keeps its own best, and about as many for being among others' best.
        edges, sure = _at_most(sample, 2 * cap), _at_most(sample, cap)
        return base._replace(
            edges=(edges, low * sure / max(1.0, total), high),
            scratch=base.scratch + total * base.edge_bytes * (sure < total),
            tables=base.tables + CUT_BYTES * sample.index.vectors.count,
        )


METHOD = Trimmed


def _at_most(sample: Sample, degree: int) -> float:
    """The edges, were no degree higher than this."""
    edges = sample.edges
    return edge_total(np.minimum(edges.degrees, degree), edges.chances, edges.least_chance).estimate


def _degrees(parts: Parts, done: list[Done], sample: Sample) -> np.ndarray:
    degrees, lock = np.zeros(sample.index.vectors.count, np.int64), Lock()

    def count(task: Done) -> None:
        for src, dst, _ in parts.read(task, weights=False):
            with lock:
                np.add.at(degrees, np.append(src, dst), 1)

    with Progress("Counting", len(done)) as progress:
        sample.threads.map(count, done, progress)
    return degrees


def _note_cuts(cuts: Cuts, nodes: np.ndarray) -> None:
    for src, dst, _ in cuts.lister.lists(np.sort(nodes), {}):
        cuts.note(src, dst)


def _kept(
    cuts: Cuts, parts: Parts, done: list[Done], task: Task, tally: dict[str, float]
) -> Iterator[Edges]:
    for src, dst, weights in parts.read(done[task.begin]):
        # A node with no cut is within the cap, and keeps all its edges.
        kept = (cuts.table.take(src)[:, 1] == 0) | (cuts.table.take(dst)[:, 1] == 0)
        scores = cuts.lister.space.metric.flipped(weights[~kept])
        kept[~kept] = cuts.either_holds(Edges(src[~kept], dst[~kept], scores))
        yield Edges(src[kept], dst[kept], weights[kept])
