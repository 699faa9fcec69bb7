"""Designs the index for one question, from samples of rows: its codes and its number of cells.

Whatever is fitted to one sample is judged on another, which is drawn independently.
"""

import math
from dataclasses import replace

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.resources import Resources
from graphbuild.index.blocks import block_rows
from graphbuild.index.cells import cell_count
from graphbuild.index.centroids import ROWS_PER_CELL
from graphbuild.index.index import USUAL_WIDTH, Design
from graphbuild.index.pairs import PairSample, random_nodes
from graphbuild.index.projection import (
    CODE_LENGTH,
    DIRECT_DIM,
    SUBSPACE,
    fit_projection,
    for_ranking,
    principal_axes,
)
from graphbuild.planning.cell_count import TRIAL_CELLS, CellCount, Pruning, choose_cells
from graphbuild.planning.guess import Guess
from graphbuild.planning.leaves import PLAIN_DIM, Shape, cells_for, leaves_pay, may_use_leaves
from graphbuild.planning.width import can_refine, choose_width
from graphbuild.search.goal import Goal
from graphbuild.vectors.staged import Vectors

KEY_BYTES = 256  # About what a node's LSH keys take. They need memory more than copies of codes.
AXES_SHARE = 0.08  # Fitting the axes to more rows may take this share of the search's cost.
ROWS_PER_DIMENSION = 64  # More would hardly improve the axes.
FEW_ROWS = 16_384  # Too few for a trial of cells to pay.
# Lists under a recall target: their cost and best width over an exact search's,
NARROWED_COST, NARROWED_WIDTH = 0.25, 0.8
NARROWED_CELLS = 1.15  # and their cells per square root of the rows.
FEW_PARTNERS = 64
SHORT_REACH = 0.3  # A recall target needs a reach of about this share of the limit,
USUAL_ALONG_AXES = 0.5  # and less where the codes hold less than this share of the variance.


def has_few_partners(vectors: Vectors) -> bool:
    """Whether labels allow so few pairs that scoring them all costs less than encoding the rows."""
    labels = vectors.labels
    return bool(labels and labels.within and block_rows(labels) <= FEW_PARTNERS)


