"""Finds the lists of neighbours of some nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.protocol import Backend, Space, Tiles, TopK
from graphbuild.execute.cancel import heartbeat, muted
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.index.cells import Cells
from graphbuild.index.copies import Targets
from graphbuild.index.hashing import Keys
from graphbuild.index.sample import Sample
from graphbuild.methods.knn.entries import Lists
from graphbuild.methods.knn.margins import Margins
from graphbuild.methods.knn.thresholds import search_thresholds
from graphbuild.methods.tasks import Task

AT_HOME = 0.5  # A list is likely complete once its own cell gives this share of it.
MOST_NODES = 1 << 15  # In one search.
SAMPLED_TOGETHER = 384  # Nodes. It is fixed, so that no count depends on the threads.
WHOLE_CELLS = 32  # With this many nodes in each cell, meeting the nearest cells first pays.


@dataclass(frozen=True, eq=False)
class Lister:
    """Finds each node's list: its `most` best edges, and its `least` best at any score.

    The kernels raise each node's threshold as its list fills, so one search is enough. Where they
    cannot score or admit the pairs, searches at falling thresholds take the nodes that lack a list.
    """

    space: Space
    cells: Cells
    targets: Targets | None
    threshold: float
    most: int
    least: int
    falling: dict[float, float]  # Thresholds, each with the share of pairs that its bound leaves.
    usual_share: float  # The same at a usual list's last score.
    entries: int  # Of the lists that are built at once.
    backend: Backend
    keys: Keys | None = None  # Under hand-set LSH, only pairs that collide enter a list.
    margins: Margins = Margins()  # noqa: RUF009
    length: float = 0.0  # Of a usual list, if that is known.

    @classmethod
    def of(cls, sample: Sample, backend: Backend) -> "Lister":
        goal, index, space = sample.goal, sample.index, sample.index.space
        most = min(goal.longest_list, max(1, sample.pairs.live - 1))
        least = min(goal.min_neighbors, most)
        floor = goal.metric.lowest if least else goal.threshold
        steps = search_thresholds(goal.metric, goal.kth.scores, floor)
        falling = {step: sample.share(space.limit(step)) for step in (*steps, goal.threshold)}
        search = (falling, sample.share(int(space.limits(goal.radius))), goal.tuning.list_entries)
        return cls(space, index.cells, index.targets, goal.threshold, most, least, *search, backend)

    def sample_size(self, wanted: int) -> int:
        return max(2, min(wanted, 2 * self.entries // self.most))

    def sampled(
        self, nodes: np.ndarray, threads: Threads, tally: dict[str, float] | None = None
    ) -> Lists:
        """The lists of any number of ascending nodes, at least one."""
        tally = {} if tally is None else tally
        pieces = np.array_split(
            nodes, min(len(nodes), 2 * -(-len(nodes) // (2 * SAMPLED_TOGETHER)))
        )
        tasks: list[tuple[np.ndarray, dict[str, float]]] = [(some, {}) for some in pieces]
        found = threads.map(lambda task: list(self.lists(*task)), tasks)
        for name, count in (item for _, own in tasks for item in own.items()):
            tally[name] = tally.get(name, 0) + count
        return Lists.joined([lists for some in found for lists in some])

    def entries_of(self, task: Task, tally: dict[str, float]) -> Iterator[Edges]:
        """The lists of a task's groups, as directed edges with scores for weights."""
        groups = self.cells.groups
        nodes = groups.nodes[groups.starts[task.begin] : groups.starts[task.end]]
        return self.entries_for(nodes, tally)

    def entries_for(self, nodes: np.ndarray, tally: dict[str, float]) -> Iterator[Edges]:
        """The same for any nodes, best in the cells' order."""
        dtype = node_dtype(self.space.rows.count)
        each = min(self.most, 1 + 2 * self.length) if self.length else self.most
        count = -(-len(nodes) // max(1, min(MOST_NODES, int(self.entries // each))))
        for number, some in enumerate(np.array_split(nodes, count), 1):
            for src, dst, scores in self.lists(np.sort(some), tally):
                yield Edges(src.astype(dtype), dst.astype(dtype), scores)
            heartbeat(number / count)

    def admits(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        if self.keys is None:
            return np.ones(len(src), bool)
        return self.keys.first_collision(src, dst) < self.keys.rounds

    def lists(self, nodes: np.ndarray, tally: dict[str, float]) -> Iterator[Lists]:
        """The lists of ascending nodes, in as many pieces as they need to fit in memory."""
        with muted():  # Each search is a join of its own, and would report the whole task done.
            found = self._search(nodes, tally)
        if found is not None:
            yield found
            return
        for half in np.array_split(nodes, 2):
            yield from self.lists(half, tally)

    @property
    def prunes(self) -> bool:
        return self.space.metric.has_kernel and not self.keys

    def _search(self, nodes: np.ndarray, tally: dict[str, float]) -> Lists | None:
        lowest = self.space.metric.lowest
        steps = {self.threshold} if self.most > self.least else set()
        steps |= {lowest} if self.least else set()
        if not self.prunes:
            steps |= {step for step in self.falling if step > min(steps)}
        searches = [(step, self.margins) for step in sorted(steps, reverse=True)]
        if not self.margins.exact and self.threshold <= lowest:
            searches.append((lowest, Margins()))  # With no threshold, a list is never left short.

        due, found = self._first_searches(nodes, searches, tally), []
        room = 3 * (max(self.entries, 2 * self.most) + len(nodes))
        for number, (threshold, margins) in enumerate(searches):
            if not len(waiting := np.flatnonzero(due == number)):
                continue
            k = self.most if threshold >= self.threshold else self.least
            if (best := self._best(nodes[waiting], threshold, margins, k, room, tally)) is None:
                return None
            done = (best.sizes >= self._enough(threshold)) | (number == len(searches) - 1)
            due[waiting] += ~done
            src, kept = np.repeat(nodes[waiting], best.sizes), np.repeat(done, best.sizes)
            found.append(Lists(src[kept], best.dst[kept], best.scores[kept]))
            room -= len(found[-1].src)
        if len(found) == 1:
            return found[0]
        lists = Lists.joined(found)
        return lists.only(np.argsort(lists.src, kind="stable"))

    def _enough(self, threshold: float) -> int:
        """The entries that complete a list in a search down to this threshold."""
        return self.least if self.least and threshold <= self.threshold else self.most

    def _first_searches(
        self, nodes: np.ndarray, searches: list[tuple[float, Margins]], tally: dict[str, float]
    ) -> np.ndarray:
        """Picks each node's first search from its own cell. A poor pick costs only time."""
        first, last = self.cells.home(self.cells.group_of(nodes))
        starts, numbers = self.cells.groups.starts, np.zeros(len(nodes), int)
        waiting = np.flatnonzero(starts[last] - starts[first] > 4 * self.most)
        for threshold, _ in [] if self.prunes else searches[:-1]:
            if not len(waiting) or (threshold <= self.threshold and self.most > self.least):
                break
            found, ascending = np.zeros(len(waiting), np.int64), nodes[waiting]
            tiles = self._to_targets(self.cells.search(ascending, threshold, at_home=True))
            for src, _, _ in self.backend.join(self.space, tiles, tally):
                runs = np.flatnonzero(np.diff(src, prepend=-1))
                np.add.at(found, ascending.searchsorted(src[runs]), np.diff(runs, append=len(src)))
            waiting = waiting[found < AT_HOME * self._enough(threshold)]
            numbers[waiting] += 1
        return numbers

    def _best(
        self,
        nodes: np.ndarray,
        threshold: float,
        margins: Margins,
        k: int,
        room: int,
        tally: dict[str, float],
    ) -> TopK | None:
        costs, width = self.backend.costs, self.cells.centroids.shape[1]
        each = len(nodes) / len(np.unique(self.cells.group_of(nodes)))
        share = self.usual_share if self.prunes else self.falling.get(threshold, 1.0)
        saves = each * costs.pair(width) * (1 - share) > costs.row_and_cell(width, share)
        rule, space = None, margins.narrowed(self.space)
        if saves or margins.reach < 1 or (self.prunes and each >= WHOLE_CELLS):
            rule = self.cells.rule(-1, int(np.ceil(margins.reach * space.limit(threshold))))
        tiles = replace(self._to_targets(self.cells.search(nodes, threshold, rule)), best=k)
        if margins.shortlist and self.prunes:
            tiles = replace(tiles, shortlist=margins.shortlist)
        elif self.prunes and not rule:
            floors = self._floors(nodes, threshold, k, room, tally)
            tiles = replace(tiles, floors=floors[nodes.searchsorted(tiles.left.nodes)])
        return self.backend.top_k(space, tiles, self.admits if self.keys else None, room, tally)

    def _floors(
        self, nodes: np.ndarray, threshold: float, k: int, room: int, tally: dict[str, float]
    ) -> np.ndarray:
        """Each node's k-th best weight in its own cell, for a search that meets cells in turn."""
        tiles = self._to_targets(self.cells.search(nodes, threshold, at_home=True))
        floors = np.full(len(nodes), -np.inf, np.float32)
        if best := self.backend.top_k(self.space, replace(tiles, best=k), None, room, tally):
            full = best.sizes == k
            floors[full] = best.scores[np.cumsum(best.sizes)[full] - 1]
        return floors

    def _to_targets(self, tiles: Tiles) -> Tiles:
        if not self.targets:
            return tiles
        groups, before = self.targets
        return replace(tiles, right=groups, first=before[tiles.first], last=before[tiles.last])
