"""Finds the narrowest margins with which a sweep keeps enough of a sample's exact lists."""

from dataclasses import replace

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.index.index import Index
from graphbuild.planning.list_sample import ListSample
from graphbuild.search.tiles.sweep import Margins
from graphbuild.vectors.table import Table

# The shares of the allowed misses that go to the filter, and at most to shortlists.
FILTER_LOSS, SHORTLIST_LOSS = 0.25, 0.2
LONGEST_SHORTLIST = 1024


def shortlist_lengths(k: int) -> range:
    """The lengths that a plan may choose. The sample's lists must be longer than any."""
    return range(k + 1, k + 4 + k // 8) if k + 4 + k // 8 <= LONGEST_SHORTLIST else range(k, k)


def needed_reaches(index: Index, entries: Edges, radii: np.ndarray, margins: Margins) -> np.ndarray:
    """The reach that finds each entry, given the radius within which its owner searches."""
    limits = margins.narrowed(index.space).limits(radii)
    return index.cells.gaps(index.space, entries.src, entries.dst) / np.maximum(1, np.floor(limits))


def narrowest_margins(some: ListSample, k: int, loss: float) -> tuple[Margins, float]:
    """The narrowest margins that lose this share of each list's first `k`, and their recall."""
    index, lists, radii = some.sample.index, some.lists, some.radii_of(some.lists)
    true = lists.ranks() < k
    allowed = min(loss, 1) * (np.count_nonzero(true) - 1)
    shortlist, kept = _shortlist(index, lists, k, SHORTLIST_LOSS * allowed)
    needs = (_squares(index.space.codes, lists) + 1) / np.maximum(1, index.space.limits(radii))
    margins = Margins(_highest(needs[true], FILTER_LOSS * allowed), 1.0, shortlist)
    kept &= true & (needs <= margins.filter)
    needs = needed_reaches(index, lists, radii, margins)[kept]
    reach = _highest(needs, max(0, allowed - np.count_nonzero(true & ~kept)))
    return replace(margins, reach=reach), float(np.sum(needs <= reach) / np.count_nonzero(true))


def _shortlist(index: Index, lists: Edges, k: int, allowed: float) -> tuple[int, np.ndarray]:
    """The shortest that loses few enough entries, or 0, and the entries that it keeps."""
    ranks, fine = lists.ranks(), index.space.fine
    if fine and index.space.metric.ranks_by_distance:
        by_codes = np.empty_like(ranks)
        by_codes[np.lexsort((lists.dst, _squares(fine.codes, lists), lists.src))] = ranks
        for length in shortlist_lengths(k):
            if np.count_nonzero(by_codes[ranks < k] >= length) <= allowed:
                return length, by_codes < length
    return 0, np.ones(len(ranks), bool)


def _squares(codes: Table, pairs: Edges) -> np.ndarray:
    squares, step = np.empty(len(pairs.src)), 1 + (1 << 17) // codes.width
    for some in (slice(at, at + step) for at in range(0, len(squares), step)):
        apart = codes.take(pairs.src[some]).astype(np.float32) - codes.take(pairs.dst[some])
        squares[some] = np.einsum("ij,ij->i", apart, apart)
    return squares


def _highest(needs: np.ndarray, but: float) -> float:
    """The highest of these shares but so many, and at most 1."""
    return min(1.0, float(np.sort(needs)[-1 - int(but)])) if len(needs) > but else 1.0
