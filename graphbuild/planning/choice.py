"""Compares the methods' costs on the sample, and says which one a build uses and why."""

from dataclasses import replace

from graphbuild.backends.resources import Resources
from graphbuild.config import APPROXIMATE_METHODS
from graphbuild.index.recall import audit_cycles
from graphbuild.index.sample import FREE_CYCLES, Sample
from graphbuild.methods import method_named
from graphbuild.methods.base import Method
from graphbuild.methods.cells import CellSearch
from graphbuild.methods.knn.directed import Directed
from graphbuild.methods.knn.trimmed import Trimmed
from graphbuild.methods.knn.union import Union
from graphbuild.methods.lsh import Lsh

WORTHWHILE = 0.9  # `auto` gives up edges only for less than this share of the exact cost.
DEAR_AUDIT = 0.15  # Where an audit takes more than this share of the exact cost,
CAUTION = 0.4  # a plan aims at this share of the usual misses.


def choose_method(sample: Sample, resources: Resources) -> Method:
    goal = sample.goal
    with resources.clock("plan"):
        if goal.hash:
            method = _because(Lsh.by_hand(sample, goal.hash, resources), "set by hand")
        elif goal.recall == 1:
            method = CellSearch.exact(sample, "every edge is asked for")
        elif goal.has_lists:
            method = CellSearch.exact(sample, "the lists of an undirected graph are always exact")
        else:
            method = _cheapest(sample, resources)
        if not goal.has_lists or not sample.pairs.total:
            return method
        if goal.k and not goal.mutual:
            return Directed.over(method, sample, resources)
        return Trimmed.over(method, sample) or Union.over(method, sample, resources)


def _cheapest(sample: Sample, resources: Resources) -> Method:
    goal, exact = sample.goal, CellSearch.exact(sample, "")
    forced = goal.method != "auto"
    too_rare = audit_cycles(sample).by_keys > max(exact.cycles, goal.tuning.small_audit)
    if not sample.pairs.total or too_rare or not (sample.shows_misses or forced):
        return _because(exact, f"edges are too rare to measure a recall of {goal.recall:g}")

    # An audit that ends in doubt is repeated with more nodes. Where it is dear, that must be rare.
    dear = audit_cycles(sample).by_keys > max(DEAR_AUDIT * exact.cycles, FREE_CYCLES)
    aim = 1 - goal.tuning.aim * (CAUTION if dear else 1) * (1 - goal.recall)
    names = [goal.method] if forced else APPROXIMATE_METHODS
    proposals: list[Method] = []
    for kind in sorted(map(method_named, names), key=lambda kind: kind.least_cycles(sample)):
        if forced or kind.least_cycles(sample) < min(m.cycles for m in (exact, *proposals)):
            proposals += filter(None, [kind.propose(sample, aim)])
    if not proposals:
        return _because(exact, f"no form of {goal.method} reaches a recall of {goal.recall:g}")
    best = min(proposals, key=lambda method: method.cycles)
    if not forced and best.cycles > WORTHWHILE * exact.cycles:
        return _because(exact, f"a recall of {goal.recall:g} would save little or nothing")
    best = best.refined(sample, aim, resources)
    why = "as asked" if forced else f"the cheapest way to a recall of {goal.recall:g}"
    return _because(best, f"{why}, at {best.cycles / exact.cycles:.0%} of the exact cost")


def _because(method: Method, reason: str) -> Method:
    return replace(method, reason=", ".join(filter(None, (method.describe(), reason))))
