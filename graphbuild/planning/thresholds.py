"""The graph at thresholds around the chosen one, so that a user can pick."""

import numpy as np

from graphbuild.execute.threads import Threads
from graphbuild.graph.size import graph_bytes
from graphbuild.index.interval import edge_total
from graphbuild.index.nodes import draw
from graphbuild.index.sample import Sample
from graphbuild.index.scan import degrees_at
from graphbuild.metrics.base import Metric
from graphbuild.planning.diagnostics import isolated_share

ROUND_THRESHOLDS = (
    *(-0.5, 0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95),
    *(0.97, 0.98, 0.99, 0.995, 0.999),
)
EACH_WAY = 4
STEPS = (0.05, 0.1, 0.25, 0.5)  # Of the threshold, each way, under a metric without bounds.
SCANNED_VALUES = 5e10  # Nodes x rows x (dimension + the counting).


def threshold_table(sample: Sample, threads: Threads) -> list[dict[str, float]]:
    """A row for each threshold, for a complete graph with no limit on neighbours."""
    vectors, chosen, metric = sample.index.vectors, sample.goal.threshold, sample.goal.metric
    if not sample.pairs.total or (sample.goal.k and chosen <= metric.lowest):
        return []
    thresholds = _around(chosen, metric)
    count = int(np.clip(SCANNED_VALUES / vectors.count / (vectors.dim + 100), 64, 2048))
    drawn = draw(
        sample.index.cells, sample.crowding, count, np.random.default_rng([sample.goal.seed, 2])
    )
    degrees = degrees_at(vectors, metric, drawn.nodes, thresholds, threads)
    edges = np.array([edge_total(row, *drawn[1:]).estimate for row in degrees])
    isolated = np.array([isolated_share(sample, row, drawn.chances) for row in degrees])
    if sample.threshold == chosen and len(sample.edges.nodes):
        # The forecast's own sample gives this row; the others are kept in order around it.
        own = isolated_share(sample, sample.edges.degrees, sample.edges.chances)
        side = np.sign(np.array(thresholds) - chosen)
        for column, value, way in ((edges, sample.total.estimate, -1), (isolated, own, 1)):
            column[(column - value) * side * way <= 0] = value
    return [
        {
            "threshold": metric.flipped(threshold),
            "edges": round(count),
            "mean_degree": 2 * float(count) / vectors.count,
            "isolated_share": float(share),
            "disk_bytes": graph_bytes(count, sample.edge_bytes(count), vectors.nodes_file.bytes),
        }
        for threshold, count, share in zip(thresholds, edges, isolated, strict=True)
    ]


def _around(chosen: float, metric: Metric) -> list[float]:
    """Ascending scores."""
    if metric.highest != 1:
        return sorted({chosen * (1 + way * step) for step in STEPS for way in (-1, 0, 1)})
    below = [t for t in ROUND_THRESHOLDS if t < chosen][-EACH_WAY:]
    return [*below, chosen, *[t for t in ROUND_THRESHOLDS if t > chosen][:EACH_WAY]]
