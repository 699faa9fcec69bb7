"""Draws nodes for samples and audits, so that rare crowds are not overlooked."""

import numpy as np

from graphbuild.backends.protocol import Tiles
from graphbuild.backends.resources import Resources
from graphbuild.index.cells import Cells
from graphbuild.index.index import Index
from graphbuild.search.interval import Draw

UNIFORM_SHARE = 0.35  # Of every sample, so that no node is left without a chance.


def crowding(index: Index, threshold: float, resources: Resources) -> np.ndarray:
    """Counts each node's candidates in its own cell, by position: a cheap sign of its degree."""
    groups, numbers = index.cells.groups, np.arange(len(index.cells.groups))
    first, last = index.cells.home(numbers)
    counts = np.zeros(len(groups.nodes), np.int32)
    if index.space.rows.sparse:  # They have no cells.
        return counts
    step = max(16, len(numbers) // 256)

    def count_some(begin: int) -> None:
        ends = np.where(numbers // step == begin // step, last, 0)
        tiles = Tiles(groups, groups, first, ends, threshold)
        resources.backend.count_candidates(index.space, tiles, counts)

    resources.threads.map(count_some, range(0, len(numbers), step))
    return counts


def draw(
    cells: Cells, crowd: np.ndarray, count: int, rng: np.random.Generator, first_set: bool = False
) -> Draw:
    """About `count` nodes, each with a chance that grows with its crowding.

    The draw steps evenly through the cells, which stratifies it by cell as well.
    """
    picked, picked_chances, least = [], [], 1.0
    for side in cells.sides[: 1 if first_set else 2]:
        chances = np.full(side.stop - side.start, UNIFORM_SHARE / (side.stop - side.start))
        chances += crowd[side] * ((1 - UNIFORM_SHARE) / max(1, crowd[side].sum()))
        others = len(crowd) - len(chances)  # What a small side cannot use goes to the other.
        wanted = count if first_set else max(count / 2, count - others)
        for _ in range(4):  # What certain nodes cannot use goes to the others.
            chances *= wanted / chances.sum() if wanted < len(chances) else np.inf
            np.minimum(chances, 1, out=chances)
        through = np.cumsum(chances)
        found = np.unique(np.searchsorted(through, np.arange(rng.random(), through[-1]), "right"))
        picked.append(cells.groups.nodes[side][found])
        picked_chances.append(chances[found])
        least = min(least, float(chances.min()))
    nodes = np.concatenate(picked)
    order = np.argsort(nodes)
    return Draw(nodes[order], np.concatenate(picked_chances)[order], least)
