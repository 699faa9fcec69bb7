"""Makes the forecast from a survey and a plan."""

from pathlib import Path

import numpy as np

from graphbuild.blocking.tasks import task_cost
from graphbuild.edges import node_dtype
from graphbuild.execute.threads import Threads
from graphbuild.limits import default_threads
from graphbuild.planning.choice import Plan
from graphbuild.planning.diagnostics import diagnose
from graphbuild.planning.forecast import Forecast
from graphbuild.planning.goal import Goal
from graphbuild.planning.size import edge_bytes, graph_bytes
from graphbuild.planning.speed import cycles_per_second
from graphbuild.planning.survey import Survey
from graphbuild.resources import Site

START_SECONDS = 0.3  # Starting Python, and publishing the graph.
COPY_CYCLES = 3.0  # For each byte of rows that do not fit in memory.


def estimate(survey: Survey, plan: Plan, goal: Goal, site: Site) -> tuple[Forecast, int]:
    """The forecast, and the scratch bytes still to come.

    Lowers the site's budget to the forecast of memory, which is thus never exceeded.
    """
    with site.clock("plan"):
        return _estimate(survey, plan, goal, site)


def _estimate(survey: Survey, plan: Plan, goal: Goal, site: Site) -> tuple[Forecast, int]:
    vectors, budget = survey.vectors, site.budget
    edges = np.array(survey.edges) * plan.recall
    each, cycles, spill = edge_bytes(survey, edges[0]), plan.cycles, 0.0
    if lists := plan.lists:
        cycles, spill = cycles + lists.cycles, lists.entries * lists.entry_bytes
        if goal.max_neighbors:
            edges, each = np.zeros(3), lists.entry_bytes
        edges += lists.edges + np.array([0, -1, 1]) * lists.error
    parts = int(cycles / task_cost(cycles)) + (plan.hash.rounds if plan.hash else 1)

    tables = [16 * vectors.count] if goal.shaped else []  # Worth mapping, if there is room.
    sorting = 0
    if plan.hash:
        keys = vectors.count * plan.hash.rounds * -(-plan.hash.splits // 32) * 4
        tables.append(keys)
        spill += keys + vectors.count * plan.hash.rounds * (node_dtype(vectors.count).itemsize + 4)
        sorting = (budget.threads - 1) * budget.sorting
    elif not survey.space.rows.resident:
        spill += vectors.rows.nbytes
        cycles += vectors.rows.nbytes * COPY_CYCLES
    budget.memory = min(budget.memory, budget.fixed + budget.mapped + sum(tables) + sorting)

    cores = min(budget.threads, default_threads())
    slots = cores if isinstance(site.executor, Threads) else site.executor.slots
    rate = cycles_per_second(Threads(cores)) * min(slots, parts)
    to_come = round(spill + sum(tables))
    forecast = Forecast(
        nodes=vectors.count,
        dim=vectors.dim,
        edges=round(edges[0]),
        edges_low=round(edges[1]),
        edges_high=round(edges[2]),
        method=plan.method,
        reason=plan.reason,
        recall=plan.recall,
        disk_bytes=graph_bytes(survey, edges[0], each, parts),
        scratch_bytes=_folder_bytes(site.folder) + to_come,
        memory_bytes=max(budget.memory, budget.reached),
        seconds=START_SECONDS + sum(site.clock.seconds.values()) + float(cycles) / rate,
        diagnostics=diagnose(survey, goal, plan.hash),
    )
    return forecast, to_come


def _folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file())
