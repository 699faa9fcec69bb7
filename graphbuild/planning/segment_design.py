"""Designs the codes and cells of a segment, for questions that have not been asked yet."""

from dataclasses import replace

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.resources import Resources
from graphbuild.config import Settings
from graphbuild.index.cells import cell_count
from graphbuild.index.pairs import PairSample, random_nodes
from graphbuild.index.projection import WIDEST, fit_projection, for_ranking, principal_axes
from graphbuild.metrics.base import Metric
from graphbuild.planning.cell_count import CellCount
from graphbuild.planning.design import ROWS_PER_DIMENSION
from graphbuild.planning.guess import Guess
from graphbuild.planning.scan import with_kth_scores
from graphbuild.planning.width import WIDEST_FINE, choose_width
from graphbuild.search.goal import Goal
from graphbuild.segments.codes import SegmentDesign
from graphbuild.vectors.staged import Vectors

USUAL_K = 10  # The widest codes suit such lists,
NARROWER = (0.3, 0.6)  # and these shares of their width suit thresholds for near-duplicates.
LOOSE_BARS = 1.05  # For much of a search, a list reaches this much further than at its end.
LEAST_WIDTH = 32
CELLS_PER_ROOT = 0.25  # Few queries come at once, so cells are larger than a build's.
PLAIN_SAMPLE = 512


def design_segment(
    vectors: Vectors, metric: Metric, item_bytes: int, resources: Resources
) -> SegmentDesign:
    """`item_bytes` is the size of a stored value. Rows of single bytes get no fine codes."""
    tuning, dim, rng = resources.tuning, vectors.dim, np.random.default_rng(0)
    metric, live = metric.fitted(vectors.rows, resources.threads.map), vectors.count
    if (live := live - len(vectors.zero)) < 2 or (live < tuning.fitted_rows and dim <= WIDEST):
        return SegmentDesign([plain_projection(vectors, metric, PLAIN_SAMPLE, rng)])

    # With a recall below 1 the K-th scores are judged from a share of the rows.
    goal = Goal.of(Settings(k=USUAL_K, metric=metric.name, recall=0.9, tuning=tuning))
    goal = replace(goal, metric=metric, threshold=metric.lowest)
    goal = replace(with_kth_scores(goal, vectors, resources.threads), recall=1.0)
    pairs = PairSample.draw(vectors, metric, rng)
    count = max(len(pairs.nodes), min(live // 16, ROWS_PER_DIMENSION * dim))
    nodes = np.sort(random_nodes(vectors, count, rng))
    axes = principal_axes(vectors.rows, nodes, metric, pairs.centre, rng, resources.threads)

    rows = np.vstack([vectors.rows.take(goal.kth.nodes), pairs.rows[pairs.split :]])
    judged = replace(pairs, rows=rows, split=len(goal.kth.nodes))
    refines = item_bytes > 1 and dim <= WIDEST_FINE
    how = (Guess.of(pairs, goal), CellCount(1, 1, 1.0), resources.backend.host.costs, refines)
    radii = LOOSE_BARS * goal.kth.radii
    widest = tuning.code_width or max(LEAST_WIDTH, choose_width(judged, radii, axes, *how).width)
    widths = {16 * round(share * widest / 16) for share in NARROWER}
    widths = {width for width in widths if LEAST_WIDTH <= width < dim} | {widest}
    fine = refines and min(widths) < dim if tuning.fine is None else tuning.fine
    projections = [
        fit_projection(metric, pairs.rows, pairs.centre, axes, width, fine, rng)
        for width in sorted(widths)
    ]
    cells = min(live, tuning.cells or cell_count(live, CELLS_PER_ROOT))
    return SegmentDesign(projections, cells, goal.radius, pairs)


def plain_projection(
    vectors: Vectors, metric: Metric, sample: int, rng: np.random.Generator
) -> Projection:
    """A code of every value, which takes no time to fit. Few rows cost little at any width."""
    rows = vectors.rows.take(np.sort(random_nodes(vectors, sample, rng)))
    centre = metric.rough_points(rows).sum(axis=0, dtype=np.float64) / max(1, len(rows))
    if len(rows) < 2:
        axes = None if vectors.dim <= WIDEST else np.zeros((vectors.dim, 0))
        return Projection(metric, centre, axes, 0.0, 100.0)
    return for_ranking(Projection(metric, centre, None, 0.0, 1.0), rows)[0]
