"""Finds lists by searching at falling thresholds, each time for the nodes that still lack one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphbuild import _cpu
from graphbuild.backends import open_backend
from graphbuild.backends.protocol import TIE, Space
from graphbuild.blocking import costs
from graphbuild.blocking.hashing import Keys
from graphbuild.blocking.layout import Layout
from graphbuild.execute.pulse import pulse

ENTRIES = 1 << 18  # Of the lists that are built at once.
AT_HOME = 0.5  # A list is likely complete once its own cell gives this share of it.
OPENING = 0.9  # Of the sampled lists, that the CPU's first search completes.
LEAST_RUNG = 0.08  # A rung completes at least this share of the sampled lists.


class Lists(NamedTuple):
    """Entries by ascending `src`, each node's best first."""

    src: np.ndarray
    dst: np.ndarray
    cosines: np.ndarray  # float64
    offered: int  # Pairs that the search looked at.

    @property
    def ends(self) -> np.ndarray:
        """The last entry of each list."""
        return np.flatnonzero(np.diff(self.src, append=-1))


def _widened(radius: float) -> float:
    """The next rung. Each has a fixed cost, and a wide one finds far more pairs than it needs."""
    return min(1.35 * radius, 1.04 * radius + 0.04)


def ladder(needs: np.ndarray, floor: float) -> list[float]:
    """Falling thresholds that end at `floor`, placed where the sampled lists become complete."""
    radii, taken = np.sort(np.sqrt(2 - 2 * needs)), 0
    rungs = [0.0]
    while 1 - rungs[-1] ** 2 / 2 > floor or len(rungs) == 1:
        if taken < len(radii):
            close = int(np.searchsorted(radii, _widened(radii[taken]), "right"))
            taken = min(len(radii), max(close, taken + int(LEAST_RUNG * len(radii))))
            rungs.append(float(radii[taken - 1]) * (1 + 1e-9))
        else:
            rungs.append(max(_widened(rungs[-1]), 0.01) + 0.01)
    return [*(1 - radius**2 / 2 for radius in rungs[1:-1]), floor]


def opening(needs: np.ndarray, rungs: list[float]) -> int:
    """The CPU raises each node's bar as it searches, so rungs before this one save it nothing."""
    return sum(float(np.mean(needs >= rung)) < OPENING for rung in rungs[:-1]) if len(needs) else 0


@dataclass(frozen=True, eq=False)
class Lister:
    """A list holds a node's `most` best edges, and its `least` best whatever the threshold."""

    space: Space
    layout: Layout
    threshold: float
    most: int
    least: int
    rungs: list[float]
    shares: list[float]  # Of the pairs, that the cell bound leaves at each rung.
    opening: int
    device: str
    keys: Keys | None = None  # Under hand-set LSH, only pairs that collide enter a list.

    @property
    def nodes_at_once(self) -> int:
        return max(1, ENTRIES // self.most)

    def admits(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        if self.keys is None:
            return np.ones(len(src), bool)
        return self.keys.first_collision(src, dst) < self.keys.rounds

    def lists(self, nodes: np.ndarray, seconds: dict[str, float]) -> Lists:
        """Of `nodes`, which ascend and are at most `nodes_at_once`."""
        sizes = np.zeros(len(nodes), np.int64)
        dst, cosines = (np.zeros((len(nodes), self.most), kind) for kind in (np.int64, np.float64))
        due, offered = self._first_rungs(nodes, seconds), 0
        for step, (rung, share) in enumerate(zip(self.rungs, self.shares, strict=True)):
            waiting = np.flatnonzero(due == step)
            if len(waiting):
                *found, count = self._best(nodes[waiting], rung, share, seconds)
                sizes[waiting], dst[waiting], cosines[waiting] = found
                due[waiting] += sizes[waiting] < self._enough(rung)
                offered += count
        rank = np.arange(self.most)
        kept = (rank < sizes[:, None]) & ((rank < self.least) | (cosines >= self.threshold - TIE))
        return Lists(np.repeat(nodes, kept.sum(axis=1)), dst[kept], cosines[kept], offered)

    def cycles(self, nodes: float, cells: float, share: float) -> tuple[float, bool]:
        """What one partner row costs a search from nodes in so many cells, and if by the bound."""
        width = self.layout.centroids.shape[1]
        plain = nodes * costs.pair(width)
        bounded = plain * share + cells * costs.row_and_cell(width, share)
        return min(plain, bounded), bounded < plain

    def _enough(self, rung: float) -> int:
        return self.least if rung <= self.threshold else self.most

    def _first_rungs(self, nodes: np.ndarray, seconds: dict[str, float]) -> np.ndarray:
        """Where each node's search should start, judged from its own cell. Any rung is right."""
        first, last = self.layout.home(self.layout.group_of(nodes))
        starts = self.layout.groups.starts
        waiting = np.flatnonzero(starts[last] - starts[first] > 4 * self.most)
        skipped = 0 if self.keys or open_backend(self.device).kind != "cpu" else self.opening
        steps = np.full(len(nodes), skipped)
        for rung in self.rungs[skipped:-1]:
            if not len(waiting):
                break
            found, ascending = np.zeros(len(waiting), np.int64), nodes[waiting]
            tiles = self.layout.search(ascending, rung, at_home=True)
            for src, _, _ in open_backend(self.device).join(self.space, tiles, seconds):
                runs = np.flatnonzero(np.diff(src, prepend=-1))
                np.add.at(found, ascending.searchsorted(src[runs]), np.diff(runs, append=len(src)))
            waiting = waiting[found < AT_HOME * self._enough(rung)]
            steps[waiting] += 1
        return steps

    def _best(
        self, nodes: np.ndarray, rung: float, share: float, seconds: dict[str, float]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        cells = len(np.unique(self.layout.group_of(nodes)))
        bound = self.layout.rule(-1, self.space.limit(rung))
        rule = bound if self.cycles(len(nodes), cells, share)[1] else None
        best, offered = _cpu.Best(len(nodes), self.most), 0
        # A pair that LSH does not admit must not push others off a list.
        tiles = replace(self.layout.search(nodes, rung, rule), best=0 if self.keys else self.most)
        for batch in open_backend(self.device).join(self.space, tiles, seconds):
            offered += len(batch.src)
            kept = self.admits(batch.src, batch.dst) if self.keys else slice(None)
            best.offer(self.space.rows.native, nodes, *(column[kept] for column in batch))
            pulse()
        sizes, shape = np.empty(len(nodes), np.int64), (len(nodes), self.most)
        dst, cosines = np.zeros(shape, np.int64), np.zeros(shape)
        best.read(sizes, dst, cosines)
        return sizes, dst, cosines, offered
