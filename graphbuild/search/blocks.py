"""From a plan to its tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphbuild.backends import open_backend
from graphbuild.backends.protocol import CellRule, KeyRule, Space
from graphbuild.blocking.hashing import Hash, Keys, hash_nodes
from graphbuild.blocking.lsh import Bucketer, LshBlocking, Round, size_histogram
from graphbuild.blocking.tasks import Blocking, Task
from graphbuild.budget import Budget
from graphbuild.edges import Edges
from graphbuild.planning.choice import Plan
from graphbuild.planning.survey import Survey
from graphbuild.planning.workload import cell_blocking
from graphbuild.progress import Progress
from graphbuild.resources import Site


@dataclass(frozen=True, eq=False)
class Joiner:
    """All that a worker needs to run any task."""

    space: Space
    blocking: Blocking
    device: str

    def __call__(self, task: Task, seconds: dict[str, float]) -> Iterator[Edges]:
        return open_backend(self.device).join(self.space, self.blocking.tiles(task), seconds)


@dataclass(frozen=True, eq=False)
class Blocks:
    joiner: Joiner
    unowned: CellRule | KeyRule | None  # Owns the edges that no task does; None if there are none.
    buckets: dict[str, Any]
    keys: Keys | None = None


def block(plan: Plan, survey: Survey, site: Site, budget: Budget) -> Blocks:
    if plan.hash is None:
        reach, limit = plan.reaches[-1], survey.limit
        unowned = survey.layout.rule(reach, limit) if reach < limit else None
        joiner = Joiner(survey.space, cell_blocking(survey, plan.reaches), site.device)
        return Blocks(joiner, unowned, cell_sizes(survey))
    keys = hashed(plan.hash, survey, site, budget)
    with site.clock("bucket"):
        rounds = _bucketed(plan, keys, survey, site, budget)
    blocking = LshBlocking(keys, dict(enumerate(rounds)), survey.threshold)
    histogram = np.sum([round.size_counts for round in rounds], axis=0)
    buckets = _sizes(histogram, max(round.largest for round in rounds))
    return Blocks(
        Joiner(survey.space, blocking, site.device), keys.rule(len(rounds)), buckets, keys
    )


def hashed(hash: Hash, survey: Survey, site: Site, budget: Budget) -> Keys:
    with site.clock("hash"):
        planes = hash.planes(survey.projection.centre)
        keys = hash_nodes(survey.space.rows, planes, site.device, site.folder, site.executor)
        return replace(keys, by_node=budget.hold(keys.by_node))


def cell_sizes(survey: Survey) -> dict[str, Any]:
    layout = survey.layout
    sizes = np.bincount(layout.cell_of(np.arange(len(layout.groups))), layout.sizes).astype(int)
    return _sizes(size_histogram(sizes[sizes > 0]), int(sizes.max(initial=0)))


def _bucketed(plan: Plan, keys: Keys, survey: Survey, site: Site, budget: Budget) -> list[Round]:
    sample, executor = survey.sample, site.executor
    edges = (sample.src, sample.dst, sample.counts, keys.first_collision(sample.src, sample.dst))
    where = (plan.task_cycles, site.device, site.folder)
    bucketer = Bucketer(survey.vectors, keys, survey.projection.width, *edges, *where)
    at_once = budget.reserve(budget.sorting, executor.threads, included=budget.sorting)
    wave = keys.rounds if at_once == executor.threads else at_once
    rounds: list[Round] = []
    with Progress("Bucketing", keys.rounds) as progress:
        for start in range(0, keys.rounds, wave):
            rounds += executor.map(bucketer, range(start, min(start + wave, keys.rounds)), progress)
    return rounds


def _sizes(histogram: np.ndarray, largest: int) -> dict[str, Any]:
    counts = np.trim_zeros(histogram, "b").tolist()
    return {"largest": largest, "count": sum(counts), "histogram": counts}
