"""Audits shortlists after each step, against one sample of exact lists, and adds the next step.

A step only adds to what the lists hold. So if the audit is content early, it would have been
content later too, and asking it again and again gives chance no second try.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.planning.audit import Verdict, audit_size, of_lists
from graphbuild.planning.leaves import Shape
from graphbuild.planning.list_sample import ListSample, draw_for_audit
from graphbuild.planning.next_step import is_for_all, next_stamp, next_step
from graphbuild.planning.plan import Plan, Step
from graphbuild.planning.poor_lists import POOR, VERY_POOR, Ends
from graphbuild.planning.sample import Sample
from graphbuild.search.doubts import Doubts, rank_too_low
from graphbuild.search.ranker import Ranker
from graphbuild.search.shortlists import Shortlists
from graphbuild.search.tiles.probes import Probes

LONG_ROWS = 0.85  # Under `dot`, later leaves list the longest rows that hold this share of misses.
PROBING_SHARE = 0.08  # Of a usual build's cost: what poor lists may always take.
MOST_UNRANKED = 0.6  # Of the allowed misses: entries that the codes put too low for a shortlist.
MOST_CLARITY = 3  # With more of those, a plan doubts more shortlists, up to this clarity.
MOST_JUDGED = 1000  # Missed entries whose codes are looked at.


class Reading(NamedTuple):
    verdict: Verdict
    length: int  # The entries of each shortlist that must be scored for this verdict.
    doubts: Doubts


def shape_of(sample: Sample) -> Shape:
    index, listed = sample.index, sample.index.cells.sides[-1]
    shape = Shape.of(index.vectors.sides, sample.goal, index.projection.width, sample.prices.costs)
    live = len(sample.owners), listed.stop - listed.start  # Without the zero rows.
    return shape._replace(owners=live[0], listed=live[1], k=sample.ranker.most)


def headed(sample: Sample, shortlists: Shortlists) -> Ranker:
    """For an exact search that starts from the shortlists, whose scores give it its floors."""
    ranker = sample.ranker
    return replace(ranker, known=partial(shortlists.scored, ranker.most, ranker.threshold))


def true_lists(sample: Sample, shortlists: Shortlists) -> ListSample:
    rng = np.random.default_rng([sample.goal.seed, 3])
    count = audit_size(sample, 0, sample.goal.recall)
    return ListSample.of(sample, headed(sample, shortlists), draw_for_audit(sample, count, rng))


def needed_lengths(shortlists: Shortlists, doubts: Doubts, entries: Edges) -> np.ndarray:
    """How much of its owner's shortlist must be scored for each true entry to be found."""
    cells = shortlists.index.cells
    owners = cells.positions[entries.src]
    in_crowd = (doubts.cells_of(owners) == cells.of_node[entries.dst, None]).any(axis=1)
    return np.where(doubts.alike[owners] | in_crowd, 0, shortlists.ranks(entries) + 1)


def read_shortlists(shortlists: Shortlists, truth: ListSample, clarity: float) -> Reading:
    """With the shortest length that reaches the recall target, or else the longest."""
    sample, entries, k = truth.sample, truth.lists, truth.ranker.most
    doubts = Doubts.of(shortlists, k, clarity)
    ranks = needed_lengths(shortlists, doubts, entries)

    def at(length: int) -> Reading:
        return Reading(of_lists(truth, entries, ranks <= length), length, doubts)

    if (whole := at(shortlists.size)).verdict.falls_short(target := sample.goal.recall):
        return whole
    lengths = range(k + 1, shortlists.size + 1)
    first = bisect_left(lengths, True, key=lambda n: not at(n).verdict.falls_short(target))
    return at(lengths[first])


def with_probes(
    plan: Plan, reading: Reading, ends: Ends, shortlists: Shortlists, sample: Sample
) -> Plan:
    """Adds probes for the loosest lists while they are poor. After that it notes what is `poor`."""
    length = min(reading.length, sample.ranker.most + 2)
    found = needed_lengths(shortlists, reading.doubts, ends.entries) <= length
    poor, very_poor = (ends.poor(found, share) for share in (POOR, VERY_POOR))
    earlier, shape = [step for step in plan.steps if isinstance(step, Probes)], shape_of(sample)
    spent = sum(step.cycles for step in earlier if not is_for_all(step, shape))
    affordable = PROBING_SHARE * shape.usual_cycles() - spent
    for lists, most in ((poor.loose, affordable), (very_poor.loose, np.inf)):
        if (probes := shape.probes(lists, earlier)) and probes.cycles <= most:
            return _with_step(plan, replace(probes, stamp=next_stamp(plan.steps)), reading)
    return replace(plan, poor=(poor.tight, very_poor.loose))


def _with_step(plan: Plan, step: Step, reading: Reading) -> Plan:
    misses = [*plan.misses, 1 - reading.verdict.recall.recall]
    return replace(plan, steps=(*plan.steps, step), misses=misses)


def with_next_step(
    plan: Plan, reading: Reading, shortlists: Shortlists, sample: Sample
) -> Plan | None:
    """None if more leaves would not help."""
    (recall, low, _), missed = reading.verdict.recall, reading.verdict.missed
    assert missed
    # The interval narrows as the misses get fewer.
    allowed = 1 - sample.goal.recall
    aim = allowed - (recall - low) * min(1.0, allowed / max(1e-9, 1 - low)) ** 0.5
    if aim <= 0.1 * allowed or not len(missed.src):
        return None
    src, dst, scores, counts = missed.thinned(MOST_JUDGED)
    lost = Edges(src, dst, scores)
    too_low = rank_too_low(shortlists, lost)
    unranked = (1 - recall) * np.average(too_low, weights=counts)
    if unranked > MOST_UNRANKED * aim and unranked > (1 - recall) / 2:
        return replace(plan, clarity=2 * plan.clarity) if plan.clarity < MOST_CLARITY else None
    longest = 1.0
    if (lengths := shortlists.lengths) is not None:
        cells = sample.index.cells
        positions, listed = cells.positions[lost.dst], lengths[cells.sides[-1]]
        least = float(np.quantile(lengths.take(positions), 1 - LONG_ROWS, method="lower"))
        longest = float(np.mean(listed >= least))
        longest = 1.0 if longest > 0.4 else min(1.0, 1.5 * longest)
    step = next_step(plan.steps, [*plan.misses, 1 - recall], aim, shape_of(sample), longest)
    return _with_step(plan, step, reading) if step else None
