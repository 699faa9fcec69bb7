"""Recall with its interval, how many nodes an audit samples to measure it, and what that costs."""

from typing import NamedTuple

from graphbuild.index.interval import Total
from graphbuild.index.sample import Sample

EDGES_AT_TARGET = 24  # The misses that a sample would hold if recall were just at its target.
EDGES_WITHOUT_TARGET = 1000
LARGEST_SHARE = 0.03  # Of the nodes, where no target has to be proven.


class Recall(NamedTuple):
    recall: float = 1.0
    recall_low: float = 1.0
    recall_high: float = 1.0

    @classmethod
    def of(cls, found: float, missed: Total) -> "Recall":
        shares = (missed.estimate, missed.high, missed.low)
        return cls(*(found / (found + count) if count else 1.0 for count in shares))


class AuditCycles(NamedTuple):
    """The costs of three ways to search exactly, from sampled nodes, for missed edges."""

    by_keys: float  # Filter every pair, and drop those that a KeyRule does not own.
    by_sifting: float  # Score every candidate, and pick out the misses in NumPy.
    by_cells: float  # Let a CellRule skip pairs, which places every row against the nodes' cells.


def audit_size(sample: Sample, edges: float, target: float) -> int:
    """How many nodes to search from. A target of 1 stands for none."""
    live = sample.pairs.live
    if target < 1:
        share = EDGES_AT_TARGET / max(1.0, edges * (1 - target))
    else:
        share = min(LARGEST_SHARE, EDGES_WITHOUT_TARGET / max(1.0, edges))
    return min(live, max(sample.goal.tuning.audit_nodes, int(share * live)))


def audit_cycles(sample: Sample, nodes: int | None = None) -> AuditCycles:
    """For an audit of so many nodes; by default, of as many as the goal will need."""
    index, costs, pairs, degrees = sample.index, sample.costs, sample.pairs, sample.edges.degrees
    nodes = min(nodes or audit_size(sample, sample.total.estimate, sample.goal.recall), pairs.live)
    width, partners = index.projection.width, 2 * pairs.total / max(1, pairs.live)
    edges = nodes * float(degrees.mean()) if len(degrees) else 0.0
    candidates = max(edges, 2 * sample.candidates * nodes / max(1, pairs.live))
    filtering, disowning = nodes * partners * costs.pair(width), candidates * costs.COLLISION
    filtering += 2 * sample.refining * nodes / max(1, pairs.live)
    scoring = costs.scoring(candidates, pairs.live, index.vectors.dim, rounds=1)
    share, cells = sample.share(sample.limit), min(nodes, len(index.cells.groups))
    placing = partners * cells * costs.row_and_cell(width, share)
    sifting = filtering + scoring + edges * costs.gap(width)
    return AuditCycles(filtering + disowning, sifting, filtering * share + placing + disowning)
