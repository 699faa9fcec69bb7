"""LSH for a large, sparse graph: the buckets only list their candidates, which are scored last.

So no bucket reads a row. Sorting the candidates drops their repeats, so that a bucket looks up only
the first few rounds' keys.
"""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from graphbuild.backends.protocol import Backend
from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.index.groups import group_rows
from graphbuild.index.index import Index
from graphbuild.index.keys import Hasher, Keys, hash_nodes
from graphbuild.native import _export
from graphbuild.progress import Progress
from graphbuild.search.candidates import Candidates
from graphbuild.search.collectors.stored import EdgeCollector
from graphbuild.search.engine import Collector, Layout, Queries, Rest
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.tiles.buckets import Buckets
from graphbuild.search.tiles.rounds import Round, Sorter, bucket_sizes, round_tiles, sorted_rounds
from graphbuild.search.tiles.sweep import joined
from graphbuild.vectors.table import Table

OWNING_ROUNDS = 8  # A pair that escapes so many rounds is seldom found twice in the others.
FIRST_SHARE = 0.3  # Of the rounds: those that are searched before the components.
DOUBTFUL_EDGES = 2  # So many more sampled edges might as well have been left.
LARGEST_COMPONENT = 1024  # Such buckets cost about as much as one round's.


@dataclass(frozen=True)
class SweptBuckets(Buckets):
    """With an `aim`, the small components of the first rounds' candidates are buckets too.

    Where edges form clusters, those hold most of what the later rounds would find. The search then
    stops at the round that should bring the recall to `aim`.
    """

    aim: float = 1.0

    def laid_out(self, index: Index, queries: Queries, collector: Collector) -> Iterator[Layout]:
        assert isinstance(collector, EdgeCollector)
        resources, vectors, sampled = collector.resources, index.vectors, queries.sampled
        with resources.clock("hash"):
            hasher, every = self.hash.hasher(index), self.hash.rounds
            owners = hasher.first_collision(resources.backend, sampled.src, sampled.dst)
        keys = Keys.create(hasher, min(every, OWNING_ROUNDS), 0, resources)
        most = group_rows(vectors.rows, resources.tuning)
        sorter = Sorter(vectors, most, resources.backend, resources.scratch)
        target = collector.task_cycles(queries, self.cycles)
        sort = partial(sorter.for_edges, sampled, owners, index.projection.width, target)
        key, searched = repr((hasher.digest, most)), list[Round]()

        def listed(by_round: dict[int, Table]) -> Iterator[Layout]:
            rounds = sorted_rounds(sort, by_round, index.mapped_bytes, resources)
            mapped = keys.mapped(resources, index.mapped_bytes)
            tiles_of = partial(round_tiles, mapped, rounds, collector.threshold, False)
            pairs = partial(joined, resources.backend, index.space, tiles_of, None)
            tasks = [task for round in rounds.values() for task in round.tasks]
            yield Layout(tasks, pairs, key + collector.candidates().key, scored=False)
            searched.extend(rounds.values())
            for round in rounds.values():
                os.truncate(round.nodes.path, 0)  # Unlike deleting, this frees an open file's disk.

        stop, components = every, None
        if self.aim < 1 and sampled.weight.sum() > vectors.count:
            stop = max(keys.rounds, round(FIRST_SHARE * every))
        yield from listed(
            hash_nodes(hasher, range(self.first, stop), keys, resources, vectors.labels)
        )
        if (begin := stop) < every:
            components = _components(collector.candidates(), vectors.count, resources)
            stop = self._rounds_needed(sampled, owners, begin, components)
            by_round = hash_nodes(hasher, range(begin, stop), None, resources, vectors.labels)
            if stop < every:
                copy = resources.scratch / "component-keys"  # Sorting deletes it.
                by_round[every] = replace(components, path=Path(shutil.copy(components.path, copy)))
            yield from listed(by_round)

        index.space.codes.release()  # The rows need its memory more.
        beside = index.mapped_bytes - index.space.codes.mapped_bytes
        with resources.clock("score"):
            found_now, known = collector.candidates(), collector.files()
            how = (index.space, collector.threshold, beside, resources)
            scored = Candidates.scored(found_now, known, *how)
        components = components if stop < every else None
        hashed = hasher.of_rounds(range(self.first, stop))
        rest = Rest(None, partial(_missed, collector.rest, hashed, components, resources.backend))
        key += found_now.key + known.key
        yield Layout(scored.tasks, scored.edges, key, rest, bucket_sizes(searched))

    def _rounds_needed(
        self, sampled: Edges, owners: np.ndarray, begin: int, components: Table
    ) -> int:
        """Components of `begin` rounds are taken to leave a fixed share of what rounds miss."""
        every, missed = self.hash.rounds, sampled.only(owners >= begin)
        left = missed.weight[~_same(components, missed.src, missed.dst)].sum()
        doubt = DOUBTFUL_EDGES * (sampled.weight**2).sum() / sampled.weight.sum()
        if (share := (left + doubt) / (missed.weight.sum() + doubt)) > 0.5:
            return every
        found = np.bincount(owners, sampled.weight, every + 1).cumsum()
        rounds = 1 + found.searchsorted((1 - (1 - self.aim) / share) * found[-1])
        return int(np.clip(rounds, begin, every))


def _components(pairs: EdgeFiles, count: int, resources: Resources) -> Table:
    """A key for each node: the lowest node of its component. None grows beyond the largest."""
    roots, sizes = np.arange(count, dtype=np.int32), np.ones(count, np.int32)
    with resources.clock("bucket"), Progress("Finding components", pairs.count) as progress:
        for task in pairs.tasks():  # In order, on which the components depend.
            for src, dst, _ in pairs.read(task, weights=False):
                _export.unite_small(roots, sizes, LARGEST_COMPONENT, src, dst)
                progress.advance(len(src))
        _export.flatten(roots, sizes)
    table = Table.create(resources.scratch / "components", np.uint32, count, 1)
    table.write(0, roots)
    return table


def _same(components: Table, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    return (components.take(src) == components.take(dst))[:, 0]


def _missed(
    earlier: Rest | None,
    hasher: Hasher,
    components: Table | None,
    backend: Backend,
    src: np.ndarray,
    dst: np.ndarray,
) -> np.ndarray:
    missed = hasher.first_collision(backend, src, dst) == hasher.rounds
    missed &= ~_same(components, src, dst) if components else True
    return missed & earlier.holds(src, dst) if earlier else missed
