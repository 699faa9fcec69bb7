"""Tiles of LSH buckets: in each round, the nodes that share a hash key meet."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.protocol import Backend, Groups, Space, Tiles
from graphbuild.graph.edges import Edges
from graphbuild.index.groups import group_rows, ranges, split_runs
from graphbuild.index.hashes import AnyHash
from graphbuild.index.index import Index
from graphbuild.index.keys import Keys, early_words, hash_nodes
from graphbuild.search.engine import Collector, Layout, Pairs, Queries, Rest
from graphbuild.search.ranker import OpenLists
from graphbuild.search.tasks import Tally, Task
from graphbuild.search.tiles.rounds import Round, Sorter, bucket_sizes, round_tiles, sorted_rounds
from graphbuild.search.tiles.sweep import joined


@dataclass(frozen=True)
class Buckets:
    """The hash's rounds, from the `first` that earlier tiles have not searched."""

    hash: AnyHash
    cycles: float
    first: int = 0

    def laid_out(
        self, index: Index, queries: Queries, collector: Collector
    ) -> Layout | Iterator[Layout]:
        resources, hash, vectors = collector.resources, self.hash, index.vectors
        collector.rest = None  # Its keys would not fit beside the new ones.
        with resources.clock("hash"):
            hasher = hash.hasher(index)
        room = (resources.budget.spare - index.mapped_bytes) // max(1, 4 * vectors.count)
        early = early_words(hash.rounds, hash.words, resources.tuning.early_keys, room)
        keys = Keys.create(hasher, hash.rounds, early, resources)
        by_round = hash_nodes(
            hasher, range(self.first, hash.rounds), keys, resources, vectors.labels
        )

        most, edges = group_rows(vectors.rows, resources.tuning), queries.sampled
        sorter = Sorter(vectors, most, resources.backend, resources.scratch)
        if ranker := collector.ranker:
            listed = np.zeros(vectors.count, bool)
            listed[(ranker.targets or index.cells).groups.nodes] = True
            sort = partial(sorter.for_lists, listed)
        else:
            owners = keys.first_collision(edges.src, edges.dst)
            target = collector.task_cycles(queries, self.cycles)
            sort = partial(sorter.for_edges, edges, owners, index.projection.width, target)
        rounds = sorted_rounds(sort, by_round, index.mapped_bytes, resources)
        keys = keys.mapped(resources, index.mapped_bytes)

        pairs: Pairs
        if ranker:
            tasks = collector.list_tasks(queries, self.cycles)
            pairs = partial(_offers, resources.backend, index.space, keys, rounds, most)
        else:
            tasks = [task for round in rounds.values() for task in round.tasks]
            tiles_of = partial(round_tiles, keys, rounds, collector.threshold, True)
            pairs = partial(joined, resources.backend, index.space, tiles_of, None)
        rest = Rest(keys.rule(hash.rounds), keys.never_collide, keys.mapped_bytes)
        return Layout(
            tasks, pairs, repr((hasher.digest, most)), rest, bucket_sizes(rounds.values())
        )


def _offers(
    backend: Backend,
    space: Space,
    keys: Keys,
    rounds: dict[int, Round],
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
