"""Where codes are too coarse to rank a shortlist, so that a true neighbour may not be on it."""

from typing import NamedTuple

import numpy as np

from graphbuild.backends.meetings import ASKS, FRESH, LISTED, ROLE_BITS, Meetings
from graphbuild.graph.edges import Edges
from graphbuild.native._cpu import NO_ENTRY
from graphbuild.search.shortlists import Shortlists


def alike(width: int) -> int:
    """Codes within this squared distance are ranked by their rounding."""
    return 200 + width // 2


class Doubts(NamedTuple):
    alike: np.ndarray  # By position: its entries are as near as rounding. Its list is made exact.
    vague: np.ndarray  # Ascending positions whose last entries tie, as they are one crowd.
    cells: np.ndarray  # For each of those, the cells of three such entries. Their rows are scored.

    @classmethod
    def of(cls, shortlists: Shortlists, k: int, clarity: float) -> "Doubts":
        """A shortlist is clear if its last entry ranks so many rounding errors behind its k-th."""
        ranking, cells, codes = shortlists.ranking, shortlists.index.cells, shortlists.codes
        is_alike = np.zeros(shortlists.count, bool)

        def of_span(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
            halves = shortlists.halves(span)
            ranks = halves([2 * k - 1, 2 * shortlists.size - 1])
            bars, last = ranks.T.astype(np.float32)
            gaps, full = last - bars, ranks[:, 1] != NO_ENTRY >> 32
            if ranking.lengths is not None:  # A rank is then half the bits of a float32.
                errors = 2**22 / np.sqrt(3 * ranking.right_angle)
                is_alike[slice(*span)] = ranking.lengths[slice(*span)] == 0  # Its scores all tie.
            else:
                if weight := ranking.rest_weight:
                    bars -= 2 * weight * (codes.read(*span)[:, ranking.rest] + np.float32(128))
                errors = np.sqrt(np.maximum(1, bars) / 3)
                is_alike[slice(*span)] = full & (bars < alike(codes.width))
            vague = np.flatnonzero(full & (gaps < clarity * errors) & ~is_alike[slice(*span)])
            places = k - 1, (k + shortlists.size) // 2, shortlists.size - 1
            last_ones = halves([2 * place for place in places], vague) >> 2
            return vague + span[0], cells.of_node[cells.groups.nodes[last_ones]]

        found = shortlists.resources.threads.map(of_span, shortlists.spans())
        return cls(is_alike, *map(np.concatenate, zip(*found, strict=True)))

    def cells_of(self, positions: np.ndarray) -> np.ndarray:
        """A row of `cells` for each position; of -1 if it is not vague."""
        at, cells = self.vague.searchsorted(positions), np.full((len(positions), 3), -1, np.int32)
        is_vague = np.append(self.vague, -1)[at] == positions
        cells[is_vague] = self.cells[at[is_vague]]
        return cells


def rank_too_low(shortlists: Shortlists, pairs: Edges) -> np.ndarray:
    """Whether each pair would stay off its owner's shortlist even if the two met."""
    positions, count, lengths = shortlists.index.cells.positions, len(pairs.src), shortlists.lengths
    ends = np.stack([positions[pairs.src], positions[pairs.dst]], axis=1).reshape(-1)
    alone = shortlists.ranking._replace(
        codes=shortlists.codes.take(ends),
        lists=np.full((2 * count, 8), NO_ENTRY),
        lengths=None if lengths is None else lengths[ends],
    )
    members = np.arange(2 * count) << ROLE_BITS | np.tile([ASKS | FRESH, LISTED], count)
    tiles = Meetings(members.astype(np.uint32), np.arange(0, 2 * count + 1, 2))
    shortlists.resources.backend.meet(alone, tiles)
    owners, places = np.unique(ends[::2], return_inverse=True)
    return alone.lists[::2, 0] >> 32 >= (shortlists.take(owners)[:, -1] >> 32)[places]