def design_index(vectors: Vectors, goal: Goal, resources: Resources) -> tuple[Design, float]:
    """Also returns the pairs that are expected to pass the filter, before any fine codes."""
    pairs, rng = PairSample.draw(vectors, goal.metric, goal.rng("pairs")), goal.rng("axes")
    tuning, dim = goal.tuning, vectors.dim
    costs = resources.backend.costs.for_rows(vectors.rows, goal.metric)
    if vectors.rows.sparse:  # Their filter reads the rows themselves.
        return Design(Projection.blank(goal.metric, pairs.centre)), 0.0
    if not pairs.total:
        return Design.usual(vectors, goal.metric, resources), 0.0
    if goal.recall == 1 and has_few_partners(vectors) and not tuning.code_width:
        return Design(Projection.blank(goal.metric, pairs.centre)), pairs.total
    guess = Guess.of(pairs, goal)
    if may_use_leaves(goal, vectors.sides, pairs.live, costs):
        width = -(-dim // 16) * 16 if dim <= PLAIN_DIM else SUBSPACE
        shape = Shape.of(vectors.sides, goal, tuning.code_width or width, costs)
        if leaves_pay(shape, guess, goal, pairs.spread**0.5 / CODE_LENGTH):
            return _for_leaves(vectors, pairs, shape, goal, resources), 0.0
    narrowed = goal.recall < 1 and goal.k and not goal.mutual
    search = guess.cycles(costs) * (NARROWED_COST if narrowed else 1)
    affordable = AXES_SHARE * search / (dim * min(dim, SUBSPACE) / 20 + costs.row(dim))
    count = max(len(pairs.nodes), int(min(affordable, ROWS_PER_DIMENSION * dim)))
    nodes = np.sort(random_nodes(vectors, count, rng))
    axes = principal_axes(vectors.rows, nodes, goal.metric, pairs.centre, rng, resources.threads)

    # Lists and hand-set LSH have costs of their own, so their shares of the pairs are guesses.
    listed = goal.has_lists and not goal.rarely_capped
    plain = not (listed or goal.hash)
    share = 0.3 if goal.recall == 1 or listed else 0.15
    usual = cell_count(pairs.block, NARROWED_CELLS) if narrowed else cell_count(pairs.block)
    cells, pruning = CellCount(usual, 1, share), None
    if plain and pairs.block > FEW_ROWS:
        pruning = _try_cells(vectors, pairs, axes, guess, goal, resources)
        cells = choose_cells(pruning, guess, guess.width, costs)
    judged, radii = pairs, np.array([guess.radius])
    if listed and len(goal.kth.nodes):  # Each node's filter has the radius of its own list.
        rows = np.vstack([vectors.rows.take(goal.kth.nodes), pairs.rows[pairs.split :]])
        judged, radii = replace(pairs, rows=rows, split=len(goal.kth.nodes)), goal.kth.radii
    how = (guess, cells, costs, not goal.hash and can_refine(resources.backend, dim))
    _, width, fine, candidates = choose_width(judged, radii, axes, *how)
    if narrowed and goal.metric.ranks_by_distance and can_refine(resources.backend, dim):
        # Fine codes will rank such lists, and the filter keep only a part of its margin.
        width, fine = max(16, round(NARROWED_WIDTH * width / 16) * 16), True
    width, fine = tuning.code_width or width, fine if tuning.fine is None else tuning.fine
    if pruning:
        cells = choose_cells(pruning, guess, width, costs)
    if tuning.cells:
        count = min(tuning.cells, pairs.live)
        cells = CellCount(count, math.isqrt(count) if tuning.coarse else 1, share)
    projection = fit_projection(goal.metric, pairs.rows, pairs.centre, axes, width, fine, rng)
    reserved = KEY_BYTES * vectors.count * bool(goal.planes(dim))
    return Design(projection, cells.cells, cells.coarse, None, reserved), candidates / goal.searched


def _for_leaves(
    vectors: Vectors, pairs: PairSample, shape: Shape, goal: Goal, resources: Resources
) -> Design:
    """Codes that are wide enough to rank a list, and few cells."""
    rng, metric, dim, width = goal.rng("axes"), goal.metric, vectors.dim, shape.width
    projection, is_uneven = for_ranking(
        Projection(metric, pairs.centre, None, 0.0, 1.0), pairs.rows
    )
    if is_uneven or width < dim:  # Then the axes are turned, and of very many only some are kept.
        width, axes = min(width, SUBSPACE) if dim > DIRECT_DIM else width, np.empty((dim, 0))
        if width < dim:
            nodes = np.sort(random_nodes(vectors, max(len(pairs.nodes), 4 * width), rng))
            axes = principal_axes(vectors.rows, nodes, metric, pairs.centre, rng, resources.threads)
        turned = fit_projection(metric, pairs.rows, pairs.centre, axes, width, False, rng)
        projection = for_ranking(turned, pairs.rows)[0]
    cells = min(goal.tuning.cells or cells_for(pairs.live), pairs.live)
    return Design(projection, cells, shortlist=shape.size)


def _try_cells(
    vectors: Vectors,
    pairs: PairSample,
    axes: np.ndarray,
    guess: Guess,
    goal: Goal,
    resources: Resources,
) -> Pruning:
    rng, width = goal.rng("trial"), min(guess.width, USUAL_WIDTH)
    trial = fit_projection(goal.metric, pairs.rows[:512], pairs.centre, axes, width, False, rng)
    nodes = np.append(random_nodes(vectors, TRIAL_CELLS * ROWS_PER_CELL, rng), pairs.nodes[:3072])
    blocks = np.array_split(nodes, 2 + len(nodes) * vectors.dim // (1 << 18))
    found = resources.threads.map(lambda some: trial.encode(vectors.rows.take(some))[0], blocks)
    codes, error = np.concatenate([codes for codes, _ in found]), max(error for _, error in found)
    limit = int((trial.scale * guess.radius + 2 * error) ** 2)
    fitting, judging = np.split(codes, [TRIAL_CELLS * ROWS_PER_CELL])
    along_axes = 1 - trial.rest_mean**2 / max(1e-12, pairs.spread)
    short = SHORT_REACH * float(np.clip(along_axes / USUAL_ALONG_AXES, 0.25, 1))
    reach = limit if goal.recall == 1 or goal.has_lists else int(short * limit)
    return Pruning.measure(fitting, judging, limit, reach, resources)
