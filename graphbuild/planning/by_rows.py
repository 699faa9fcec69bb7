"""Samples in which every row with an edge counts the same, however many it has.

`dedup` is asked for duplicate rows. Counted by edges, one crowd would use up its recall.
"""

from dataclasses import replace
from threading import Lock

import numpy as np

from graphbuild.planning.audit import Verdict, audit, audit_size, share_found
from graphbuild.planning.draws import draw
from graphbuild.planning.sample import FIRST_SAMPLE, Sample
from graphbuild.search.collectors.samples import NodeSample, sample_edges
from graphbuild.search.engine import Rest
from graphbuild.search.interval import Draw
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.tasks import Task

AMPLE = 0.7  # With this share of the allowed misses or less, more nodes may prove the target.
GROWTH = 3
# Searching a little further costs less than the audit that would prove a narrower margin. So a plan
# aims at this share of the usual misses, and the audit has this share of the usual nodes.
AIM, AUDITED = 0.5, 0.65


def with_rows(sample: Sample) -> Sample:
    """For a plan to aim at: half of its sampled edges' count is spread evenly over the rows."""
    index, edges, crowd = sample.index, sample.edges, sample.crowding
    rng, count = np.random.default_rng([sample.goal.seed, 8]), len(edges.drawn.nodes)
    drawn = draw(index.cells, np.minimum(crowd, 1), max(FIRST_SAMPLE, count), rng, first_set=True)
    # Few of a crowded row's edges need be kept.
    thinning = 1 + crowd[index.cells.positions[drawn.nodes]]
    thinned = drawn._replace(chances=drawn.chances * thinning)
    rows = sample_edges(index, thinned, sample.threshold, rng, sample.resources)
    if not len(rows.src):
        return sample
    shares = (
        rows.counts * (thinning / np.maximum(1, rows.degrees))[drawn.nodes.searchsorted(rows.src)]
    )
    counts = np.append(edges.counts, shares * (edges.counts.sum() / shares.sum())) / 2
    src, dst = np.append(edges.src, rows.src), np.append(edges.dst, rows.dst)
    scores = np.append(edges.scores, rows.scores)
    sample = replace(sample, edges=replace(edges, src=src, dst=dst, scores=scores, counts=counts))
    nodes = _audited_nodes(sample, drawn.total(2 * (rows.degrees > 0)).estimate)
    return _auditing(sample, nodes, AIM)


def audit_with_rows(
    answer: EdgeFiles, sample: Sample, rest: Rest, rng: np.random.Generator
) -> Verdict:
    """The worse of two verdicts: by edges, and by the mean share of its edges that a row has."""
    target, degrees = sample.goal.recall, _degrees(answer, sample)
    count = _audited_nodes(sample, int(np.count_nonzero(degrees)))
    # Lone rows are drawn more often than for edges alone.
    sample = replace(sample, crowding=sample.crowding + np.float32(sample.crowding.mean()))
    while True:
        by_edges = audit(answer, _auditing(sample, count), target, rng, rest)
        assert by_edges.missed
        by_rows, count = _by_rows(by_edges.missed, degrees), len(by_edges.missed.drawn.nodes)
        in_doubt = by_rows.falls_short(target) and 1 - by_rows.recall[0] <= AMPLE * (1 - target)
        if not in_doubt or by_edges.falls_short(target) or 2 * count > sample.pairs.live:
            return min(by_edges, by_rows, key=lambda verdict: verdict.recall.recall_low)
        count *= GROWTH


def _audited_nodes(sample: Sample, matched: float) -> int:
    """For so many rows with an edge. Of two sets, half of an audit's nodes are in the first."""
    sides, count = sample.index.vectors.sides, audit_size(sample, matched, sample.goal.recall)
    share = AUDITED if count < sample.pairs.live else 1
    return int(share * count) * len(sides.sets) * len(sides.left) // sides.count


def _auditing(sample: Sample, nodes: int, aim: float = 1.0) -> Sample:
    """With a goal whose audits have at least so many nodes, and with that share of its aim."""
    own = sample.goal.tuning
    tuning = replace(own, audit_nodes=max(nodes, own.audit_nodes), aim=aim * own.aim)
    return replace(sample, goal=replace(sample.goal, tuning=tuning))


def _degrees(answer: EdgeFiles, sample: Sample) -> np.ndarray:
    """The edges that each row of the first set has been given."""
    sides = sample.index.vectors.sides
    degrees, lock = np.zeros(len(sides.left), np.int32), Lock()

    def read(task: Task) -> None:
        for edges in answer.read(task, weights=False):
            for ends in edges[: 1 if sides.are_two else 2]:
                with lock:
                    np.add.at(degrees, ends, np.int32(1))

    answer.map("Reading the graph", read, sample.resources.threads)
    return degrees


def _by_rows(missed: NodeSample, degrees: np.ndarray) -> Verdict:
    """Each missed edge counts as its share of its row's edges."""
    own, lost = slice(missed.drawn.nodes.searchsorted(len(degrees))), missed.src < len(degrees)
    nodes, chances, misses = missed.drawn.nodes[own], missed.drawn.chances[own], missed.degrees[own]
    drawn = Draw(nodes, chances, float(chances.min(initial=1)))
    each = 2 / np.maximum(1, degrees[nodes] + misses)
    counts = missed.counts[lost] * each[nodes.searchsorted(missed.src[lost])]
    edges = (missed.src[lost], missed.dst[lost], missed.scores[lost], counts)
    unmatched = drawn.total(2 * ((misses > 0) & (degrees[nodes] == 0))).estimate
    due = max(1.0, np.count_nonzero(degrees) + unmatched)
    missed = NodeSample(drawn, misses * each, *edges)
    return Verdict(share_found(due, missed), missed, due=due)
