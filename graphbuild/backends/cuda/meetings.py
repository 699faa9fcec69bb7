"""Lists the pairs of groups that meet, as rows of (left group, right group)."""

from collections.abc import Callable, Iterator

import numpy as np

from graphbuild.backends.cuda.blocks import Block
from graphbuild.backends.protocol import CellRule, Tiles

# Gives the meetings with a right block, at most so many at a time.
Meetings = Callable[[Block, int], Iterator[np.ndarray]]


def count_meetings(tiles: Tiles) -> np.ndarray:
    """Those of each left group."""
    return np.maximum(0, -((tiles.first - tiles.last) // tiles.step))


def busy_groups(tiles: Tiles, left: Block) -> np.ndarray:
    """Those of the block's groups that meet any."""
    own = slice(left.first, left.last)
    return left.first + np.flatnonzero(tiles.first[own] < tiles.last[own])


def all_meetings(tiles: Tiles, groups: np.ndarray, right: Block, most: int) -> Iterator[np.ndarray]:
    """Those of some left groups, in the order of the tiles."""
    step, first, last = tiles.step, tiles.first[groups], tiles.last[groups]
    first = np.maximum(first, right.first + (first - right.first) % step)
    turns = np.maximum(0, -((first - np.minimum(last, right.last)) // step))
    starts = np.append(0, np.cumsum(turns))
    for begin in range(0, starts[-1], most):
        end = min(begin + most, starts[-1])
        counts, pairs = np.diff(starts.clip(begin, end)), np.empty((end - begin, 2), np.int32)
        offsets = (first + (begin - starts[:-1]) * step).astype(np.int32)
        pairs[:, 0], pairs[:, 1] = groups.astype(np.int32).repeat(counts), offsets.repeat(counts)
        pairs[:, 1] += np.arange(0, len(pairs) * step, step, dtype=np.int32)
        yield pairs


def some_meetings(pairs: np.ndarray, right: Block, most: int) -> Iterator[np.ndarray]:
    pairs = pairs[(pairs[:, 1] >= right.first) & (pairs[:, 1] < right.last)]
    return (pairs[begin : begin + most] for begin in range(0, len(pairs), most))


def other_meetings(
    tiles: Tiles, groups: np.ndarray, met: np.ndarray, right: Block, most: int
) -> Iterator[np.ndarray]:
    """All but those in `met`."""
    for pairs in all_meetings(tiles, groups, right, most):
        yield from some_meetings(pairs[~np.isin(_keys(pairs), _keys(met))], right, most)


def nearest_meetings(tiles: Tiles, groups: np.ndarray, count: int) -> np.ndarray:
    """Each group's first `count` meetings, padded with -1: with the nearest cells, under a rule."""
    pairs = np.full((len(groups), count, 2), -1, np.int32)
    rule, cells = tiles.rule, (tiles.left.cells, tiles.right.cells)
    if isinstance(rule, CellRule):
        points = rule.centroids.astype(np.float32)  # Sums of these products are exact.
        halves = (points**2).sum(axis=1) / 2
    for own, group in zip(pairs, groups, strict=True):
        partners = np.arange(tiles.first[group], tiles.last[group], tiles.step)
        if isinstance(rule, CellRule) and cells[0] is not None and cells[1] is not None:
            apart = halves - points @ points[cells[0][group]]
            partners = partners[np.argsort(apart[cells[1][partners]], kind="stable")]
        own[:, 0], own[: len(partners), 1] = group, partners[:count]
    return pairs


def _keys(pairs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pairs).view(np.int64).reshape(-1)
