"""The graph at thresholds around the chosen one, so that a user can pick."""

import numpy as np

from graphbuild.execute.threads import Threads
from graphbuild.planning.diagnostics import isolated_share
from graphbuild.planning.goal import Goal
from graphbuild.planning.interval import edge_total
from graphbuild.planning.nodes import draw
from graphbuild.planning.scan import degrees_at
from graphbuild.planning.size import edge_bytes, graph_bytes
from graphbuild.planning.survey import Survey

ROUND_THRESHOLDS = (
    *(-0.5, 0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95),
    *(0.97, 0.98, 0.99, 0.995, 0.999),
)
EACH_WAY = 4
SCANNED_VALUES = 5e10  # Nodes x rows x (dimension + the counting).


def threshold_table(survey: Survey, goal: Goal, threads: Threads) -> list[dict[str, float]]:
    """Complete graphs, with no limit on neighbours."""
    vectors, chosen = survey.vectors, goal.threshold
    if not survey.pairs.total:
        return []
    below = [t for t in ROUND_THRESHOLDS if t < chosen][-EACH_WAY:]
    thresholds = [*below, chosen, *[t for t in ROUND_THRESHOLDS if t > chosen][:EACH_WAY]]
    count = int(np.clip(SCANNED_VALUES / vectors.count / (vectors.dim + 100), 64, 2048))
    drawn = draw(survey.layout, survey.crowding, count, np.random.default_rng([goal.seed, 2]))
    degrees = degrees_at(vectors, drawn.nodes, thresholds, threads)
    edges = np.array([edge_total(row, *drawn[1:]).estimate for row in degrees])
    isolated = np.array([isolated_share(survey, row, drawn.chances) for row in degrees])
    if survey.threshold == chosen:
        # The forecast's own sample gives this row; the others are kept in order around it.
        own = isolated_share(survey, survey.sample.degrees, survey.sample.chances)
        side = np.sign(np.array(thresholds) - chosen)
        for column, value, way in ((edges, survey.edges.estimate, -1), (isolated, own, 1)):
            column[(column - value) * side * way <= 0] = value
    return [
        {
            "threshold": threshold,
            "edges": round(count),
            "mean_degree": 2 * float(count) / vectors.count,
            "isolated_share": float(share),
            "disk_bytes": graph_bytes(survey, count, edge_bytes(survey, count)),
        }
        for threshold, count, share in zip(thresholds, edges, isolated, strict=True)
    ]
