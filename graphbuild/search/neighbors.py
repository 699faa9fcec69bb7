"""Finds each node's list of neighbours, and writes the edges that the lists add."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from graphbuild.blocking.hashing import Keys
from graphbuild.neighbors.lists import Lister
from graphbuild.neighbors.union import Listed, Union, list_entries, list_tasks
from graphbuild.planning.audit import LEAST_NODES, Recall
from graphbuild.planning.choice import Plan
from graphbuild.planning.goal import Goal
from graphbuild.planning.interval import edge_total
from graphbuild.planning.nodes import draw
from graphbuild.planning.shaping import plan_lister, sample_size, sampled_lists
from graphbuild.planning.survey import Survey
from graphbuild.progress import Progress
from graphbuild.resources import Site
from graphbuild.search.blocks import cell_sizes, hashed
from graphbuild.search.runner import Runner, forget_strangers
from graphbuild.search.state import State
from graphbuild.search.threshold import Found, find_edges


def find_shaped(
    plan: Plan, survey: Survey, goal: Goal, site: Site, state: State, runner: Runner
) -> Found:
    """Under a cap the lists are the whole graph; without one they add to it."""
    exact = plan_lister(survey, goal, site.device)
    count = 2 if plan.hash and goal.max_neighbors and goal.min_neighbors else 1
    cycles = plan.lists.cycles if plan.lists else 0.0
    cuts = [list_tasks(exact, layer, cycles) for layer in range(count)]
    spill, everything = state.spill(), [task for tasks in cuts for task in tasks]
    for parts in (spill, state.parts(plan)):
        forget_strangers(parts, everything, of_lists=True)

    if goal.max_neighbors:
        keys = hashed(plan.hash, survey, site, site.budget) if plan.hash else None
        found = Found(plan, state.parts(plan), Recall(), cell_sizes(survey), keys, 0, 0, {})
        if keys:
            with site.clock("audit"):
                found = replace(found, recall=_listed_recall(exact, keys, survey, goal, site))
    else:
        found = find_edges(plan, survey, goal, site, state, runner)
        site.budget.mapped += found.keys.by_node.nbytes if found.keys else 0

    whole = None if goal.max_neighbors else replace(exact, keys=found.keys)
    layers = _layers(exact, goal, found.keys)
    earlier: list[Listed] = []
    done = found.done
    for lister, tasks in zip(layers, cuts, strict=True):
        with site.clock("neighbors"):
            spilled = runner.run("Ranking", partial(list_entries, lister), tasks, spill)
        with site.clock("merge"):
            listed = Listed.create(lister, spill, site.folder / f"cuts-{len(earlier)}")
            with Progress("Reading lists", len(spilled)) as progress:
                site.executor.map(listed.note_cuts, list(spilled.values()), progress)
            listed = replace(listed, cuts=site.budget.hold(listed.cuts))
            union = Union(listed, earlier, whole, spilled)
            done = done | runner.run("Merging", union.edges, tasks, found.parts)
        earlier = [*earlier, listed]
    names = [task.name for task in everything]
    resumed = found.resumed + runner.resumed(spill, names) + runner.resumed(found.parts, names)
    return replace(found, tasks=found.tasks + 2 * len(names), resumed=resumed, done=done)


def _layers(exact: Lister, goal: Goal, keys: Keys | None) -> Iterator[Lister]:
    """Under hand-set LSH the cap ranks the edges that LSH finds; the minimum is always exact."""
    if keys is None or not goal.max_neighbors:
        yield exact
        return
    above = sum(rung > goal.threshold for rung in exact.rungs)
    rungs, shares = [*exact.rungs[:above], goal.threshold], exact.shares[: above + 1]
    yield replace(exact, least=0, rungs=rungs, shares=shares, keys=keys)
    if exact.least:
        yield replace(exact, most=exact.least)


def _listed_recall(exact: Lister, keys: Keys, survey: Survey, goal: Goal, site: Site) -> Recall:
    """The share of the exact lists' entries that the graph has."""
    rng, count = np.random.default_rng([goal.seed, 3]), sample_size(exact, LEAST_NODES)
    drawn = draw(survey.layout, np.zeros_like(survey.crowding), count, rng)
    src, dst, *_ = sampled_lists(exact, drawn.nodes, site.threads)
    rank = np.arange(len(src)) - np.searchsorted(src, src)
    kept = (rank < exact.least) | replace(exact, keys=keys).admits(src, dst)
    owner = np.searchsorted(drawn.nodes, src)
    found, missed = (
        edge_total(np.bincount(owner[which], minlength=len(drawn.nodes)), *drawn[1:])
        for which in (kept, ~kept)
    )
    return Recall.of(found.estimate, missed)
