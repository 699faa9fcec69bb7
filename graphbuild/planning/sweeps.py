"""Plans of cells, for edges. A sweep whose reach is the filter's own limit is `exact`."""

import numpy as np

from graphbuild.planning.audit import audit_cycles
from graphbuild.planning.plan import Plan
from graphbuild.planning.sample import Sample
from graphbuild.search.collectors.samples import NodeSample
from graphbuild.search.tiles.sweep import Sweep

NEAR_MISSES = 4  # Up to this many candidates for each edge are taken to lie where the edges do.


def exact_plan(sample: Sample, reason: str = "") -> Plan:
    step, scored = sweep(sample, sample.limit), sample.candidates
    return Plan(name="exact", reason=reason, steps=(step,), cycles=step.cycles, candidates=scored)


def cells_plan(sample: Sample, aim: float) -> Plan:
    """The shortest sweep whose expected recall is `aim`."""
    reach, recall = shortest_reach(sample, sample.edges, 1 - aim)
    step, audit = sweep(sample, reach), audit_cycles(sample)
    cycles = step.cycles + min(audit.by_sifting, audit.by_cells)
    scored = recall * sample.total.estimate + _near_misses(sample, reach)
    return Plan(name="cells", steps=(step,), cycles=cycles, candidates=scored, recall=recall)


def shortest_reach(sample: Sample, edges: NodeSample, lost: float) -> tuple[int, float]:
    """The shortest reach that loses at most this share of the edges, and the share it keeps."""
    if not len(edges.src):
        return sample.limit, 1.0
    gaps = sample.index.cells.gaps(sample.index.space, edges.src, edges.dst)
    order = np.argsort(gaps)
    kept = np.cumsum(edges.counts[order])
    reach = int(gaps[order[np.searchsorted(kept, (1 - lost) * kept[-1])]])
    return reach, min(1.0, float(edges.counts[gaps <= reach].sum() / kept[-1]))


def sweep(sample: Sample, reach: int, is_top_up: bool = False) -> Sweep:
    cells, prices = sample.index.cells, sample.prices
    share = sample.share(min(reach, sample.index.space.usual.limit(sample.threshold)))
    partners, columns = cells.partner_counts(cells.meetings(sample.limit))
    pairs, short = float(cells.sizes @ columns), reach if reach < sample.limit else None
    cycles = prices(pairs=pairs, tiles=partners.sum())
    if is_top_up or short is not None or share <= prices.costs.UNPRUNED:
        left = min(
            1.0, share * sample.pairs.total / max(1.0, pairs)
        )  # Of those in cells that meet.
        placings = cells.sizes @ partners + columns.sum()
        cycles = prices(pairs=pairs, share=left, tiles=partners.sum(), placings=placings)
    if is_top_up or not cycles:  # A top-up finds few edges.
        return Sweep(cycles, share, short)
    edges = float(sample.edges.counts.sum())
    scored = edges + _near_misses(sample, reach)
    scoring = prices(scored=scored)
    cycles += scoring + prices(
        edges=edges, refined=sample.refined * scored / max(1, sample.candidates)
    )
    at_edges = min(1.0, NEAR_MISSES * edges / max(1.0, scored)) * scoring + prices(edges=edges)
    return Sweep(cycles, share, short, edge_cycles=at_edges)


def _near_misses(sample: Sample, reach: int) -> float:
    near = sample.near
    if reach >= sample.limit or not len(near.src):
        return float(near.counts.sum())
    gaps = sample.index.cells.gaps(sample.index.space, near.src, near.dst)
    return float(near.counts[gaps <= reach].sum())
