"""Samples in which every row with an edge counts the same, however many it has.

`dedup` is asked for duplicate rows. Counted by edges, one crowd would use up its recall.
"""

from dataclasses import replace

import numpy as np

from graphbuild.planning.audit import Verdict, audit_size, share_found
from graphbuild.planning.draws import draw
from graphbuild.planning.sample import FIRST_SAMPLE, Sample
from graphbuild.search.collectors.samples import NodeSample, sample_edges
from graphbuild.search.engine import Rest


def sample_rows(sample: Sample, count: int, rng: np.random.Generator) -> NodeSample:
    """A row's edges share its count. Under `against` only the first set's rows are drawn."""
    index, crowd = sample.index, sample.crowding
    drawn = draw(index.cells, np.minimum(crowd, 1), count, rng, first_set=True)
    # Few of a crowded row's edges need be kept.
    thinning = 1 + crowd[index.cells.positions[drawn.nodes]]
    thinned = drawn._replace(chances=drawn.chances * thinning)
    edges = sample_edges(index, thinned, sample.threshold, rng, sample.resources)
    each = 2 * thinning / np.maximum(1, edges.degrees)
    counts = edges.counts * each[drawn.nodes.searchsorted(edges.src)]
    return replace(edges, drawn=drawn, degrees=2 * (edges.degrees > 0), counts=counts)


def with_rows(sample: Sample) -> Sample:
    """For a plan to aim at: half of its sampled edges' count is spread evenly over the rows."""
    edges, rng = sample.edges, np.random.default_rng([sample.goal.seed, 8])
    rows = sample_rows(sample, max(FIRST_SAMPLE, len(edges.drawn.nodes)), rng)
    if not len(rows.src):
        return sample
    counts = np.append(edges.counts, rows.counts * (edges.counts.sum() / rows.counts.sum())) / 2
    src, dst = np.append(edges.src, rows.src), np.append(edges.dst, rows.dst)
    scores = np.append(edges.scores, rows.scores)
    return replace(sample, edges=replace(edges, src=src, dst=dst, scores=scores, counts=counts))


def audit_rows(sample: Sample, rest: Rest, rng: np.random.Generator) -> Verdict:
    """The mean share of its edges that a row has been given, among the rows that have any."""
    edges, target = sample.edges, sample.goal.recall
    matched = edges.drawn.total(2 * (edges.degrees > 0)).estimate
    rows = sample_rows(sample, audit_size(sample, matched / 2, target), rng)
    lost = rest.holds(rows.src, rows.dst)
    owners = rows.drawn.nodes.searchsorted(rows.src[lost])
    shares = np.bincount(owners, rows.counts[lost], len(rows.drawn.nodes)) * rows.drawn.chances
    columns = (column[lost] for column in (rows.src, rows.dst, rows.scores, rows.counts))
    missed, due = NodeSample(rows.drawn, 2 * shares, *columns), max(1.0, rows.total.estimate)
    return Verdict(share_found(due, missed), missed, due=due)
