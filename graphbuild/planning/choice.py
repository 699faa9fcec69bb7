"""The plan: which method a build uses, and why."""

import json
from dataclasses import asdict, dataclass, replace

import numpy as np

from graphbuild.blocking.hashing import Hash
from graphbuild.blocking.tasks import task_cost
from graphbuild.execute.threads import Threads
from graphbuild.planning import tuning
from graphbuild.planning.audit import Audit, audit_size
from graphbuild.planning.goal import Goal
from graphbuild.planning.nodes import NodeSample
from graphbuild.planning.shaping import Shape, forecast_shape
from graphbuild.planning.survey import Survey, can_aim
from graphbuild.planning.workload import audit_cycles, cell_cycles
from graphbuild.resources import Site

AIM = 0.5  # Of the misses that the target allows; the rest is room for the audit's interval.
WORTHWHILE = 0.9  # `auto` gives up edges only for less than this share of the exact cost.
SMALL_AUDIT = 3e9  # Cycles that a forced method may always spend on its audit.
MOST_TOP_UPS = 3


@dataclass(frozen=True)
class Plan:
    method: str
    reason: str
    cycles: float  # Of the search and its audit.
    recall: float = 1.0  # To expect.
    reaches: tuple[int, ...] = ()  # Of the rounds of `exact` or `cells`, as a CellRule's `high`.
    hash: Hash | None = None
    task_cycles: float = 0.0  # For LSH; fixed at first, so that more rounds leave the old tasks be.
    lists: Shape | None = None  # Of neighbours; their cycles come on top.
    top_ups: int = 0

    def stored(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def restored(cls, data: bytes) -> "Plan":
        plan = json.loads(data)
        hash = plan["hash"] and Hash(**plan["hash"])
        lists = plan["lists"] and Shape(**plan["lists"])
        return cls(**plan | {"reaches": tuple(plan["reaches"]), "hash": hash, "lists": lists})


def exact_plan(survey: Survey, reason: str) -> Plan:
    return Plan("exact", reason, cell_cycles(survey, (survey.limit,)), reaches=(survey.limit,))


def choose_plan(survey: Survey, goal: Goal, site: Site) -> Plan:
    with site.clock("plan"):
        plan = _choose_method(survey, goal, site.threads)
        if not goal.shaped or not survey.pairs.total:
            return plan
        lists = forecast_shape(survey, goal, site.threads)
    return replace(plan, cycles=0.0 if goal.max_neighbors else plan.cycles, lists=lists)


def _choose_method(survey: Survey, goal: Goal, threads: Threads) -> Plan:
    if goal.hash:
        return _by_hand(survey, goal.hash, threads)
    if goal.recall == 1:
        return exact_plan(survey, "every edge is asked for")
    if goal.shaped:
        return exact_plan(survey, "lists of neighbours are always found exactly")
    exact = exact_plan(survey, "")
    audited = audit_size(survey, survey.edges.estimate, goal.recall)
    forced, sampled = goal.method != "auto", can_aim(survey.sample, goal.recall)
    too_rare = audit_cycles(survey, audited, of_cells=False) > max(exact.cycles, SMALL_AUDIT)
    if not survey.pairs.total or too_rare or not (sampled or forced):
        return replace(exact, reason=f"edges are too rare to measure a recall of {goal.recall:g}")

    aim = 1 - AIM * (1 - goal.recall)
    plans = []
    if goal.method != "lsh":
        reach, recall = _reach(survey, survey.sample, 1 - aim)
        cycles = cell_cycles(survey, (reach,)) + audit_cycles(survey, audited, of_cells=True)
        plans.append(Plan("cells", "", cycles, recall, (reach,)))
    planes = goal.planes(survey.vectors.dim)
    if goal.method != "cells" and (tuned := tuning.tune(survey, aim, goal.seed, planes, sampled)):
        cycles = tuned[1] + audit_cycles(survey, audited, of_cells=False)
        plans.append(Plan("lsh", "", cycles, aim, hash=tuned[0], task_cycles=task_cost(tuned[1])))
    best = min(plans, key=lambda plan: plan.cycles, default=None)
    if best is None:
        return replace(exact, reason=f"no hash reaches a recall of {goal.recall:g} here")
    if not forced and best.cycles > WORTHWHILE * exact.cycles:
        return replace(exact, reason=f"a recall of {goal.recall:g} would save little or nothing")

    if best.hash and sampled:
        hash, recall = tuning.fit_rounds(survey, best.hash, aim, threads)
        cycles = best.cycles * hash.rounds / best.hash.rounds
        best = replace(best, hash=hash, recall=recall, cycles=cycles)
    why = "as asked" if forced else f"the cheapest way to a recall of {goal.recall:g}"
    reason = f"{why}, at {best.cycles / exact.cycles:.0%} of the exact cost"
    return replace(best, reason=f"{_described(best.hash)}, {reason}" if best.hash else reason)


def top_up(plan: Plan, audit: Audit, survey: Survey, goal: Goal) -> Plan:
    """What to run after an audit that fell short of the target."""
    allowed, missed = (1 - goal.recall) / goal.recall * audit.found, audit.missed.total
    left = min(0.5, AIM * allowed / missed.high)  # The share of the misses that may remain.
    more = replace(plan, top_ups=plan.top_ups + 1)
    last = plan.top_ups >= MOST_TOP_UPS or not missed.estimate
    reason = f"finished exactly, as the audit of {plan.method} fell short of {goal.recall:g}"
    if plan.hash is None:
        reach = survey.limit if last else _reach(survey, audit.missed, left)[0]
        more = replace(more, reaches=(*plan.reaches, reach))
        return replace(more, method="exact", reason=reason) if reach >= survey.limit else more

    # Each round misses the same share of an edge's chances, though what is left gets harder.
    share = min(0.9, missed.high / (audit.found + missed.high))
    growth = 1 + 1.3 * np.log(max(left, 1e-9)) / np.log(share)
    hash = replace(plan.hash, rounds=int(plan.hash.rounds * min(growth, 4)) + 1)
    if last or hash.rounds * hash.splits > goal.planes(survey.vectors.dim):
        return replace(exact_plan(survey, reason), top_ups=more.top_ups)
    described = plan.reason.replace(_described(plan.hash), _described(hash))
    return replace(more, hash=hash, reason=described)


def _by_hand(survey: Survey, hash: Hash, threads: Threads) -> Plan:
    reason, sampled = f"{_described(hash)}, set by hand", len(survey.sample.src) > 0
    if not survey.pairs.total:
        return Plan("lsh", reason, 0.0, hash=hash, task_cycles=task_cost(0))
    (odds,) = tuning.odds(survey, (0.0,), sampled)
    by_round = odds.recall(hash.splits, np.array([hash.rounds]))
    recall = float((tuning.recall_by_round(survey, hash, threads) if sampled else by_round)[-1])
    cycles = tuning.lsh_cycles(survey, odds, hash.splits, hash.rounds)
    audit = audit_cycles(survey, audit_size(survey, survey.edges.estimate, 1), of_cells=False)
    return Plan("lsh", reason, cycles + audit, recall, hash=hash, task_cycles=task_cost(cycles))


def _reach(survey: Survey, sample: NodeSample, lost: float) -> tuple[int, float]:
    """The shortest reach that loses at most this share of the sample, and the share it keeps."""
    if not len(sample.src):
        return survey.limit, 1.0
    gaps = survey.layout.gaps(survey.space, sample.src, sample.dst)
    order = np.argsort(gaps)
    kept = np.cumsum(sample.counts[order])
    reach = int(gaps[order[np.searchsorted(kept, (1 - lost) * kept[-1])]])
    return reach, min(1.0, float(sample.counts[gaps <= reach].sum() / kept[-1]))


def _described(hash: Hash) -> str:
    centred = f" with {hash.mean_share:.0%} of the mean taken out" if hash.mean_share else ""
    return f"{hash.splits} splits x {hash.rounds} round{'s' * (hash.rounds > 1)}{centred}"
