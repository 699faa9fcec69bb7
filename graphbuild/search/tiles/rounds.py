"""The buckets of LSH's rounds: the nodes sorted by key, stored in scratch and cut into tasks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphbuild.backends.protocol import Backend, Groups, Tiles
from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.index.groups import size_histogram, size_summary, split_runs
from graphbuild.index.keys import Keys
from graphbuild.progress import Progress
from graphbuild.search.tasks import Task, cut
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table

TASK_ROWS = 1 << 19  # A task loads its groups, so tiny buckets must not make it too long.


class Round(NamedTuple):
    nodes: Table  # Bucket after bucket.
    # For edges: each group's start, first partner and last partner; and then the end.
    # For lists: where each node's partners start in `nodes`, and how many they are.
    groups: Table
    tasks: list[Task]
    size_counts: np.ndarray  # Buckets by floor(log2(size)).
    largest: int


def sorted_rounds(
    sort: Callable[[tuple[int, Table]], Round],
    keys: dict[int, Table],
    mapped: int,
    resources: Resources,
) -> dict[int, Round]:
    """Sorts a few rounds at a time, whose buckets then take the place of their `keys` on disk."""
    waiting, rounds = list(keys.items()), dict[int, Round]()
    each = SORT_BYTES * max((table.count for table in keys.values()), default=0)
    executor = resources.executor.limited(1 + (resources.budget.spare - mapped) // max(1, each))
    with resources.clock("bucket"), Progress("Bucketing", len(keys)) as progress:
        for at in range(0, len(waiting), step := 4 * executor.slots):
            some = waiting[at : at + step]
            for (number, table), round in zip(
                some, executor.map(sort, some, progress), strict=True
            ):
                rounds[number] = round
                table.path.unlink()
    return rounds


def bucket_sizes(rounds: Iterable[Round]) -> dict[str, Any]:
    """For the manifest."""
    counts, largest = zip(*((round.size_counts, round.largest) for round in rounds), strict=True)
    return size_summary(np.sum(counts, axis=0), max(largest))


def round_tiles(
    keys: Keys, rounds: dict[int, Round], threshold: float, scored: bool, task: Task
) -> Iterator[Tiles]:
    round = rounds[task.round]
    end = max(task.end, int(round.groups.read(task.begin, task.end)[:, 2].max()))
    starts, first, last = round.groups.read(task.begin, end + 1).T
    nodes = round.nodes.read(starts[0], starts[-1]).reshape(-1).astype(np.int64)
    groups = Groups(nodes, starts - starts[0])
    last = last[:-1] - task.begin
    last[task.end - task.begin :] = 0
    first = np.minimum(first[:-1] - task.begin + task.piece, last)
    rule = keys.rule(task.round)
    yield Tiles(groups, groups, first, last, threshold, rule, task.pieces, scored=scored)


@dataclass(frozen=True, eq=False)
class Sorter:
    """Sorts one round of keys into buckets, and stores them in scratch."""

    vectors: Vectors
    group_rows: int
    backend: Backend
    folder: Path

    def for_lists(self, listed: np.ndarray, keyed: tuple[int, Table]) -> Round:
        """`listed` says which nodes a list may hold. `keyed` is a round's number and its keys."""
        round, table = keyed
        count, sides, dtype = self.vectors.count, self.vectors.sides, node_dtype(self.vectors.count)
        nodes, buckets = self.backend.bucket(_read(table))
        sizes = np.diff(buckets)
        # Nodes ascend within a bucket, so each set has a run of its own there.
        runs = 2 * np.arange(len(sizes)).repeat(sizes) + sides.of(nodes)
        lengths = np.bincount(runs[listed[nodes]], minlength=2 * len(sizes)).astype(dtype)
        runs ^= sides.are_two
        partners = np.empty((count, 2), dtype)
        partners[nodes, 0] = (np.cumsum(lengths, dtype=dtype) - lengths)[runs]
        partners[nodes, 1] = lengths[runs]
        return self._stored(round, nodes[listed[nodes]], partners, [], sizes)

    def for_edges(
        self,
        sampled: Edges,
        owners: np.ndarray,
        width: int,
        target: float,
        keyed: tuple[int, Table],
    ) -> Round:
        """Cuts tasks of `target` cycles. `owners` has the round that finds each sampled edge."""
        costs, round, keys = self.backend.costs, keyed[0], _read(keyed[1])
        collide = (keys[sampled.src] == keys[sampled.dst]).all(axis=1)
        nodes, buckets = self.backend.bucket(keys)
        del keys
        heartbeat()
        if len(self.vectors.zero):
            kept = ~np.isin(nodes, self.vectors.zero)
            nodes, buckets = nodes[kept], np.unique(np.append(0, np.cumsum(kept))[buckets])
        sizes = np.diff(buckets)
        nodes = np.delete(nodes, buckets[:-1][sizes == 1])
        starts, first, last = self._groups(nodes, np.append(0, np.cumsum(sizes[sizes > 1])))

        rows = np.diff(starts)
        pairs = rows * (starts[last] - starts[first] - (first == np.arange(len(rows))) * rows / 2)
        cycles = pairs * costs.pair(width) + rows * max(costs.bucketing(width), target / TASK_ROWS)
        found = costs.candidate(self.vectors.dim) + costs.EDGE
        each = sampled.weight[collide] * (costs.COLLISION + (owners[collide] == round) * found)
        at = self._positions(nodes, np.minimum(sampled.src, sampled.dst)[collide])
        cycles += np.bincount(np.searchsorted(starts, at, "right") - 1, each, len(rows))
        groups = np.stack([starts, np.append(first, 0), np.append(last, 0)], axis=1)
        return self._stored(round, nodes, groups, cut(round, cycles, last - first, target), sizes)

    def _stored(
        self,
        round: int,
        nodes: np.ndarray,
        groups: np.ndarray,
        tasks: list[Task],
        sizes: np.ndarray,
    ) -> Round:
        dtype = node_dtype(self.vectors.count)
        node_table = Table.create(self.folder / f"buckets-{round}", dtype, len(nodes), 1)
        node_table.write(0, nodes)
        group_table = Table.create(self.folder / f"groups-{round}", groups.dtype, *groups.shape)
        group_table.write(0, groups)
        return Round(
            node_table, group_table, tasks, size_histogram(sizes), sizes.max(initial=0).item()
        )

    def _groups(self, nodes: np.ndarray, buckets: np.ndarray) -> Sequence[np.ndarray]:
        """Each group's start and partners. A large bucket is many groups, which all meet."""
        if not self.vectors.sides.are_two:
            starts, bucket = split_runs(buckets, self.group_rows)
            return starts, np.arange(len(bucket)), np.searchsorted(bucket, bucket, "right")
        # Nodes ascend within a bucket, so the first set is its head and the second its tail.
        heads = np.diff(np.append(0, np.cumsum(~self.vectors.sides.of(nodes)))[buckets])
        runs = np.append(np.stack([buckets[:-1], buckets[:-1] + heads], axis=1), buckets[-1])
        starts, run = split_runs(runs, self.group_rows)
        return starts, np.searchsorted(run, run, "right"), np.searchsorted(run, run | 1, "right")

    def _positions(self, nodes: np.ndarray, some: np.ndarray) -> np.ndarray:
        """Where a few of the nodes lie among them."""
        wanted = np.zeros(self.vectors.count, bool)
        wanted[some] = True
        positions = np.flatnonzero(wanted.take(nodes))
        order = np.argsort(nodes[positions])
        return positions[order[np.searchsorted(nodes[positions], some, sorter=order)]]


def _read(keys: Table) -> np.ndarray:
    """Through a copy, whose closing lets the disk have the file back."""
    return replace(keys).read(0, keys.count)
