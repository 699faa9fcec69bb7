"""Compares the plans' costs on the sample, and says which one a build uses and why."""

from dataclasses import replace

from graphbuild.planning.audit import audit_cycles
from graphbuild.planning.by_rows import with_rows
from graphbuild.planning.guess import STARTING
from graphbuild.planning.lists import lists_plan
from graphbuild.planning.lsh import hand_set_plan, least_lsh_cycles, lsh_plan, with_fitted_rounds
from graphbuild.planning.plan import WORTHWHILE, Plan
from graphbuild.planning.sample import FREE_CYCLES, Sample
from graphbuild.planning.sweeps import cells_plan, exact_plan

DEAR_AUDIT = 0.15  # Where an audit takes more than this share of the exact cost,
CAUTION = 0.4  # a plan aims at this share of the usual misses.


def choose(sample: Sample) -> Plan:
    goal = sample.goal
    with sample.resources.clock("plan"):
        if goal.hash:
            plan = _because(hand_set_plan(sample, goal.hash), "set by hand")
        elif sample.index.space.rows.sparse:
            plan = exact_plan(sample, "sparse rows are always searched in full")
        elif goal.recall == 1:
            plan = exact_plan(sample, "every edge is asked for")
        elif goal.has_lists:
            plan = exact_plan(sample, "the lists of an undirected graph are always exact")
        else:
            plan = _cheapest(
                with_rows(sample) if goal.counts_rows and sample.pairs.total else sample
            )
        return lists_plan(plan, sample) if goal.has_lists and sample.pairs.total else plan


def _cheapest(sample: Sample) -> Plan:
    goal, exact, audit = sample.goal, exact_plan(sample), audit_cycles(sample).by_keys
    forced, too_rare = goal.method != "auto", audit > max(exact.cycles, goal.tuning.small_audit)
    if not sample.pairs.total or too_rare or not (sample.shows_misses or forced):
        return _because(exact, f"edges are too rare to measure a recall of {goal.recall:g}")

    # An audit that ends in doubt is repeated with more nodes. Where it is dear, that must be rare.
    dear = audit > max(DEAR_AUDIT * exact.cycles, FREE_CYCLES)
    aim = 1 - goal.tuning.aim * (CAUTION if dear else 1) * (1 - goal.recall)
    plans = [] if goal.method == "lsh" else [cells_plan(sample, aim)]
    cheapest = min(plan.cycles for plan in (exact, *plans))
    if goal.method == "lsh" or (not forced and least_lsh_cycles(sample) < cheapest):
        plans += filter(None, [lsh_plan(sample, aim)])
    if not plans:
        return _because(exact, f"no form of {goal.method} reaches a recall of {goal.recall:g}")
    best = min(plans, key=lambda plan: plan.cycles + STARTING * bool(plan.hash))
    if not forced and best.cycles > WORTHWHILE * exact.cycles:
        return _because(exact, f"a recall of {goal.recall:g} would save little or nothing")
    best = with_fitted_rounds(best, sample, aim)
    why = "as asked" if forced else f"the cheapest way to a recall of {goal.recall:g}"
    return _because(best, f"{why}, at {best.cycles / exact.cycles:.0%} of the exact cost")


def _because(plan: Plan, reason: str) -> Plan:
    most = "up to " * (getattr(plan.steps[0], "aim", 1) < 1)
    return replace(plan, reason=f"{most}{plan.hash.describe()}, {reason}" if plan.hash else reason)
