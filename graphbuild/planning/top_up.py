"""Adds tiles to a plan whose audit has found too low a recall. What was found stays."""

from dataclasses import replace

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.planning.audit import Verdict
from graphbuild.planning.margins import needed_reaches
from graphbuild.planning.plan import Plan, Step
from graphbuild.planning.sample import Sample
from graphbuild.planning.sweeps import shortest_reach, sweep
from graphbuild.progress import log
from graphbuild.search.collectors.samples import NodeSample
from graphbuild.search.tiles.buckets import Buckets
from graphbuild.search.tiles.sweep import Margins, Sweep

LEFT_SHARE = 0.5  # A top-up aims to leave this share of the misses that the target allows.


def topped_up(plan: Plan, verdict: Verdict, found: int, sample: Sample) -> Plan:
    """`found` is the edges so far. The plan that follows an update is a full build's."""
    message = "The audit finds a recall of %.4f (at least %.4f); searching further."
    log.info(message, *verdict.recall[:2])
    if plan.afresh:  # Nothing says which pairs the earlier graph has missed.
        return replace(plan.afresh(), top_ups=plan.top_ups + 1)
    goal, missed = sample.goal, verdict.missed
    assert missed
    if verdict.due and not plan.ranks:
        found = round(verdict.due * verdict.recall.recall)
    steps: tuple[Step, ...] = ()
    if plan.top_ups < goal.tuning.top_ups and missed.total.estimate:
        allowed = (1 - goal.recall) / goal.recall * found
        left = min(0.5, LEFT_SHARE * allowed / missed.total.high)  # The misses' share to leave.
        if plan.hash:
            steps = _more_rounds(plan, sample, found, missed, left)
        elif plan.ranks:
            steps = _wider_margins(plan, sample, missed, verdict.radii, left)
        else:
            steps = (sweep(sample, shortest_reach(sample, missed, left)[0], is_top_up=True),)
    exact = replace(sample.list_sweep, cycles=plan.cycles) if plan.ranks else None
    steps = steps or (exact or sweep(sample, sample.limit, is_top_up=True),)
    more = replace(plan, steps=(*plan.steps, *steps), top_ups=plan.top_ups + 1)
    if isinstance(steps[0], Sweep) and steps[0].is_exact:
        reason = f"finished exactly, as the audit of {plan.name} fell short of {goal.recall:g}"
        return replace(more, name="exact", reason=reason)
    if plan.hash and more.hash:
        return replace(more, reason=plan.reason.replace(plan.hash.describe(), more.hash.describe()))
    return more


def _more_rounds(
    plan: Plan, sample: Sample, found: int, missed: NodeSample, left: float
) -> tuple[Step, ...]:
    old, first = plan.hash, plan.steps[0]
    assert old and isinstance(first, Buckets)
    # Each round misses the same share of an edge's chances, though what is left gets harder.
    share = min(0.9, missed.total.high / (found + missed.total.high))
    growth = min(4, 1 + 1.3 * np.log(max(left, 1e-9)) / np.log(share))
    hash = replace(old, rounds=int(old.rounds * growth) + 1)
    fits = hash.cost_in_planes <= sample.goal.planes(sample.index.vectors.dim)
    cycles = first.cycles * (hash.rounds / old.rounds - 1)
    return (type(first)(hash, cycles, old.rounds),) * fits


def _wider_margins(
    plan: Plan, sample: Sample, missed: NodeSample, radii: np.ndarray, left: float
) -> tuple[Step, ...]:
    last = [step for step in plan.steps if isinstance(step, Sweep)][-1]
    entries, old = Edges(missed.src, missed.dst, missed.scores), last.margins
    reach = float(np.quantile(needed_reaches(sample.index, entries, radii, Margins()), 1 - left))
    shortlist = 0 if plan.top_ups else old.shortlist  # A second failure may be its fault.
    share = (1 + old.filter) / 2 if shortlist else 1.0
    margins = Margins(share, min(1.0, max(reach / share, 1.2 * old.reach)), shortlist)
    return (replace(last, margins=margins),)
