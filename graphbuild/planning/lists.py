"""Plans for lists of neighbours: `k`, `mutual`, and the rules on degrees."""

from dataclasses import replace

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.graph.size import bytes_per_edge
from graphbuild.planning.audit import audit_size
from graphbuild.planning.list_sample import (
    ListSample,
    draw_for_audit,
    draw_owners,
    listed_back,
    most_lists,
)
from graphbuild.planning.lsh import lsh_plan, with_fitted_rounds
from graphbuild.planning.margins import narrowest_margins, shortlist_lengths
from graphbuild.planning.plan import WORTHWHILE, Plan
from graphbuild.planning.sample import Sample
from graphbuild.planning.shortlist_audit import shape_of
from graphbuild.planning.sweeps import exact_plan
from graphbuild.search.interval import Z
from graphbuild.search.ranker import Ranker
from graphbuild.search.tiles.sweep import Margins

SAMPLE_NODES = 256
NEAREST_FIRST = 0.6  # A search that meets near cells first scores this share of a sample's pairs.
LOW_BARS = 1.5  # A search does this much more than one that began with its final bars.
NARROWED = 0.1  # A filter with margins passes this share of the pairs that the exact one does.
# A sweep loses about this share of the entries beyond its margins. It meets the others while its
# bars are still low, or in the padding of its tiles.
LOST = 0.65
RARE_MISSES = 0.05  # Rarer ones crowd into few lists, so an audit needs more room for doubt.
MOST_GROWTH = 2  # A plan that trims may find so many edges for each that is sure to stay.


def lists_plan(base: Plan, sample: Sample) -> Plan:
    """`base` would find the edges at the threshold: exactly, or by LSH as the user set it."""
    goal, ranker = sample.goal, sample.ranker
    if goal.is_directed:
        return _directed(base, sample)
    if trimmed := _trimmed(base, sample):
        return trimmed
    some = _sampled(sample, ranker, SAMPLE_NODES, rng := goal.rng("probe"))
    lists = _with_hash(_sweep(some, Margins(), _added_edges(some, rng)), base)
    merging = lists.length * sample.pairs.live * sample.prices.costs.merging(sample.prices.dim)
    lists = replace(lists, cycles=lists.cycles + merging, rule_cycles=lists.cycles)
    if goal.max_neighbors:
        return lists
    # Only the nodes with too few edges need lists. Those are the most isolated, and the dearest.
    short = 1.0 if goal.hash else min(1.0, 0.02 + 2 * np.mean(goal.kth.scores < goal.threshold))
    lists = replace(lists, cycles=short * lists.cycles, rule_cycles=short * lists.rule_cycles)
    return replace(
        lists,
        steps=base.steps,
        ranks=False,
        cycles=lists.cycles + base.cycles,
        candidates=lists.candidates + base.candidates,
        edges=(np.array(sample.total) * base.recall + lists.edges).tolist(),
    )


def _sampled(sample: Sample, ranker: Ranker, count: int, rng: np.random.Generator) -> ListSample:
    return ListSample.of(sample, ranker, draw_owners(sample, min(count, most_lists(ranker)), rng))


