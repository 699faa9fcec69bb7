"""Small joins, and what float64 NumPy says they should give."""

import itertools
import weakref
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

from graphbuild.backends.protocol import CellRule, Groups, KeyRule, Tiles
from graphbuild.vectors.table import Table
from tests.backends.spaces import encode_small
from tests.oracle import TIE


def clustered(count, dim, dtype=np.float32, seed=0, topics=6, spread=0.45):
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((topics, dim))[rng.integers(topics, size=count)]
    return (centres + spread * rng.standard_normal((count, dim))).astype(dtype)


def table(rows, path):
    made = Table.create(path, rows.dtype, *rows.shape)
    made.write(0, rows)
    return made


def space_of(rows, folder, width=32):
    return encode_small(table(rows, folder / "rows"), folder, width)


def groups_of(sizes, seed=0):
    """The nodes dealt at random into groups of these sizes, each group its own cell."""
    starts = np.cumsum([0, *sizes])
    lists = np.split(np.random.default_rng(seed).permutation(starts[-1]), starts[1:-1])
    nodes = np.concatenate([np.sort(nodes) for nodes in lists])
    return Groups(nodes, starts, np.arange(len(sizes), dtype=np.int32))


def with_copies(groups, space, folder):
    codes = table(space.codes.take(groups.nodes), folder / "codes-in-order")
    return replace(
        groups, codes=codes, rows=table(space.rows.take(groups.nodes), folder / "in-order")
    )


def all_pairs(groups, threshold, **options):
    each = np.arange(len(groups))
    return Tiles(groups, groups, each, np.full_like(each, len(each)), threshold, **options)


def units(rows):
    rows = rows.astype(np.float64)
    rows = rows / np.abs(rows).max(axis=1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def expected(space, tiles):
    """{(src, dst): cosine}, straight from the protocol's words."""
    rows = units(space.rows.read(0, space.rows.count))
    edges = {}
    for g in range(len(tiles.left)):
        for h in range(tiles.first[g], tiles.last[g], tiles.step):
            a, b = _members(tiles.left, g), _members(tiles.right, h)
            cosines = rows[a] @ rows[b].T
            i, j = np.nonzero((cosines >= tiles.threshold - TIE) & (a[:, None] != b))
            owned = _owned(space, tiles, g, h, a[i], b[j])
            i, j = i[owned], j[owned]
            ends = (a[i], b[j]) if tiles.directed else np.sort([a[i], b[j]], axis=0)
            edges.update(
                zip(zip(*(e.tolist() for e in ends), strict=True), cosines[i, j], strict=True)
            )
    return edges


def _members(groups, index):
    return groups.nodes[groups.starts[index] : groups.starts[index + 1]]


def _owned(space, tiles, g, h, a, b):
    rule = tiles.rule
    if isinstance(rule, CellRule):
        codes = space.codes.read(0, space.codes.count).astype(np.int64)
        centroids = rule.centroids.astype(np.int64)
        line = centroids[tiles.left.cells[g]] - centroids[tiles.right.cells[h]]
        t, n = np.maximum(0, (codes[a] - codes[b]) @ line), max(1, int(line @ line))
        return (rule.low * n < t * t) & (t * t <= rule.high * n)
    if isinstance(rule, KeyRule):
        keys = rule.keys.read(0, rule.keys.count).reshape(rule.keys.count, -1, rule.words)
        return ~(keys[a] == keys[b])[:, : rule.round].all(axis=2).any(axis=1)
    return np.ones(len(a), bool)


def joined(backend, space, tiles):
    """[((src, dst), weight)], in the order given."""
    return list(
        itertools.chain.from_iterable(
            zip(zip(src.tolist(), dst.tolist(), strict=True), weight.tolist(), strict=True)
            for src, dst, weight in list(backend.join(space, tiles, {}))
        )
    )


def assert_join_is_right(backend, space, tiles):
    """Returns the number of edges."""
    found, truth = joined(backend, space, tiles), expected(space, tiles)
    assert sorted(pair for pair, _ in found) == sorted(truth)
    assert all(abs(weight - truth[pair]) <= 1e-6 and abs(weight) <= 1 for pair, weight in found)
    return len(found)


@contextmanager
def allocations(gpu):
    """Yields a list of the bytes held on `gpu`, real or emulated, after each new allocation."""
    held, sizes, allocate = [], {}, gpu.allocate

    def counted(nbytes):
        buffer = allocate(nbytes)
        sizes[id(buffer.owner)] = nbytes
        weakref.finalize(buffer.owner, sizes.pop, id(buffer.owner))
        held.append(sum(sizes.copy().values()))
        return buffer

    with mock.patch.object(gpu, "allocate", counted):
        yield held
