"""Matches an earlier graph's nodes with today's rows, by ID and fingerprint."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.threads import Threads
from graphbuild.graph.decoding import BATCH_NODES, read_batches
from graphbuild.graph.edges import node_dtype
from graphbuild.graph.reader import StoredGraph, nodes_file, sides_of
from graphbuild.lazy import lazy
from graphbuild.native import _io
from graphbuild.progress import log
from graphbuild.sides import Sides
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.tables.columns import ids_of
from graphbuild.storage.checksums import StoredFile
from graphbuild.vectors.staged import Vectors

MATCH_BYTES = 24  # For each node of either graph, while they are matched.


@dataclass(frozen=True, eq=False)
class Changes:
    old: StoredGraph
    renumbered: np.ndarray  # Each old node's number today, or -1 if its edges cannot be carried.
    fresh: np.ndarray  # For each of today's nodes, whether no old node has become it.
    counts: dict[str, int]  # The rows added, removed, changed and kept.
    kept_by_set: list[int]

    @property
    def summary(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in self.counts.items())

    @lazy
    def only_appends(self) -> bool:
        """Whether every old node keeps its number and type, so that its edges stay as stored."""
        same_type = node_dtype(self.old.num_nodes) == node_dtype(len(self.fresh))
        return same_type and np.array_equal(self.renumbered, np.arange(len(self.renumbered)))

    @property
    def nbytes(self) -> int:
        return self.renumbered.nbytes + self.fresh.nbytes


def find_changes(
    old: StoredGraph, old_prints: StoredFile, vectors: Vectors, in_order: bool, threads: Threads
) -> Changes:
    """With `in_order`, the fewest rows count as fresh that leave the others in their old order.

    IDs are matched by 64-bit hashes. Edges depend only on vectors, whose fingerprints are then
    compared, so two IDs with one hash can cost a search but never an edge.
    """
    assert vectors.fingerprints
    if vectors.numbered:
        log.info("The IDs are the row numbers, so rows are matched by their place in the input.")
    renumbered = match_ids(old, vectors, threads)
    matched = int(np.count_nonzero(renumbered >= 0))
    unmatch_changed(renumbered, old_prints, vectors.fingerprints)
    kept = np.flatnonzero(renumbered >= 0)
    counts = {"added": vectors.count - matched, "removed": old.num_nodes - matched}
    counts |= {"changed": matched - len(kept), "kept": len(kept)}
    by_set = kept_by_set(old, renumbered)
    if in_order:
        renumbered[kept[~longest_ascent(renumbered[kept])]] = -1
    fresh = np.ones(vectors.count, bool)
    fresh[renumbered[renumbered >= 0]] = False
    return Changes(old, renumbered, fresh, counts, by_set)


def match_ids(old: StoredGraph, vectors: Vectors, threads: Threads) -> np.ndarray:
    """For each old node, today's node with its ID in its set, or -1."""
    renumbered = np.full(old.num_nodes, -1, node_dtype(vectors.count))
    before = (nodes_file(old), sides_of(old))
    today = (vectors.nodes_file, vectors.sides)
    as_text = _has_integers(before[0]) != _has_integers(today[0])
    hashes = threads.map(lambda graph: _hashes(*graph, as_text), [before, today])
    in_place = before[1].side_start == today[1].side_start
    if in_place and np.array_equal(hashes[0], hashes[1][: old.num_nodes]):  # Nothing to sort.
        return np.arange(old.num_nodes, dtype=renumbered.dtype)
    earlier, later = threads.map(lambda at: _sides(hashes[at], (before, today)[at][1]), [0, 1])
    for sides in zip(earlier, later, strict=False):
        threads.map(
            partial(_match, *sides, renumbered), range(0, len(sides[0].hashes), BATCH_NODES)
        )
    return renumbered


def kept_by_set(old: StoredGraph, renumbered: np.ndarray) -> list[int]:
    return [int((renumbered[own.start : own.stop] >= 0).sum()) for own in sides_of(old).sets]


def unmatch_changed(renumbered: np.ndarray, before: StoredFile, today: StoredFile) -> None:
    """Puts -1 for each old node whose fingerprint has changed."""
    prints = np.empty((today.bytes // 16, 2), np.uint64)
    for start, some in _fingerprints(today):
        prints[start : start + len(some)] = some
    for start, some in _fingerprints(before) if len(prints) else ():
        nodes = renumbered[start : start + len(some)]
        differs = prints.take(nodes, axis=0) != some
        nodes[differs[:, 0] | differs[:, 1]] = -1


def longest_ascent(values: np.ndarray) -> np.ndarray:
    """A mask of the most of these distinct values that are in ascending order."""
    if (values[1:] > values[:-1]).all():
        return np.ones(len(values), bool)
    # Patience sorting: `lowest[n]` is the least value that ends an ascent of n + 1 values.
    lowest, lengths = array("q"), array("q")
    for start in range(0, len(values), BATCH_NODES):
        heartbeat()
        for value in values[start : start + BATCH_NODES].tolist():
            lengths.append(length := bisect_left(lowest, value))
            lowest[length : length + 1] = array("q", (value,))
    chosen, wanted = np.zeros(len(values), bool), len(lowest) - 1
    for at in reversed(range(len(values))):
        if lengths[at] == wanted:
            chosen[at], wanted = True, wanted - 1
    return chosen


class _Side(NamedTuple):
    hashes: np.ndarray  # Its IDs' hashes, ascending,
    nodes: np.ndarray  # and their nodes.


def _has_integers(nodes: StoredFile) -> bool:
    first = next(read_batches(nodes, 1, ["id"]), None)
    return first is not None and ids_of(first["id"]).kind == Kind.INTEGER


def _hashes(file: StoredFile, sets: Sides, as_text: bool) -> np.ndarray:
    hashes, start = np.empty(sets.count, np.uint64), 0
    for batch in filter(len, read_batches(file, BATCH_NODES, ["id"])):
        ids = ids_of(batch["id"])
        ids = Ids.of_digits(ids.integers) if as_text and ids.kind == Kind.INTEGER else ids
        hashes[start : start + len(ids)] = _io.hash_ids(ids.offsets, ids.data)
        start += len(ids)
        heartbeat()
    return hashes


def _sides(hashes: np.ndarray, sets: Sides) -> list[_Side]:
    sides = []
    for first, last in ((own.start, own.stop) for own in sets.sets):
        sides.append(_Side(hashes[first:last], np.argsort(hashes[first:last])))
        sides[-1].hashes.sort()
        sides[-1].nodes[:] += first
    return sides


def _match(earlier: _Side, later: _Side, renumbered: np.ndarray, start: int) -> None:
    """Gives a batch of earlier nodes the later ones with their hashes, and no node twice."""
    if not len(later.hashes):
        return
    some = earlier.hashes[start : start + BATCH_NODES]
    at = later.hashes.searchsorted(some).clip(max=len(later.hashes) - 1)
    first = np.append(not start or some[0] != earlier.hashes[start - 1], some[1:] != some[:-1])
    found = np.flatnonzero(first & (later.hashes[at] == some))
    renumbered[earlier.nodes[start + found]] = later.nodes[at[found]]


def _fingerprints(stored: StoredFile) -> Iterator[tuple[int, np.ndarray]]:
    with stored.opened() as (file, check_unchanged):
        file.seek(0)
        for start in range(0, stored.bytes // 16, BATCH_NODES):
            data = file.read(16 * BATCH_NODES)
            check_unchanged()
            yield start, np.frombuffer(data, "<u8").reshape(-1, 2)
