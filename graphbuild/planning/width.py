"""Chooses the codes' width, and whether fine codes follow them, from the pairs that would pass."""

from typing import NamedTuple

import numpy as np

from graphbuild.backends.costs import Costs
from graphbuild.backends.protocol import Backend
from graphbuild.index.pairs import PairSample
from graphbuild.index.projection import CODE_LENGTH, WIDEST, fine_scale
from graphbuild.planning.cell_count import CellCount
from graphbuild.planning.guess import Guess
from graphbuild.planning.prices import Prices

WIDTHS = (*range(16, 256, 16), *range(256, 512, 32), *range(512, 1025, 64))
WIDEST_FINE = 4096
COLLIDING = 0.6  # The share of the candidates that LSH brings together,
CROWDED = 60  # and the pairs that it filters for each edge, as edges lie in crowded buckets.


class Width(NamedTuple):
    cycles: float
    width: int
    fine: bool
    candidates: float  # The pairs that pass the filter, before any fine codes.


def can_refine(backend: Backend, dim: int) -> bool:
    return backend.refines and dim <= WIDEST_FINE


def choose_width(
    pairs: PairSample,
    radii: np.ndarray,
    axes: np.ndarray,
    guess: Guess,
    cells: CellCount,
    costs: Costs,
    fine: bool,
) -> Width:
    """The cheapest codes for a walk over these cells, or for LSH.

    `radii` holds one radius for all the pairs, or one for each of their left rows.
    The axes must come from other rows than `pairs`, or the rest of each row would look too short.
    """
    centred, dim, live = pairs.centred(), guess.dim, guess.live
    squares = np.einsum("ij,ij->i", centred, centred)
    unit = np.sqrt(np.sort(squares)[len(squares) * 19 // 20]) / CODE_LENGTH
    halves = np.add.outer(*np.split(squares / 2, [pairs.split]))

    def passing(closeness: np.ndarray, step: float, values: int) -> float:
        reach = radii[:, None] + 2 * step * (np.sqrt(values / 12) + 0.55)
        passed = np.count_nonzero(closeness >= (-(reach**2) / 2).astype(np.float32))
        return passed / closeness.size * guess.total

    closeness = pairs.products(centred)
    closeness -= halves
    whole, refined = passing(closeness, unit, dim), passing(closeness, 1 / fine_scale(centred), dim)

    def options(width: int, passed: float) -> list[Width]:
        encoding, found = live * costs.encoding(dim, width), []
        prices = Prices(costs, live, dim, width)
        if guess.walks:
            filtering = encoding + cells.walking(guess, width, costs)
            found += [(filtering + prices(scored=passed), False)]
            refining = prices(refined=passed, scored=min(passed, refined))
            found += [(filtering + live * costs.fine_code(dim) + refining, True)] * fine
        if guess.hashes:
            met, alone = passed * COLLIDING, max(0.0, passed - whole) * COLLIDING
            joining = prices(pairs=whole * CROWDED, scored=met, rounds=32, fetched=alone)
            found += [(encoding + guess.hashing(width, costs) + joining, False)]
        return [Width(cycles, width, with_fine, passed) for cycles, with_fine in found]

    full = -(-dim // 16) * 16
    widths = [w for w in WIDTHS if w < full and w <= axes.shape[1] + 1] or [16]
    best = Width(np.inf, 0, False, 0.0)
    # The products along the axes so far, less both rows' half squares, and what is left over.
    along, left_over, used = np.negative(halves, out=halves), squares, 0
    for width in widths + [full] * (16 < full <= WIDEST):
        if min(options(width, min(whole, refined))).cycles >= best.cycles:
            break
        passed = whole
        if width < dim:
            points = centred @ axes[:, used : width - 1]
            along += np.matmul(points[: pairs.split], points[pairs.split :].T, out=closeness)
            left_over, used = left_over - np.einsum("ij,ij->i", points, points), width - 1
            rests = np.split(np.sqrt(np.maximum(0, left_over)), [pairs.split])
            np.outer(rests[0], rests[1], out=closeness)
            closeness += along
            passed = passing(closeness, unit, width)
        best = min(best, *options(width, passed))
    return best
