"""Finds the rows whose approximate lists are poor, though the recall of all lists is enough.

Those are rows in a tight cluster, whose neighbours look alike, and isolated rows, whose neighbours
may be anywhere. Both stand out by how near their last entry is. So some lists from each end of that
order are compared with exact ones, and more is spent on an end that is poor.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.planning.list_sample import exact_lists, most_lists
from graphbuild.planning.sample import Sample
from graphbuild.search.ranker import Ranker
from graphbuild.search.tiles.probes import lowest

STRATUM_ROWS, GROWTH = 16, 4  # The rows that stand for a stratum. Each is so much the larger.
WIDEST_END = 0.1  # The audit of all lists sees to a larger share of them.
# A stratum is poor under this share of the recall target. The loosest lists of most data are, so
# where it would be dear to mend them, only the very poor count.
POOR, VERY_POOR = 0.65, 0.42


class Poor(NamedTuple):
    """At each end, how many lists are poor."""

    tight: int = 0
    loose: int = 0

    def among(self, bars: np.ndarray) -> np.ndarray:
        """A mask of those lists. `bars` rise with the distance of each one's last entry."""
        poor = np.zeros(len(bars), bool)
        for values, count in zip((bars, -bars), self, strict=True):
            poor[lowest(values, min(count, len(bars))) if count and len(bars) else slice(0)] = True
        return poor


def strata(lists: float) -> list[int]:
    """Where each stratum of one end stops, up to so many lists."""
    return [end for power in range(16) if (end := STRATUM_ROWS * GROWTH**power) <= lists]


class Ends(NamedTuple):
    """Some rows from both ends, with their exact lists."""

    places: np.ndarray  # By stratum: ascending places in the order of an end.
    nodes: np.ndarray  # The nodes at those places, at the tight end and at the loose one.
    entries: Edges
    target: float

    @classmethod
    def draw(cls, sample: Sample, ranker: Ranker, nodes: np.ndarray, bars: np.ndarray) -> "Ends":
        rng, ends = np.random.default_rng([sample.goal.seed, 7]), strata(WIDEST_END * len(nodes))
        if not ends or most_lists(ranker) < 2 * STRATUM_ROWS * len(ends):
            none = np.empty((2, 0, STRATUM_ROWS), np.int64)
            return cls(none[0], none, Edges.joined([]), sample.goal.recall)
        spans = pairwise([0, *ends])
        unsorted = [a + rng.choice(b - a, STRATUM_ROWS, replace=False) for a, b in spans]
        places = np.sort(unsorted)
        chosen = [lowest(values, ends[-1])[places] for values in (bars, -bars)]
        drawn = nodes[np.array(chosen)]
        entries = exact_lists(sample, ranker, np.unique(drawn)).lists
        return cls(places, drawn, entries, sample.goal.recall)

    def poor(self, found: np.ndarray, share: float) -> Poor:
        """`found` says which of the `entries` the answer has."""
        first, last = (self.entries.src.searchsorted(self.nodes, way) for way in ("left", "right"))
        lacking = share * self.target - found
        through = np.append(0, lacking.cumsum())
        counts, ends = [], strata(np.inf)
        for short in (through[last] - through[first]).cumsum(axis=2):
            poor = 1 + max(np.flatnonzero(short[:, -1] > 0), default=-1)
            counts.append(ends[poor - 1] if poor else 0)
            if 0 < poor < len(short) and short[poor].max() > 0:  # They reach into the next stratum.
                counts[-1] = int(self.places[poor, short[poor].argmax()]) + 1
        return Poor(*counts)
