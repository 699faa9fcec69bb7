"""The cycles that a search by cells would take, and where they lie."""

import numpy as np

from graphbuild.backends.protocol import CellRule
from graphbuild.blocking import costs
from graphbuild.blocking.cells import UNPRUNED, CellBlocking, cell_tasks, filter_costs
from graphbuild.planning.survey import Survey

NEAR_MISSES = 4  # Up to this many candidates for each edge are taken to lie where the edges do.


def cell_rules(survey: Survey, reaches: tuple[int, ...]) -> list[CellRule | None]:
    """Each round owns the gaps between the last round's reach and its own."""
    if reaches[0] >= survey.limit and survey.share(survey.limit) > UNPRUNED:
        return [None]
    lows = (-1, *reaches)
    return [survey.layout.rule(low, high) for low, high in zip(lows, reaches, strict=False)]


def group_cycles(survey: Survey, rule: CellRule | None) -> np.ndarray:
    """What each left group costs in a round with this rule."""
    layout, sample, dim = survey.layout, survey.sample, survey.vectors.dim
    share = survey.share(rule.high) if rule else 1.0
    cycles = filter_costs(layout, share, bounded=rule is not None)
    if not cycles.any() or (rule and rule.low >= 0):  # A later round finds few edges.
        return cycles
    edges = float(sample.counts.sum())
    # A shorter reach leaves out candidates too, though not in proportion.
    kept = (share / max(survey.share(survey.limit), 1e-9)) ** 0.5 if rule and share else 1.0
    candidates = edges + max(0.0, survey.candidates - edges) * min(1.0, kept)
    scoring = costs.scoring(candidates, survey.pairs.live, dim)
    near = min(1.0, NEAR_MISSES * edges / candidates) if candidates else 0.0
    cycles *= 1 + (1 - near) * scoring / cycles.sum()
    if edges:
        lower = np.minimum(layout.group_of(sample.src), layout.group_of(sample.dst))
        each = near * scoring / edges + costs.EDGE
        cycles += np.bincount(lower, sample.counts * each, len(cycles))
    return cycles


def cell_cycles(survey: Survey, reaches: tuple[int, ...]) -> float:
    return sum(float(group_cycles(survey, rule).sum()) for rule in cell_rules(survey, reaches))


def cell_blocking(survey: Survey, reaches: tuple[int, ...]) -> CellBlocking:
    rules = cell_rules(survey, reaches)
    tasks = [
        task
        for round, rule in enumerate(rules)
        for task in cell_tasks(survey.layout, round, group_cycles(survey, rule))
    ]
    return CellBlocking(survey.layout, survey.threshold, rules, tasks)


def audit_cycles(survey: Survey, nodes: int, of_cells: bool) -> float:
    """An exact search from this many sampled nodes, for the edges that a build has missed."""
    plain, sifted, bounded = _searches(survey, nodes)
    return min(sifted, bounded) if of_cells else plain


def sifting_is_cheaper(survey: Survey, nodes: int) -> bool:
    """Than a cell rule, which places every row against each cell that holds one of the nodes."""
    _, sifted, bounded = _searches(survey, nodes)
    return sifted < bounded


def _searches(survey: Survey, nodes: int) -> tuple[float, float, float]:
    width, pairs, sample = survey.projection.width, survey.pairs, survey.sample
    nodes = min(nodes, pairs.live)
    partners = 2 * pairs.total / max(1, pairs.live)
    edges = nodes * float(sample.degrees.mean()) if len(sample.degrees) else 0.0
    candidates = max(edges, 2 * survey.candidates * nodes / max(1, pairs.live))
    filtering, disowning = nodes * partners * costs.pair(width), candidates * costs.COLLISION
    scoring = costs.scoring(candidates, pairs.live, survey.vectors.dim, rounds=1)
    share, cells = survey.share(survey.limit), min(nodes, len(survey.layout.groups))
    placing = partners * cells * costs.row_and_cell(width, share)
    sifted = filtering + scoring + edges * costs.gap(width)
    return filtering + disowning, sifted, filtering * share + placing + disowning
