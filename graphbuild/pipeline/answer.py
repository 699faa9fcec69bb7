"""From a plan to the finished edges: search its tiles, audit them, and add tiles if need be."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.graph.parts import Done, Parts
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.lists import mend_lists, search_shortlists
from graphbuild.pipeline.summary import search_facts
from graphbuild.planning.audit import Verdict, audit
from graphbuild.planning.by_rows import audit_with_rows
from graphbuild.planning.plan import Plan
from graphbuild.planning.sample import Sample
from graphbuild.planning.top_up import topped_up
from graphbuild.search.collectors.degrees import with_degree_rules
from graphbuild.search.collectors.stored import EdgeCollector, ListCollector
from graphbuild.search.engine import Queries, search
from graphbuild.search.runner import Runner


class Answer(NamedTuple):
    parts: Parts
    done: dict[str, Done]  # The record of each task whose files make up the graph.
    facts: dict[str, Any]  # For the manifest.


def answer(plan: Plan, sample: Sample, checkpoint: Checkpoint) -> Answer:
    sample = _prepared(sample, plan)
    queries, collector = _start(plan, sample, checkpoint)
    while True:
        if plan.has_shortlists and isinstance(collector, ListCollector):
            plan, content = search_shortlists(plan, sample, queries, collector, checkpoint)
            if content:
                return _answer(plan, sample, collector, collector.done, content)
            sample = _prepared(sample, plan)
        for tiles in plan.steps[collector.searches :]:
            search(sample.index, queries, tiles, collector)
        done = _finished(plan, sample, collector)
        verdict = _audited(plan, sample, collector, done)
        if not verdict.falls_short(sample.goal.recall):
            if verdict.missed and sample.goal.is_directed and not sample.goal.hash:
                assert isinstance(collector, ListCollector)
                verdict = mend_lists(sample, collector, verdict)
                done = collector.done
            return _answer(plan, sample, collector, done, verdict)
        more = checkpoint.keep(topped_up(plan, verdict, collector.files().count, sample))
        sample = _prepared(sample, more)
        if plan.update:
            collector.runner.parts.clear()
            queries, collector = _start(more, sample, checkpoint)
        plan = more


def _answer(
    plan: Plan, sample: Sample, collector: EdgeCollector, done: dict[str, Done], verdict: Verdict
) -> Answer:
    facts = search_facts(plan, sample.index, collector, verdict.recall)
    return Answer(collector.runner.parts, done, facts)


def _prepared(sample: Sample, plan: Plan) -> Sample:
    if not plan.reads_by_cell:
        return sample
    return replace(sample, index=sample.index.with_rows_by_cell(sample.resources))


def _start(plan: Plan, sample: Sample, checkpoint: Checkpoint) -> tuple[Queries, EdgeCollector]:
    goal, index, sampled = sample.goal, sample.index, sample.edges
    runner = Runner(checkpoint.parts(), goal.metric, sample.resources)
    queries = Queries(sampled=Edges(sampled.src, sampled.dst, sampled.counts))
    collector = EdgeCollector(goal.threshold, runner)
    if plan.ranks:
        ranker = replace(sample.ranker, length=plan.length)
        if goal.hash:  # Its lists hold only LSH's own edges. `min_neighbors` is seen to later.
            ranker = replace(ranker, threshold=goal.threshold, least=0)
        queries = Queries(sample.owners)
        collector = ListCollector(ranker, index.mapped_bytes, runner)
    return plan.update.start(index, collector) if plan.update else queries, collector


def _finished(plan: Plan, sample: Sample, collector: EdgeCollector) -> dict[str, Done]:
    if not sample.goal.has_lists or sample.goal.is_directed or not sample.pairs.total:
        return collector.done
    exact = replace(sample.list_sweep, cycles=plan.rule_cycles)
    ranker = replace(sample.ranker, length=plan.length)
    return with_degree_rules(sample.index, collector, sample.goal, ranker, exact)


def _audited(
    plan: Plan, sample: Sample, collector: EdgeCollector, done: dict[str, Done]
) -> Verdict:
    if plan.name == "exact" or not sample.pairs.total:
        return Verdict()
    with sample.resources.clock("audit"):
        rng = np.random.default_rng([sample.goal.seed, 3, plan.top_ups])
        files, rest = collector.runner.files(done), None if plan.update else collector.rest
        if sample.goal.counts_rows and rest:
            return audit_with_rows(files, sample, rest, rng)
        return audit(files, sample, sample.goal.recall, rng, rest)
