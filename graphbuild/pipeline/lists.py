"""What approximate lists add to a search: shortlists, and an exact search for poor lists."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from graphbuild.execute.cancel import redoing
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.snapshot import restore, save
from graphbuild.planning.audit import Verdict, are_stored
from graphbuild.planning.lists import narrow_sweep
from graphbuild.planning.plan import Plan
from graphbuild.planning.poor_lists import POOR, Ends, Poor
from graphbuild.planning.sample import Sample
from graphbuild.planning.shortlist_audit import (
    Reading,
    headed,
    read_shortlists,
    true_lists,
    with_next_step,
    with_probes,
)
from graphbuild.progress import log
from graphbuild.search.collectors.stored import ListCollector
from graphbuild.search.engine import Queries, search
from graphbuild.search.tiles.heads import Heads

NEARLY = 1.6  # Lists are nearly done once their misses are within this many times those allowed.


def search_shortlists(
    plan: Plan, sample: Sample, queries: Queries, collector: ListCollector, checkpoint: Checkpoint
) -> tuple[Plan, Verdict | None]:
    """Adds steps until the audit is content. With no verdict, the plan is now a sweep's."""
    return redoing(partial(_search, sample, queries, collector, checkpoint), plan)


def _search(
    sample: Sample, queries: Queries, collector: ListCollector, checkpoint: Checkpoint, plan: Plan
) -> tuple[Plan, Verdict | None]:
    collector.drop_shortlists()  # Those on a device that has failed.
    resources, target, owners = sample.resources, sample.goal.recall, sample.owners
    shortlists = collector.shortlists(sample.index)
    saved = collector.searches = restore(shortlists, checkpoint, plan)
    truth = cache(partial(true_lists, sample, shortlists))

    def searched(plan: Plan) -> Reading:
        for tiles in plan.steps[collector.searches :]:
            search(sample.index, queries, tiles, collector)
        with resources.clock("audit"):
            return read_shortlists(shortlists, truth(), plan.clarity)

    more: Plan | None = plan
    while more:
        reading = searched(plan := more)
        # What is spent on poor lists also raises the recall, so it comes before the last steps.
        if not plan.poor and 1 - reading.verdict.recall.recall < NEARLY * (1 - target):
            with resources.clock("audit"):
                ranked = np.flatnonzero(~reading.doubts.alike[: len(owners)])
                ranker = headed(sample, shortlists)
                ends = Ends.draw(
                    sample, ranker, owners[ranked], shortlists.bars(ranker.most)[ranked]
                )
            while not (plan := with_probes(plan, reading, ends, shortlists, sample)).poor:
                reading = searched(plan)
        if not reading.verdict.falls_short(target):
            return plan, _scored(sample, collector, reading, Poor(*plan.poor))
        if sum(step.cycles for step in plan.steps[saved:]) > resources.tuning.unsaved_cycles:
            saved = save(shortlists, checkpoint, checkpoint.keep(plan))
        more = with_next_step(plan, reading, shortlists, sample)
    log.info("The codes do not rank these lists well enough; sweeping instead.")
    collector.drop_shortlists()
    collector.searches = 0
    with resources.clock("plan"):
        return checkpoint.keep(narrow_sweep(sample)), None


def _scored(sample: Sample, collector: ListCollector, reading: Reading, ends: Poor) -> Verdict:
    shortlists, owners, length = collector.unscored, sample.owners, reading.length
    assert shortlists
    poor = reading.doubts.alike[: len(owners)].copy()
    poor[~poor] = ends.among(shortlists.bars(sample.ranker.most)[: len(owners)][~poor])
    with sample.resources.clock("neighbors"):
        entries = length * (len(owners) - poor.sum())
        cycles = sample.prices(fetched=entries, entries=entries / 2)
        heads = Heads.of(shortlists, length, sample.ranker.most, reading.doubts, cycles)
    collector.drop_shortlists()
    search(sample.index, Queries(owners[~poor]), heads, collector)
    collector.set_aside()
    return _made_exact(sample, collector, owners[poor], reading.verdict)


def mend_lists(sample: Sample, collector: ListCollector, verdict: Verdict) -> Verdict:
    """For lists that are stored already."""
    with sample.resources.clock("audit"):
        scores = collector.last_scores()[sample.owners]
        owners, bars = sample.owners[~np.isnan(scores)], -scores[~np.isnan(scores)]
        ends = Ends.draw(sample, sample.ranker, owners, bars)
        found = are_stored(collector.files(), sample, ends.entries)
        poor = owners[ends.poor(found, POOR).among(bars)]
    if len(poor):
        collector.drop(poor)
    return _made_exact(sample, collector, poor, verdict)


def _made_exact(
    sample: Sample, collector: ListCollector, nodes: np.ndarray, verdict: Verdict
) -> Verdict:
    if not len(nodes):
        return verdict
    log.info("The lists of %s rows look poor; searching exactly for those.", f"{len(nodes):,}")
    sweep, listed = sample.list_sweep, len(sample.index.vectors.sides.right)
    cycles = sample.prices(pairs=len(nodes) * listed, share=sweep.share / 2)
    search(sample.index, Queries(nodes), replace(sweep, cycles=cycles), collector)
    return verdict.without(nodes)
