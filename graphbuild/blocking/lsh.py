"""`lsh`: in each round, the nodes that share a key meet."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphbuild.backends import open_backend
from graphbuild.backends.protocol import Groups, Tiles
from graphbuild.blocking import costs
from graphbuild.blocking.hashing import Keys
from graphbuild.blocking.tasks import Task, cut, group_rows, split_runs
from graphbuild.edges import node_dtype
from graphbuild.execute.pulse import pulse
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table

TASK_ROWS = 1 << 19  # A task loads its groups, so tiny buckets must not make it too long.


@dataclass(frozen=True, eq=False)
class Round:
    nodes: Table  # Bucket after bucket, leaving out those without a pair.
    groups: Table  # Each group's start, first partner and last partner; then the end.
    tasks: list[Task]
    size_counts: np.ndarray  # Buckets by floor(log2(size)).
    largest: int


@dataclass(frozen=True, eq=False)
class LshBlocking:
    keys: Keys
    rounds: dict[int, Round]
    threshold: float

    @property
    def tasks(self) -> list[Task]:
        return [task for round in self.rounds.values() for task in round.tasks]

    def tiles(self, task: Task) -> Tiles:
        round = self.rounds[task.round]
        count = task.end - task.begin
        end = max(task.end, int(round.groups.read(task.begin, task.end)[:, 2].max()))
        starts, first, last = round.groups.read(task.begin, end + 1).T
        nodes = round.nodes.read(starts[0], starts[-1]).reshape(-1).astype(np.int64)
        groups = Groups(nodes, starts - starts[0])
        last = last[:-1] - task.begin
        last[count:] = 0
        first = np.minimum(first[:-1] - task.begin + task.piece, last)
        rule = self.keys.rule(task.round)
        return Tiles(groups, groups, first, last, self.threshold, rule, task.pieces)


@dataclass(frozen=True, eq=False)
class Bucketer:
    """Sorts one round into buckets, and cuts it into tasks."""

    vectors: Vectors
    keys: Keys
    width: int
    # Sampled edges tell where the work lies: how many each stands for, and its round.
    src: np.ndarray
    dst: np.ndarray
    counts: np.ndarray
    owner: np.ndarray
    target: float
    device: str
    folder: Path

    def __call__(self, round: int) -> Round:
        count = self.vectors.count
        keys = self.keys.by_round.read(round * count, (round + 1) * count)
        collide = (keys[self.src] == keys[self.dst]).all(axis=1)
        nodes, buckets = open_backend(self.device).bucket(keys)
        del keys
        pulse()
        if len(self.vectors.zero):
            kept = ~np.isin(nodes, self.vectors.zero)
            nodes, buckets = nodes[kept], np.unique(np.append(0, np.cumsum(kept))[buckets])
        sizes = np.diff(buckets)
        size_counts, largest = size_histogram(sizes), int(sizes.max(initial=0))
        nodes, sizes = nodes[np.repeat(sizes > 1, sizes)], sizes[sizes > 1]
        starts, first, last = self._groups(nodes, np.append(0, np.cumsum(sizes)))

        rows = np.diff(starts)
        pairs = rows * (starts[last] - starts[first] - (first == np.arange(len(rows))) * rows / 2)
        per_row = max(costs.bucketing(self.width), self.target / TASK_ROWS)
        cycles = pairs * costs.pair(self.width) + rows * per_row
        cycles += self._edge_cycles(nodes, starts, collide, self.owner[collide] == round)

        folder, dtype = self.folder, node_dtype(count)
        node_table = Table.create(folder / f"buckets-{round}", dtype, len(nodes), 1)
        node_table.write(0, nodes)
        groups = Table.create(folder / f"groups-{round}", np.int64, len(starts), 3)
        groups.write(0, np.stack([starts, np.append(first, 0), np.append(last, 0)], axis=1))
        tasks = cut(round, cycles, last - first, self.target)
        return Round(node_table, groups, tasks, size_counts, largest)

    def _groups(self, nodes: np.ndarray, buckets: np.ndarray) -> Sequence[np.ndarray]:
        """Starts and partners. A giant bucket is many groups, which all meet."""
        most = group_rows(self.vectors.dim)
        if self.vectors.side_start is None:
            starts, bucket = split_runs(buckets, most)
            return starts, np.arange(len(bucket)), np.searchsorted(bucket, bucket, "right")
        # Nodes ascend within a bucket, so side 0 is its head and side 1 its tail.
        heads = np.diff(np.append(0, np.cumsum(nodes < self.vectors.side_start))[buckets])
        runs = np.append(np.stack([buckets[:-1], buckets[:-1] + heads], axis=1), buckets[-1])
        starts, run = split_runs(runs, most)
        last = np.searchsorted(run, run | 1, "right")
        return starts, np.searchsorted(run, run, "right"), last

    def _edge_cycles(
        self, nodes: np.ndarray, starts: np.ndarray, collide: np.ndarray, owned: np.ndarray
    ) -> np.ndarray:
        positions = np.empty(self.vectors.count, node_dtype(self.vectors.count))
        positions[nodes] = np.arange(len(nodes), dtype=positions.dtype)
        lower = positions[np.minimum(self.src, self.dst)[collide]]
        each = costs.COLLISION + owned * (costs.candidate(self.vectors.dim) + costs.EDGE)
        group = np.searchsorted(starts, lower, "right") - 1
        return np.bincount(group, self.counts[collide] * each, len(starts) - 1)


def size_histogram(sizes: np.ndarray) -> np.ndarray:
    return np.bincount(np.frexp(sizes)[1] - 1, minlength=64)
