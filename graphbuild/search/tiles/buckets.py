"""Tiles of LSH buckets: in each round, the nodes that share a hash key meet."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphbuild.backends.protocol import Backend, Groups, Space, Tiles
from graphbuild.backends.resources import SORT_BYTES
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.index.groups import group_rows, ranges, size_histogram, size_summary, split_runs
from graphbuild.index.hashes import AnyHash
from graphbuild.index.index import Index
from graphbuild.index.keys import Keys, early_words, hash_nodes
from graphbuild.native._io import crc32c
from graphbuild.progress import Progress
from graphbuild.search.candidates import Candidates
from graphbuild.search.engine import Collector, Layout, Pairs, Queries, Rest
from graphbuild.search.ranker import OpenLists
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.tasks import Tally, Task, cut
from graphbuild.search.tiles.sweep import joined
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table

TASK_ROWS = 1 << 19  # A task loads its groups, so tiny buckets must not make it too long.
SWEPT_OWNERS = 8  # A pair that escapes so many rounds is seldom found twice in the others.


@dataclass(frozen=True)
class Buckets:
    """The hash's rounds, from the `first` that earlier tiles have not searched."""

    hash: AnyHash
    cycles: float
    first: int = 0
    # Whether a bucket only lists its candidates, which are sorted and scored after the last round.
    # The sort drops repeats, so only the first few rounds' keys are looked up.
    swept: bool = False

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Layout:
        resources, hash, vectors = collector.resources, self.hash, index.vectors
        collector.rest = None  # Its keys would not fit beside the new ones.
        with resources.clock("hash"):
            hasher = hash.hasher(index)
        spare = resources.budget.spare - index.mapped_bytes
        room = spare // max(1, 4 * vectors.count)
        early = early_words(hash.rounds, hash.words, resources.tuning.early_keys, room)
        keys = hash_nodes(
            hasher, self.owning_rounds, 0 if self.swept else early, resources, vectors.labels
        )

        most, edges = group_rows(vectors.rows, resources.tuning), queries.sampled
        sorter = _Sorter(vectors, keys, most, resources.backend, resources.scratch)
        if ranker := collector.ranker:
            listed = np.zeros(vectors.count, bool)
            listed[(ranker.targets or index.cells).groups.nodes] = True
            sort = partial(sorter.for_lists, listed)
        else:
            owners = keys.first_collision(edges.src, edges.dst)
            target = collector.task_cycles(queries, self.cycles)
            sort = partial(sorter.for_edges, edges, owners, index.projection.width, target)
        executor = resources.executor.limited(1 + spare // max(1, SORT_BYTES * vectors.count))
        numbers, rounds = range(self.first, hash.rounds), dict[int, _Round]()
        with resources.clock("bucket"), Progress("Bucketing", len(numbers)) as progress:
            # A few rounds at a time, as their buckets take the place of their keys on disk.
            for at in range(0, len(numbers), step := 4 * executor.slots):
                some = numbers[at : at + step]
                rounds |= zip(some, executor.map(sort, some, progress), strict=True)
                for table in keys.by_round[: some.stop]:
                    table.path.unlink(missing_ok=True)
        keys = keys.mapped(resources, index.mapped_bytes)

        pairs: Pairs
        if ranker:
            tasks = collector.list_tasks(queries, self.cycles)
            pairs = partial(_offers, resources.backend, index.space, keys, rounds, most)
        else:
            tasks = [task for round in rounds.values() for task in round.tasks]
            tiles_of = partial(_tiles, keys, rounds, collector.threshold, not self.swept)
            pairs = partial(joined, resources.backend, index.space, tiles_of, None)
        histogram = np.sum([round.size_counts for round in rounds.values()], axis=0)
        sizes = size_summary(histogram, max(round.largest for round in rounds.values()))
        # Another machine might round a direction otherwise, and a resume must not mix two hashes.
        key = repr((crc32c(hasher.values.reshape(-1).view("u1").data, 0), most, self.swept))
        if self.swept:
            rest = Rest(None, partial(hasher.never_collide, resources.backend))
            return Layout(tasks, pairs, key, rest, sizes, partial(_scored, index, keys, rounds))
        rest = Rest(keys.rule(hash.rounds), keys.never_collide, keys.mapped_bytes)
        return Layout(tasks, pairs, key, rest, sizes)

    @property
    def owning_rounds(self) -> int:
        """The rounds whose keys are kept by node."""
        return min(self.hash.rounds, SWEPT_OWNERS) if self.swept else self.hash.rounds


class _Round(NamedTuple):
    nodes: Table  # Bucket after bucket.
    # For edges: each group's start, first partner and last partner; and then the end.
    # For lists: where each node's partners start in `nodes`, and how many they are.
    groups: Table
    tasks: list[Task]
    size_counts: np.ndarray  # Buckets by floor(log2(size)).
    largest: int


def _scored(
    index: Index,
    keys: Keys,
    rounds: dict[int, _Round],
    new: EdgeFiles,
    known: EdgeFiles,
    collector: Collector,
) -> Candidates:
    """The buckets are done with, and leave their disk and memory to the rows."""
    for round in rounds.values():
        os.truncate(round.nodes.path, 0)  # Workers may have it open.
    index.space.codes.release()
    keys.by_node.release()
    mapped = index.mapped_bytes - index.space.codes.mapped_bytes
    how = (collector.threshold, mapped, collector.resources)
    return Candidates.scored(new, known, index.space, *how)


def _tiles(
    keys: Keys, rounds: dict[int, _Round], threshold: float, scored: bool, task: Task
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


def _offers(
    backend: Backend,
    space: Space,
    keys: Keys,
    rounds: dict[int, _Round],
    most: int,
    task: Task,
    lists: OpenLists | None,
    tally: Tally,
) -> Iterator[Edges]:
    """In each round the lists' owners meet their buckets, with the floors that they have so far."""
    assert lists
    for number, round in rounds.items():
        starts, sizes = round.groups.take(lists.nodes).astype(np.int64).T
        order = np.flatnonzero(sizes)
        order = order[np.argsort(starts[order], kind="stable")]
        heads = np.flatnonzero(np.diff(starts[order], prepend=-1))
        if not len(heads):
            continue
        starts, sizes = starts[order[heads]], sizes[order[heads]]
        left_starts, left_bucket = split_runs(np.append(heads, len(order)), most)
        right_starts, bucket = split_runs(np.append(0, np.cumsum(sizes)), most)
        left = Groups(lists.nodes[order], left_starts)
        right = Groups(round.nodes.take(ranges(starts, sizes))[:, 0].astype(np.int64), right_starts)
        first, last = bucket.searchsorted(left_bucket), bucket.searchsorted(left_bucket, "right")
        floors = None if (floors := lists.floors()) is None else floors[order]
        ranked: dict[str, Any] = {"directed": True, "best": lists.k, "floors": floors}
        tiles = Tiles(left, right, first, last, lists.threshold, keys.rule(number), **ranked)
        yield from backend.join(space, tiles, tally)


@dataclass(frozen=True, eq=False)
class _Sorter:
    """Sorts one round of keys into buckets, and stores them in scratch."""

    vectors: Vectors
    keys: Keys
    group_rows: int
    backend: Backend
    folder: Path

    def for_lists(self, listed: np.ndarray, round: int) -> _Round:
        """`listed` says which nodes a list may hold."""
        count, sides, dtype = self.vectors.count, self.vectors.sides, node_dtype(self.vectors.count)
        nodes, buckets = self.backend.bucket(self._keys(round))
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
        self, sampled: Edges, owners: np.ndarray, width: int, target: float, round: int
    ) -> _Round:
        """Cuts tasks of `target` cycles. `owners` has the round that finds each sampled edge."""
        costs, keys = self.backend.costs, self._keys(round)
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

    def _keys(self, round: int) -> np.ndarray:
        return replace(self.keys.by_round[round]).read(0, self.vectors.count)  # A copy closes it.

    def _stored(
        self,
        round: int,
        nodes: np.ndarray,
        groups: np.ndarray,
        tasks: list[Task],
        sizes: np.ndarray,
    ) -> _Round:
        dtype = node_dtype(self.vectors.count)
        node_table = Table.create(self.folder / f"buckets-{round}", dtype, len(nodes), 1)
        node_table.write(0, nodes)
        group_table = Table.create(self.folder / f"groups-{round}", groups.dtype, *groups.shape)
        group_table.write(0, groups)
        return _Round(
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
