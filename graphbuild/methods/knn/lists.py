"""Finds lists by searching at falling thresholds, each time for the nodes that still lack one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphbuild.backends.protocol import Backend, Space, TopK
from graphbuild.execute.threads import Threads
from graphbuild.index.cells import Cells
from graphbuild.index.hashing import Keys
from graphbuild.index.sample import Sample
from graphbuild.methods.knn.thresholds import search_thresholds

AT_HOME = 0.5  # A list is likely complete once its own cell gives this share of it.
OPENING = 0.9  # The share of the sampled lists that a pruning back end's first search completes.


class Lists(NamedTuple):
    """Entries by ascending `src`, each node's best first."""

    src: np.ndarray
    dst: np.ndarray
    scores: np.ndarray  # float64
    offered: int  # Pairs that the search looked at.

    @property
    def ends(self) -> np.ndarray:
        """The last entry of each list."""
        return np.flatnonzero(np.diff(self.src, append=-1))


@dataclass(frozen=True, eq=False)
class Lister:
    """Finds each node's list: its `most` best edges, and its `least` best at any score."""

    space: Space
    cells: Cells
    threshold: float
    most: int
    least: int
    steps: list[float]  # The falling thresholds of the searches.
    shares: list[float]  # Of the pairs, that the cell bound leaves at each step.
    opening: int  # Earlier steps save nothing if the back end prunes by the K-th best so far.
    entries: int  # Of the lists that are built at once.
    backend: Backend
    keys: Keys | None = None  # Under hand-set LSH, only pairs that collide enter a list.

    @classmethod
    def of(cls, sample: Sample, backend: Backend) -> "Lister":
        goal, space, scores = sample.goal, sample.index.space, sample.goal.kth_scores
        most = min(goal.max_neighbors or goal.min_neighbors, max(1, sample.pairs.live - 1))
        least = min(goal.min_neighbors, most)
        steps = search_thresholds(
            goal.metric, scores, goal.metric.lowest if least else goal.threshold
        )
        shares = [sample.share(space.limit(step)) for step in steps]
        opening = sum(float(np.mean(scores >= step)) < OPENING for step in steps[:-1])
        search = (steps, shares, opening, goal.tuning.list_entries)
        return cls(space, sample.index.cells, goal.threshold, most, least, *search, backend)

    @property
    def nodes_at_once(self) -> int:
        return max(1, self.entries // self.most)

    def sample_size(self, wanted: int) -> int:
        return max(2, min(wanted, 2 * self.nodes_at_once))

    def sampled(self, nodes: np.ndarray, threads: Threads) -> Lists:
        """The lists of any number of ascending nodes, at least one, found on the CPU."""
        lister = replace(self, backend=self.backend.host)
        pieces = min(len(nodes), max(threads.slots, -(-len(nodes) // self.nodes_at_once) + 1))
        found = threads.map(lambda some: lister.lists(some, {}), np.array_split(nodes, pieces))
        src, dst, scores, offered = zip(*found, strict=True)
        return Lists(np.concatenate(src), np.concatenate(dst), np.concatenate(scores), sum(offered))

    def admits(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        if self.keys is None:
            return np.ones(len(src), bool)
        return self.keys.first_collision(src, dst) < self.keys.rounds

    def lists(self, nodes: np.ndarray, tally: dict[str, float]) -> Lists:
        """The lists of at most `nodes_at_once` ascending nodes."""
        sizes = np.zeros(len(nodes), np.int64)
        dst, scores = (np.zeros((len(nodes), self.most), kind) for kind in (np.int64, np.float64))
        due, offered = self._first_steps(nodes, tally), 0
        for step, (threshold, share) in enumerate(zip(self.steps, self.shares, strict=True)):
            waiting = np.flatnonzero(due == step)
            if len(waiting):
                *found, count = self._best(nodes[waiting], threshold, share, tally)
                sizes[waiting], dst[waiting], scores[waiting] = found
                due[waiting] += sizes[waiting] < self._enough(threshold)
                offered += count
        rank = np.arange(self.most)
        above = scores >= self.threshold - self.space.metric.tie
        kept = (rank < sizes[:, None]) & ((rank < self.least) | above)
        return Lists(np.repeat(nodes, kept.sum(axis=1)), dst[kept], scores[kept], offered)

    def cycles(self, nodes: float, cells: float, share: float) -> tuple[float, bool]:
        """What each partner row costs a search from `nodes` that lie in so many `cells`.

        Also says whether that is with the cell bound, which leaves `share` of the pairs.
        """
        costs, width = self.backend.costs, self.cells.centroids.shape[1]
        plain = nodes * costs.pair(width)
        bounded = plain * share + cells * costs.row_and_cell(width, share)
        return min(plain, bounded), bounded < plain

    def _enough(self, threshold: float) -> int:
        return self.least if threshold <= self.threshold else self.most

    def _first_steps(self, nodes: np.ndarray, tally: dict[str, float]) -> np.ndarray:
        """Picks each node's first threshold from its own cell. A poor pick costs only time."""
        first, last = self.cells.home(self.cells.group_of(nodes))
        starts = self.cells.groups.starts
        waiting = np.flatnonzero(starts[last] - starts[first] > 4 * self.most)
        skipped = self.opening if self.backend.prunes_top_k and not self.keys else 0
        steps = np.full(len(nodes), skipped)
        for threshold in self.steps[skipped:-1]:
            if not len(waiting):
                break
            found, ascending = np.zeros(len(waiting), np.int64), nodes[waiting]
            tiles = self.cells.search(ascending, threshold, at_home=True)
            for src, _, _ in self.backend.join(self.space, tiles, tally):
                runs = np.flatnonzero(np.diff(src, prepend=-1))
                np.add.at(found, ascending.searchsorted(src[runs]), np.diff(runs, append=len(src)))
            waiting = waiting[found < AT_HOME * self._enough(threshold)]
            steps[waiting] += 1
        return steps

    def _best(
        self, nodes: np.ndarray, threshold: float, share: float, tally: dict[str, float]
    ) -> TopK:
        cells = len(np.unique(self.cells.group_of(nodes)))
        bound = self.cells.rule(-1, self.space.limit(threshold))
        rule = bound if self.cycles(len(nodes), cells, share)[1] else None
        tiles, admit = self.cells.search(nodes, threshold, rule), self.admits if self.keys else None
        return self.backend.top_k(self.space, tiles, self.most, admit, tally)
