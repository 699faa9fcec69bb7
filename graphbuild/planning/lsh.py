"""Plans of LSH, with a hash that the user has set or one that is fitted to the sample."""

from dataclasses import replace

import numpy as np

from graphbuild.index.hashes import AnyHash, Hash, PolytopeHash
from graphbuild.metrics.cosine import COSINE
from graphbuild.planning import hyperplanes, polytopes
from graphbuild.planning.audit import audit_cycles
from graphbuild.planning.guess import Guess
from graphbuild.planning.hash_fit import Fit
from graphbuild.planning.plan import Plan
from graphbuild.planning.sample import ENOUGH_MISSES, Sample
from graphbuild.planning.width import CROWDED
from graphbuild.search.tiles.buckets import Buckets
from graphbuild.search.tiles.swept_buckets import SweptBuckets

FEWEST_ROUNDS = 12  # A recall target is likely to need at least so many.
LUCK = 0.6  # LSH hardly ever costs less than this share of its guess.


def hand_set_plan(sample: Sample, hash: Hash) -> Plan:
    if not sample.pairs.total:
        return Plan(name="lsh", steps=(Buckets(hash, 0.0),), cycles=0.0)
    (odds,) = hyperplanes.odds(sample, (0.0,), shown := len(sample.edges.src) > 0)
    plan = _plan(odds.fit(hash, sample), sample)
    return replace(plan, recall=float(_recall_by_round(sample, hash)[-1])) if shown else plan


def lsh_plan(sample: Sample, aim: float) -> Plan | None:
    """The cheapest hash whose expected recall is `aim`, if there is one."""
    fits, only = list[Fit](), sample.goal.tuning.family
    # Hyperplanes tell rows apart by their angle, which only the cosine follows.
    if sample.goal.metric.name == COSINE.name and only != PolytopeHash.family:
        fits += hyperplanes.fits(sample, aim)
    if sample.shows_misses and only != Hash.family:
        fits += polytopes.fits(sample, aim)
    if not fits:
        return None
    plan = _plan(min(fits, key=lambda fit: fit.cycles(sample)), sample)
    if isinstance(step := plan.steps[0], SweptBuckets) and not sample.goal.counts_rows:
        return replace(plan, steps=(replace(step, aim=aim),))
    return plan


def least_lsh_cycles(sample: Sample) -> float:
    """A quick floor on the cost of any hash, as fitting one takes a while."""
    prices, edges = sample.prices, sample.total.estimate
    guess = replace(Guess.of(sample.pairs, sample.goal), hashes=True)
    finding = prices(pairs=CROWDED * edges, disowned=3 * edges, edges=edges)
    finding += prices(scored=sample.candidates, rounds=FEWEST_ROUNDS)
    return LUCK * guess.hashing(prices.width, prices.costs) + finding + audit_cycles(sample).by_keys


def with_fitted_rounds(plan: Plan, sample: Sample, aim: float) -> Plan:
    """Counts the rounds on the real draw, as one cut may part many edges of one cluster.

    With too few sampled edges a count of misses is no better than their expectation.
    """
    hash, misses = plan.hash, sample.edges.effective_edges * (1 - sample.goal.recall)
    if not hash or misses < ENOUGH_MISSES:
        return plan
    recalls = _recall_by_round(sample, replace(hash, rounds=hash.rounds * 5 // 4 + 1))
    rounds = min(len(recalls), 1 + int(np.searchsorted(recalls, aim)))
    step = plan.steps[0]
    assert isinstance(step, Buckets)
    step = replace(
        step, hash=replace(hash, rounds=rounds), cycles=step.cycles * rounds / hash.rounds
    )
    cycles = plan.cycles * rounds / hash.rounds
    return replace(plan, steps=(step,), cycles=cycles, recall=float(recalls[rounds - 1]))


def _plan(fit: Fit, sample: Sample) -> Plan:
    step = (SweptBuckets if fit.is_swept(sample) else Buckets)(fit.hash, fit.cycles(sample))
    cycles, scored = step.cycles + audit_cycles(sample).by_keys, fit.candidates
    return Plan(name="lsh", steps=(step,), cycles=cycles, candidates=scored, recall=fit.recall)


def _recall_by_round(sample: Sample, hash: AnyHash) -> np.ndarray:
    """The share of the sampled edges that this very draw of the hash finds, after each round."""
    sampled, hasher, resources = sample.edges, hash.hasher(sample.index), sample.resources
    backend = resources.backend
    halves = np.array_split(np.stack([sampled.src, sampled.dst]), 2, axis=1)
    owners = resources.threads.map(lambda ends: hasher.first_collision(backend, *ends), halves)
    found = np.cumsum(np.bincount(np.concatenate(owners), sampled.counts, hash.rounds + 1))
    return found[:-1] / found[-1]
