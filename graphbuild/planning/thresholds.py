"""The graph at several thresholds, so that a user can pick."""

import numpy as np

from graphbuild.execute.threads import Threads
from graphbuild.graph.size import graph_bytes
from graphbuild.index.pairs import random_nodes
from graphbuild.metrics.base import Metric
from graphbuild.planning.diagnostics import isolated_share
from graphbuild.planning.draws import draw
from graphbuild.planning.sample import Sample
from graphbuild.planning.scan import NO_PAIR, best_scores, degrees_at
from graphbuild.search.goal import Goal
from graphbuild.search.interval import Draw
from graphbuild.sides import Sides
from graphbuild.vectors.staged import Vectors

ROUND_THRESHOLDS = (
    *(-0.5, 0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95),
    *(0.97, 0.98, 0.99, 0.995, 0.999),
)
EACH_WAY = 4
STEPS = (0.05, 0.1, 0.25, 0.5)  # Shares of the threshold, each way, for an unbounded metric.
PROBES = 128  # With no threshold, the nodes whose best scores suggest some:
ISOLATED_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 1.0)  # those that leave such shares isolated,
DEGREES = (3, 10, 30, 100, 300)  # and those that give half of the nodes such degrees.
SCANNED_VALUES = 5e10  # Nodes x rows x (dimension + the counting).
SPARSE_VALUES = 500  # A pair of sparse rows takes as long as so many.


def telling_thresholds(vectors: Vectors, goal: Goal, threads: Threads) -> list[float]:
    """Round, ascending scores that run from a dense graph of these rows to an almost empty one."""
    metric, nodes = goal.metric, np.sort(random_nodes(vectors, PROBES, goal.rng("lists")))
    if not len(nodes):
        return []
    found = best_scores(vectors, metric, nodes, DEGREES[-1], threads)
    scores = np.append(
        np.quantile(found[:, 0], ISOLATED_SHARES, method="lower"),
        np.quantile(found[:, np.array(DEGREES) - 1], 0.5, axis=0, method="lower"),
    )
    if not len(scores := scores[scores > NO_PAIR]):
        return []
    if metric.highest == 1:
        weakest = max(t for t in (-1, *ROUND_THRESHOLDS) if t <= np.clip(scores.min(), -1, 0.8))
        return [t for t in ROUND_THRESHOLDS if t >= weakest]
    # Scores that lie close together, far from 0, need more digits to stay apart.
    closeness = (abs(scores).max() + 1e-38) / (np.ptp(scores) + 1e-38)
    digits = 3 + int(np.clip(np.log10(closeness), 0, 4))
    return sorted({float(f"{score:.{digits}g}") + 0.0 for score in scores})


def threshold_table(
    sample: Sample, thresholds: list[float] | None = None
) -> list[dict[str, float]]:
    """A row for each threshold, for a complete graph with no limit on neighbours.

    `thresholds` are ascending scores, by default some around the sample's.
    """
    vectors, chosen, metric = sample.index.vectors, sample.goal.threshold, sample.goal.metric
    if not sample.pairs.total or (sample.goal.k and chosen <= metric.lowest):
        return []
    thresholds = thresholds or _around(chosen, metric)
    values = SPARSE_VALUES if vectors.rows.sparse else vectors.dim + 100
    count = int(np.clip(SCANNED_VALUES / vectors.count / values, 64, 2048))
    rng = np.random.default_rng([sample.goal.seed, 2])
    drawn = draw(sample.index.cells, sample.crowding, count, rng)
    degrees = degrees_at(vectors, metric, drawn.nodes, thresholds, sample.resources.threads)
    edges = np.array([drawn.total(row).estimate for row in degrees])
    isolated = np.array([isolated_share(sample, row, drawn.chances) for row in degrees])
    if sample.threshold == chosen and len(sample.edges.degrees):
        # The forecast's own sample gives this row; the others are kept in order around it.
        own = isolated_share(sample, sample.edges.degrees, sample.edges.drawn.chances)
        side = np.sign(np.array(thresholds) - chosen)
        for column, value, way in ((edges, sample.total.estimate, -1), (isolated, own, 1)):
            column[(column - value) * side * way <= 0] = value
    dropped = [_dropped(vectors.sides, drawn, row) for row in degrees]
    return [
        {
            "threshold": sample.goal.shown(threshold),
            "edges": round(count),
            "mean_degree": 2 * float(count) / vectors.count,
            "isolated_share": float(share),
            "duplicates": round(rows),
            "disk_bytes": graph_bytes(count, sample.edge_bytes(count), vectors.nodes_file.bytes),
        }
        for threshold, count, share, rows in zip(thresholds, edges, isolated, dropped, strict=True)
    ]


def _dropped(sides: Sides, drawn: Draw, degrees: np.ndarray) -> float:
    """The rows that `dedup` would drop. Of d + 1 rows that all match each other, it keeps one."""
    chances = (degrees > 0) & ~sides.of(drawn.nodes) if sides.are_two else degrees / (degrees + 1)
    return float((chances / drawn.chances).sum())


def _around(chosen: float, metric: Metric) -> list[float]:
    """Ascending scores."""
    if metric.highest != 1:
        return sorted({chosen * (1 + way * step) for step in STEPS for way in (-1, 0, 1)})
    below = [t for t in ROUND_THRESHOLDS if t < chosen][-EACH_WAY:]
    return [*below, chosen, *[t for t in ROUND_THRESHOLDS if t > chosen][:EACH_WAY]]
