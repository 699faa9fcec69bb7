"""Sorts each round of LSH into buckets, and cuts the buckets into tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphbuild.backends.protocol import Backend, Groups, Tiles
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import node_dtype
from graphbuild.index.groups import size_histogram, split_runs
from graphbuild.index.hashing import Keys
from graphbuild.methods.tasks import Task, cut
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


def round_tiles(keys: Keys, rounds: list[Round], threshold: float, task: Task) -> Tiles:
    round = rounds[task.round]
    end = max(task.end, int(round.groups.read(task.begin, task.end)[:, 2].max()))
    starts, first, last = round.groups.read(task.begin, end + 1).T
    nodes = round.nodes.read(starts[0], starts[-1]).reshape(-1).astype(np.int64)
    groups = Groups(nodes, starts - starts[0])
    last = last[:-1] - task.begin
    last[task.end - task.begin :] = 0
    first = np.minimum(first[:-1] - task.begin + task.piece, last)
    return Tiles(groups, groups, first, last, threshold, keys.rule(task.round), task.pieces)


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
    target: float  # A task's cycles.
    group_rows: int
    backend: Backend
    folder: Path

    def __call__(self, round: int) -> Round:
        count, costs = self.vectors.count, self.backend.costs
        keys = self.keys.by_round.read(round * count, (round + 1) * count)
        collide = (keys[self.src] == keys[self.dst]).all(axis=1)
        nodes, buckets = self.backend.bucket(keys)
        del keys
        heartbeat()
        if len(self.vectors.zero):
            kept = ~np.isin(nodes, self.vectors.zero)
            nodes, buckets = nodes[kept], np.unique(np.append(0, np.cumsum(kept))[buckets])
        sizes = np.diff(buckets)
        size_counts, largest = size_histogram(sizes), int(sizes.max(initial=0))
        nodes, sizes = np.delete(nodes, buckets[:-1][sizes == 1]), sizes[sizes > 1]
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
        """Each group's start and partners. A large bucket is many groups, which all meet."""
        if self.vectors.side_start is None:
            starts, bucket = split_runs(buckets, self.group_rows)
            return starts, np.arange(len(bucket)), np.searchsorted(bucket, bucket, "right")
        # Nodes ascend within a bucket, so side 0 is its head and side 1 its tail.
        heads = np.diff(np.append(0, np.cumsum(nodes < self.vectors.side_start))[buckets])
        runs = np.append(np.stack([buckets[:-1], buckets[:-1] + heads], axis=1), buckets[-1])
        starts, run = split_runs(runs, self.group_rows)
        last = np.searchsorted(run, run | 1, "right")
        return starts, np.searchsorted(run, run, "right"), last

    def _edge_cycles(
        self, nodes: np.ndarray, starts: np.ndarray, collide: np.ndarray, owned: np.ndarray
    ) -> np.ndarray:
        ends, wanted = np.minimum(self.src, self.dst)[collide], np.zeros(self.vectors.count, bool)
        wanted[ends] = True
        positions = np.flatnonzero(wanted.take(nodes))
        order = np.argsort(nodes[positions])
        lower = positions[order[np.searchsorted(nodes[positions], ends, sorter=order)]]
        costs = self.backend.costs
        each = costs.COLLISION + owned * (costs.candidate(self.vectors.dim) + costs.EDGE)
        group = np.searchsorted(starts, lower, "right") - 1
        return np.bincount(group, self.counts[collide] * each, len(starts) - 1)
