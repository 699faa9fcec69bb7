"""Plans an update of an earlier graph, where that costs less than a full build."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.reader import sides_of, threshold_of
from graphbuild.index.pairs import PairSample
from graphbuild.planning.choice import choose
from graphbuild.planning.guess import Guess
from graphbuild.planning.lists import narrow_sweep
from graphbuild.planning.plan import WORTHWHILE, Plan
from graphbuild.planning.sample import FREE_CYCLES, Sample
from graphbuild.search.changes import Changes
from graphbuild.search.collectors.updates import EdgeUpdate, ListUpdate
from graphbuild.search.goal import Goal
from graphbuild.search.tiles.sweep import Sweep
from graphbuild.vectors.staged import Vectors

NARROW_WALK = 0.25  # About what `cells` costs under a recall target, over the exact search.
SCATTERED = 1.3  # A search from some of each cell's nodes costs this much more for each.


def narrowed(goal: Goal, changes: Changes | None, vectors: Vectors) -> Goal:
    """The goal for which an update's index is designed."""
    if changes is None or goal.k:
        return goal
    share = sum(vectors.sides.shares(changes.fresh))
    return replace(goal, searched=max(share, 1 / (1 + vectors.count)))


def edge_update_pays(changes: Changes, vectors: Vectors, goal: Goal, resources: Resources) -> bool:
    """From rough costs, before there is an index: an update's is made for far fewer pairs."""
    pairs = PairSample.draw(vectors, goal.metric, goal.rng("pairs"))
    costs = resources.backend.costs.for_rows(vectors.rows, goal.metric)
    if not pairs.total:
        return True
    guess, edges = Guess.of(pairs, goal), changes.old.num_edges
    walking = replace(guess, hashes=False).cycles(costs)
    search = min(guess.cycles(costs), walking * (1 if goal.recall == 1 else NARROW_WALK))
    scoring = edges * (vectors.count / max(1, changes.old.num_nodes)) ** 2
    scoring *= costs.candidate(vectors.dim)
    update = narrowed(goal, changes, vectors).searched * (walking + scoring)
    is_stricter = goal.threshold > threshold_of(changes.old)
    update += edges * (costs.CARRY if EdgeUpdate(changes, is_stricter).rewrites else -costs.EDGE)
    return _cheaper(update, search + scoring)


def choose_update(changes: Changes, sample: Sample) -> Plan:
    """An update; or for lists, a full build's plan if that is cheaper."""
    afresh, old = (
        partial(choose, replace(sample, goal=replace(sample.goal, searched=1.0))),
        changes.old,
    )
    if not sample.pairs.total:
        return afresh()
    plan = (
        _of_lists(changes, sample, whole := afresh())
        if sample.goal.k
        else _of_edges(changes, sample)
    )
    if sample.goal.k and not _cheaper(plan.cycles, whole.cycles):
        return whole
    name, recall = (plan.name, 1.0) if old.method == "exact" else (old.method, old.recall)
    reason = f"an update of its rows: {changes.summary}"
    return replace(plan, name=name, recall=recall, reason=reason, afresh=afresh)


def _of_edges(changes: Changes, sample: Sample) -> Plan:
    """Its search is exact, so the recall of an approximate graph can only rise by it."""
    prices, share, old = sample.prices, sample.goal.searched, changes.old
    pairs, left, scored = (
        share * sample.pairs.total,
        sample.share(sample.limit),
        share * sample.candidates,
    )
    cells = min(len(sample.index.cells.groups), int(changes.fresh.sum()))
    pruned = prices(pairs=pairs, share=left, placings=sample.pairs.live * cells)
    step = Sweep(min(pruned, prices(pairs=pairs)), left if pruned < prices(pairs=pairs) else 1.0)
    scoring = prices(refined=share * sample.refined, scored=scored, rounds=1)
    is_stricter = sample.threshold > threshold_of(old)
    # At the same threshold, the earlier graph tells how many edges the kept rows have. The few
    # rows that differ may have half or twice the usual degree.
    lost = 1 - math.prod(sides_of(old).shares(changes.renumbered >= 0))
    fresh = 1 - math.prod(sample.index.vectors.sides.shares(~changes.fresh))
    ends = zip(np.array(sample.total) * old.recall, (1, 0.5, 2), strict=True)
    edges = [old.num_edges * max(0, 1 - lost / by) + fresh * count * by for count, by in ends]
    carried = old.num_edges * (update := EdgeUpdate(changes, is_stricter)).rewrites
    return Plan(
        name="exact",
        steps=(replace(step, cycles=step.cycles + scoring),),
        cycles=step.cycles + scoring + prices(carried=carried, edges=carried),
        candidates=scored,
        edges=() if is_stricter else edges,
        update=update,
    )


def _of_lists(changes: Changes, sample: Sample, whole: Plan) -> Plan:
    goal, index, owners = sample.goal, sample.index, sample.owners
    if whole.has_shortlists:  # Leaves make all the lists or none.
        whole = narrow_sweep(sample)
    with sample.resources.clock("match"):
        update = ListUpdate.of(changes, index, goal.k, goal.threshold, sample.resources)
    again = 1 - float(update.extends[owners].mean())
    fresh = int(changes.fresh[index.vectors.sides.right.start :].sum())
    each = sample.prices(pairs=fresh, carried=2 * whole.length, entries=whole.length / 2)
    step = replace(whole.steps[0], cycles=min(1.0, SCATTERED * again) * whole.steps[0].cycles)
    update = replace(update, cycles=(1 - again) * len(owners) * each)
    cycles, scored = step.cycles + update.cycles, again * whole.candidates
    return replace(whole, steps=(step,), update=update, cycles=cycles, candidates=scored)


def _cheaper(update: float, whole: float) -> bool:
    return update <= max(WORTHWHILE * whole, FREE_CYCLES / 4)