def _directed(base: Plan, sample: Sample) -> Plan:
    goal, ranker = sample.goal, sample.ranker
    if sample.index.shortlist and goal.tuning.leaves is not False:
        return _of_leaves(sample)
    audited = audit_size(sample, 0, goal.recall) if goal.recall < 1 else 0
    # A search's bars stay about where slightly longer lists end.
    longer = replace(ranker, most=shortlist_lengths(ranker.most).stop) if audited else ranker
    wider = _sampled(sample, longer, max(SAMPLE_NODES, audited // 2), goal.rng("probe"))
    some = wider.cut_to(ranker)
    exact = _with_hash(_sweep(some, Margins()), base)
    if goal.recall == 1:
        return exact
    if len(some.lists.src) and (best := _hashed(some) or _narrowest(wider, some)):
        each = 1.5 * sample.prices(pairs=2 * sample.pairs.total, refined=2 * sample.refined)
        each /= sample.pairs.live
        each += sample.prices(scored=some.scored, rounds=1)
        cycles = best.cycles + audited * each
        if cycles < WORTHWHILE * exact.cycles or goal.method != "auto":
            cost = f"at {cycles / exact.cycles:.0%} of the exact cost"
            reason = f"{best.reason} for a recall of {goal.recall:g}, {cost}"
            return replace(best, cycles=cycles, reason=reason)
    return replace(exact, reason=f"a recall of {goal.recall:g} would save little or nothing")


def _hashed(some: ListSample) -> Plan | None:
    """LSH, if it is asked for. The hash is fitted to the lists' entries, as if they were edges."""
    goal, sample = some.sample.goal, replace(some.sample, edges=some.as_edges(some.lists))
    aim = 1 - goal.tuning.aim * (1 - goal.recall)
    if goal.method != "lsh" or not sample.shows_misses or not (base := lsh_plan(sample, aim)):
        return None
    plan = _with_hash(_sweep(some, Margins()), with_fitted_rounds(base, sample, aim))
    return replace(plan, reason=plan.hash.describe() if plan.hash else "")


def _with_hash(lists: Plan, base: Plan) -> Plan:
    """The exact `lists` under the name of `base`, and in its buckets if it has any."""
    lists = replace(lists, name=base.name, reason=base.reason, recall=base.recall)
    if not base.hash:
        return lists
    step = replace(base.steps[0], cycles=2 * base.steps[0].cycles)  # Each pair is met both ways.
    return replace(lists, steps=(step,), cycles=step.cycles, candidates=2 * base.candidates)


def narrow_sweep(sample: Sample) -> Plan:
    """The plan of directed lists without leaves."""
    goal = replace(sample.goal, tuning=replace(sample.goal.tuning, leaves=False))
    return _directed(exact_plan(sample), replace(sample, goal=goal))


def _of_leaves(sample: Sample) -> Plan:
    """The first leaves, with the cost of the steps that usually follow them."""
    goal, shape, owners = sample.goal, shape_of(sample), len(sample.owners)
    if (first := shape.first_leaves()).cells > len(sample.index.cells.centroids) / 2 > 1:
        first = replace(first, cells=0)
    if goal.threshold > goal.metric.lowest:
        drawn = draw_for_audit(sample, SAMPLE_NODES, goal.rng("probe"))
        sizes = _sweep(ListSample.of(sample, sample.ranker, drawn), Margins())
    else:
        sizes = _full_lists(sample, min(shape.k, shape.listed))
    scored = owners * (shape.k + 2)
    reason = "every pair of codes" if first.cells == 1 else "overlapping leaves and local joins"
    return replace(
        sizes,
        name="cells",
        reason=f"{reason} for a recall of {goal.recall:g}",
        steps=(first,),
        cycles=shape.usual_cycles() + sample.prices(fetched=scored, entries=sizes.edges[0] / 2),
        candidates=scored,
        recall=1 - goal.tuning.list_aim * (1 - goal.recall),
    )


def _full_lists(sample: Sample, k: int) -> Plan:
    """The size of lists that all have `k` entries, which are taken to lie anywhere."""
    kth, sizes = sample.goal.kth, (k * len(sample.owners),) * 3
    dst = sample.goal.rng("probe").choice(len(sample.index.vectors.sides.right), len(kth.nodes))
    each = bytes_per_edge(Edges(kth.nodes, dst, kth.scores), *np.ones((2, len(dst))))
    return Plan(name="", steps=(), cycles=0, edges=sizes, ranks=True, length=k, entry_bytes=each)


def _narrowest(wider: ListSample, some: ListSample) -> Plan | None:
    goal = some.sample.goal
    allowed = 1 - goal.recall
    misses = goal.tuning.list_aim * allowed * min(1.0, allowed / RARE_MISSES) ** 0.25
    margins, kept = narrowest_margins(wider, some.ranker.most, min(misses / LOST, 1.0))
    plan = replace(_sweep(some, margins), name="cells", reason="a narrow sweep")
    return None if margins == Margins() else replace(plan, recall=1 - LOST * (1 - kept))


def _sweep(some: ListSample, margins: Margins, added: np.ndarray | None = None) -> Plan:
    """`added` is the edges that each sampled list adds to the graph; by default, its entries."""
    sample, sizes = some.sample, some.drawn.counts(some.lists.src)
    index, live, owners = sample.index, sample.pairs.live, len(sample.owners)
    weights = 1 / some.drawn.chances
    entries, groups = float(np.average(sizes, weights=weights)) * owners, len(index.cells.groups)
    scored = max(entries, NEAREST_FIRST * some.scored * owners)
    scored = min(scored, margins.shortlist * owners or np.inf)
    pairs = sample.pairs.total * (1 if owners < live else 2)
    pairs *= len(sample.targets.groups.nodes) / live if sample.targets else 1
    reaches = margins.reach * margins.narrowed(index.space).limits(some.radii)
    shares = np.searchsorted(sample.pair_gaps, reaches, "right") / len(sample.pair_gaps)
    cycles = sample.prices(pairs=2 * pairs / groups) + sample.prices(
        pairs=pairs,
        share=min(1.0, LOW_BARS * float(shares.mean())),
        placings=LOW_BARS * pairs * (groups / live + min(groups / live, groups / owners)),
        refined=sample.refined
        * pairs
        / sample.pairs.total
        * (1 if margins == Margins() else NARROWED),
        scored=scored,
        entries=entries,
    )
    added, ones = sizes if added is None else added, np.ones(len(some.lists.src))
    added = added * (weights / weights.mean())
    mean, unseen = float(added.mean()) * owners, (1 - some.drawn.least_chance) / len(added)
    error = min(mean, Z * float(added.std()) * owners * unseen**0.5)
    return Plan(
        name="exact",
        steps=(replace(sample.list_sweep, cycles=cycles, margins=margins),),
        cycles=cycles,
        candidates=scored,
        edges=(mean, mean - error, mean + error),
        ranks=True,
        length=entries / owners,
        entry_bytes=bytes_per_edge(some.lists, ones, ones),
    )


def _added_edges(some: ListSample, rng: np.random.Generator) -> np.ndarray:
    """The undirected edges that each sampled node's list adds to the graph."""
    goal = some.sample.goal
    # Without a cap the edges at the threshold are in the graph anyway.
    entries = some.lists.only(
        some.lists.weight < (np.inf if goal.max_neighbors else goal.threshold)
    )
    edges = some.drawn.counts(entries.src).astype(float)
    # A pair on both ends' lists is one edge. One random entry of each list tells how often.
    owners = np.flatnonzero(edges)
    picked = entries.runs()[:-1] + rng.integers(edges[owners].astype(int))
    both = listed_back(some.sample, some.ranker, entries.only(picked))
    edges[owners] *= both / 2 if goal.mutual else 1 - both / 2
    return edges


def _trimmed(base: Plan, sample: Sample) -> Plan | None:
    """For a cap that few nodes exceed: finds every edge, and then drops the surplus."""
    (total, low, high), cap, sampled = sample.total, sample.goal.max_neighbors, sample.edges
    # A crowded node keeps its own best, and about as many for being among others' best.
    sure, likely = (sampled.drawn.total(np.minimum(sampled.degrees, n * cap))[0] for n in (1, 2))
    if not sample.goal.rarely_capped or MOST_GROWTH * (total - sure) > total:
        return None
    crowded = sampled.degrees > cap
    # A search from one node also meets the nodes before it.
    growth = 1 + 4 * sampled.drawn.total(crowded).estimate / sample.pairs.live
    return replace(
        base,
        cycles=base.cycles * growth + sample.prices(edges=total * (1 + crowded.any())),
        candidates=base.candidates * growth,
        edges=(likely, low * sure / max(1.0, total), high),
        rule_cycles=2 * base.cycles,
    )
