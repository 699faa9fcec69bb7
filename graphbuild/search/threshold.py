"""Finds the pairs that reach the threshold, until the audit is content."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphbuild.blocking.hashing import Keys
from graphbuild.graph.parts import Done, Parts
from graphbuild.planning.audit import Recall, audit_build
from graphbuild.planning.choice import Plan, top_up
from graphbuild.planning.goal import Goal
from graphbuild.planning.survey import Survey
from graphbuild.progress import log
from graphbuild.resources import Site
from graphbuild.search.blocks import block
from graphbuild.search.runner import Runner, forget_strangers
from graphbuild.search.state import State


@dataclass(frozen=True, eq=False)
class Found:
    plan: Plan  # As it ended.
    parts: Parts
    recall: Recall
    buckets: dict[str, Any]
    keys: Keys | None
    tasks: int
    resumed: int
    done: dict[str, Done]  # What each task reported of its files in `parts`.


def find_edges(
    plan: Plan, survey: Survey, goal: Goal, site: Site, state: State, runner: Runner
) -> Found:
    while True:
        outcome = _attempt(plan, survey, goal, site, state, runner)
        if isinstance(outcome, Found):
            return outcome
        state.keep(outcome)
        if plan.hash and not outcome.hash:
            state.parts(plan).clear()
        plan = outcome


def _attempt(
    plan: Plan, survey: Survey, goal: Goal, site: Site, state: State, runner: Runner
) -> Found | Plan:
    """The edges, or the plan to go on with. What it maps is released when it returns a plan."""
    blocks, parts = block(plan, survey, site, replace(site.budget)), state.parts(plan)
    tasks = blocks.joiner.blocking.tasks
    forget_strangers(parts, tasks, of_lists=False)
    with site.clock("join"):
        done = runner.run("Joining", blocks.joiner, tasks, parts)
    recall = Recall()
    if blocks.unowned and survey.pairs.total:
        edges = sum(record.edges for record in done.values())
        rng = np.random.default_rng([goal.seed, 3, plan.top_ups])
        with site.clock("audit"):
            audit = audit_build(survey, edges, blocks.unowned, goal.recall, rng, site.threads)
            recall = audit.recall
            if recall.recall_low < goal.recall < 1:
                message = "The audit finds a recall of %.4f (at least %.4f); searching further."
                log.info(message, *recall[:2])
                return top_up(plan, audit, survey, goal)
    resumed = runner.resumed(parts, list(done))
    return Found(plan, parts, recall, blocks.buckets, blocks.keys, len(tasks), resumed, done)
