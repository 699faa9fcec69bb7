"""The recall of an approximate build: its edges are counted, and its misses are sampled."""

from dataclasses import replace

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.index.nodes import NodeSample, draw, sample_nodes
from graphbuild.index.recall import Recall, audit_cycles, audit_size
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Found, Method
from graphbuild.methods.cells import CellSearch
from graphbuild.progress import log

LEFT_SHARE = 0.5  # A top-up aims to leave this share of the misses that the target allows.


def audit(method: Method, found: Found, sample: Sample, resources: Resources) -> Recall | Method:
    """The measured recall; or, if that may be short of the target, the method to go on with."""
    if not found.missed or not sample.pairs.total:
        return found.recall
    with resources.clock("audit"):
        rng = np.random.default_rng([sample.goal.seed, 3, method.top_ups])
        if found.missed.measure:
            recall, missed = found.missed.measure(rng)
        else:
            missed = sample_misses(found, sample, rng, resources)
            recall = Recall.of(found.edges, missed.total)
        if not recall.recall_low < sample.goal.recall < 1:
            return recall
        log.info(
            "The audit finds a recall of %.4f (at least %.4f); searching further.", *recall[:2]
        )
        return _top_up(method, sample, found.edges, missed)


def sample_misses(
    found: Found, sample: Sample, rng: np.random.Generator, resources: Resources
) -> NodeSample:
    """Searches exactly, from fresh nodes, for the edges that no task owned."""
    assert found.missed, "the method misses nothing"
    (rule, sift, stored, _), target = found.missed, sample.goal.recall
    count = audit_size(sample, found.edges, target)
    while True:
        drawn = draw(sample.index.cells, sample.crowding, count, rng)
        costs = audit_cycles(sample, count)
        sifting = sift and (not rule or costs.by_sifting < costs.by_cells)
        how = (None, sift) if sifting else (rule, None)
        missed = sample_nodes(sample.index, drawn, sample.threshold, rng, resources, *how)
        if stored:
            missed = replace(missed, degrees=missed.degrees - stored(drawn.nodes))
        recall, low, _ = Recall.of(found.edges, missed.total)
        # Where the recall looks ample and only the interval is wide, more nodes are the cure.
        vague = low < target <= 1 - (1 - recall) / 0.7 and target < 1
        if not vague or count >= sample.pairs.live:
            return missed
        count = min(sample.pairs.live, 4 * count)


def _top_up(method: Method, sample: Sample, found: int, missed: NodeSample) -> Method:
    target, tuning = sample.goal.recall, sample.goal.tuning
    allowed = (1 - target) / target * found
    left = min(0.5, LEFT_SHARE * allowed / missed.total.high)  # Of the misses, to remain.
    if method.top_ups >= tuning.top_ups or not missed.total.estimate:
        left = 0.0
    more = method.widened(sample, found, missed, left) or CellSearch.exact(sample, "")
    reason = method.reason.replace(method.describe(), more.describe()) or more.reason
    if more.name == "exact":
        reason = f"finished exactly, as the audit of {method.name} fell short of {target:g}"
    return replace(more, reason=reason, top_ups=method.top_ups + 1)
