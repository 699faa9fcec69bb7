"""How much of the exact search's margins a search for lists keeps, under a recall target."""

from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.protocol import Space
from graphbuild.index.cells import Cells
from graphbuild.methods.knn.entries import Lists
from graphbuild.vectors.table import Table

# Of the entries that may be lost: the filter's part, and the most that shortlists may take.
FILTER_LOSS, SHORTLIST_LOSS = 0.25, 0.2
LONGEST_SHORTLIST = 1024


def shortlist_lengths(k: int) -> range:
    """Those that a plan may choose. The sample's lists must be longer than any."""
    return range(k + 1, k + 4 + k // 8) if k + 4 + k // 8 <= LONGEST_SHORTLIST else range(k, k)


@dataclass(frozen=True)
class Margins:
    """The defaults lose nothing."""

    filter: float = 1.0  # The share of a node's limit that its codes' squared distance may have,
    reach: float = 1.0  # and the share of that again for a pair's squared gap.
    shortlist: int = 0  # If set, only so many pairs are scored: those with the nearest fine codes.

    @property
    def exact(self) -> bool:
        return self == Margins()

    def narrowed(self, space: Space) -> Space:
        """The space whose filter has these margins."""
        root = self.filter**0.5
        return replace(space, scale=root * space.scale, error=root * space.error)


@dataclass(frozen=True, eq=False)
class Entries:
    """Entries of exact lists, each with the radius within which its owner will search."""

    space: Space
    cells: Cells
    lists: Lists
    radii: np.ndarray

    def reaches(self, margins: Margins) -> np.ndarray:
        """The reach that each entry needs."""
        limits = margins.narrowed(self.space).limits(self.radii)
        return self.cells.gaps(self.space, *self.lists[:2]) / np.maximum(1, np.floor(limits))

    def margins(self, k: int, loss: float) -> tuple[Margins, float]:
        """The narrowest margins that lose this share of each list's first `k`, and their recall."""
        space, true = self.space, self.lists.ranks < k
        allowed = min(loss, 1) * (np.count_nonzero(true) - 1)
        shortlist, kept = self._shortlist(k, SHORTLIST_LOSS * allowed)
        needs = (self._squares(space.codes) + 1) / np.maximum(1, space.limits(self.radii))
        margins = Margins(_highest(needs[true], FILTER_LOSS * allowed), 1.0, shortlist)
        kept &= true & (needs <= margins.filter)
        needs = self.reaches(margins)[kept]
        reach = _highest(needs, max(0, allowed - np.count_nonzero(true & ~kept)))
        return replace(margins, reach=reach), np.sum(needs <= reach) / np.count_nonzero(true)

    def _shortlist(self, k: int, allowed: float) -> tuple[int, np.ndarray]:
        """The shortest that loses few enough entries, or 0, and the entries that it keeps."""
        (src, dst, _), ranks, fine = self.lists, self.lists.ranks, self.space.fine
        if fine and self.space.metric.ranks_by_distance:
            by_codes = np.empty_like(ranks)
            by_codes[np.lexsort((dst, self._squares(fine.codes), src))] = ranks
            for length in shortlist_lengths(k):
                if np.count_nonzero(by_codes[ranks < k] >= length) <= allowed:
                    return length, by_codes < length
        return 0, np.ones(len(src), bool)

    def _squares(self, codes: Table) -> np.ndarray:
        squares, step = np.empty(len(self.radii)), 1 + (1 << 17) // codes.width
        for some in (slice(at, at + step) for at in range(0, len(squares), step)):
            a, b = (codes.take(ends[some]) for ends in self.lists[:2])
            apart = a.astype(np.float32) - b
            squares[some] = np.einsum("ij,ij->i", apart, apart)
        return squares


def _highest(needs: np.ndarray, but: float) -> float:
    """The highest of these shares but so many, and at most 1."""
    return min(1.0, float(np.sort(needs)[-1 - int(but)])) if len(needs) > but else 1.0
