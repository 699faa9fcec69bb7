"""Checks the kernels that make an index and join its groups."""

from dataclasses import replace

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.cuda.selfcheck.cases import DIM, SCALE, clustered, edges, same, space_of
from graphbuild.backends.protocol import (
    Backend,
    CellRule,
    Groups,
    KeptSegment,
    KeyRule,
    Planes,
    Polytopes,
    Space,
    Tiles,
)
from graphbuild.execute.threads import Threads
from graphbuild.metrics import metric_named
from graphbuild.metrics.cosine import COSINE
from graphbuild.vectors.labels import Labels
from graphbuild.vectors.stack import Stack
from graphbuild.vectors.table import Table

# Odd sizes, so that strips, tiles, chunks and quads are all cut short somewhere.
_GROUP_SIZES = (1, 131, 2, 45)
_CODE_WIDTH = 48
_OTHER_WIDTHS = (16, 96, 160, 528)  # For each other filter, and too wide to keep the left codes.


def check_joins(gpu: Backend) -> None:
    cpu, rng = gpu.host, np.random.default_rng(0)
    rows = clustered(rng, count := sum(_GROUP_SIZES), 6)
    rows[-9:] = rows[:9]  # Copies tie at threshold 1, which only float64 can settle.
    planes = Planes(rng.standard_normal((3, 5, DIM)), rng.standard_normal((3, 5)) / 4)
    many_keys = rng.integers(2**32, size=(40, 2), dtype=np.uint32)[rng.integers(40, size=2500)]
    codes = rng.integers(-20, 20, (count, _CODE_WIDTH), np.int8)
    polytopes = Polytopes(rng.integers(-20, 20, (3, 51, _CODE_WIDTH), np.int8), (45, 6))

    same("bucketing", *(backend.bucket(many_keys) for backend in (gpu, cpu)))
    same("hashing codes", *([b.hash_codes(codes, polytopes)] for b in (gpu, cpu)))
    same("finding cells", *([b.assign_cells(codes, codes[:37])] for b in (gpu, cpu)))
    for dtype in ("float32", "float64"):
        keys = cpu.hash_rows(typed := rows.astype(dtype), planes)
        same(f"hashing {dtype}", [gpu.hash_rows(typed, planes)], [keys])
        space = space_of(Stack.of_array(typed), _CODE_WIDTH)
        _check_codes(gpu, cpu, space.rows, rng)
        cases = _cases(space, Stack.of_array(keys.reshape(count, -1)), rng)
        for case, space, tiles in cases:
            same(f"joining {dtype} {case}", *(edges(b, space, tiles) for b in (gpu, cpu)))
    _check_filters(gpu, cpu, *cases[0][1:])
    _check_parts(gpu, cpu, *cases[0][1:])


def _check_codes(gpu: Backend, cpu: Backend, rows: Table, rng: np.random.Generator) -> None:
    """The scales are so large that both clips apply to some rows."""
    axes = np.linalg.qr(rng.standard_normal((DIM, 35)))[0]
    euclidean = metric_named("euclidean").fitted(rows, Threads(1).map)
    for metric, scale, own in ((COSINE, 260, axes), (euclidean, 1100, axes), (COSINE, 200, None)):
        projection = Projection(metric, rng.standard_normal(DIM) / 100, own, 0.1, float(scale))
        found = (backend.encode(rows, (3, rows.count), projection)[0] for backend in (gpu, cpu))
        step = f"encoding {rows.dtype} for {metric.name}"
        same(step, *([codes, np.array(error)] for codes, error in found))


def _check_filters(gpu: Backend, cpu: Backend, space: Space, tiles: Tiles) -> None:
    for width in _OTHER_WIDTHS:
        other = space_of(space.rows, width)
        same(f"filtering {width} bytes", *(edges(b, other, tiles) for b in (gpu, cpu)))
    # Even codes are a multiple of 4 apart, so no pair lies at 41 + 1, where the devices may differ.
    even = Stack.of_array(space.codes.read(0, space.codes.count) // 16 * 2)
    space = replace(space, codes=even, scale=0.0, error=41.5**0.5 / 2)
    counts = np.zeros((2, space.rows.count), np.int32)
    for backend, own in zip((gpu, cpu), counts, strict=True):
        backend.count_candidates(space, replace(tiles, last=tiles.first + 1), own)
    same("counting candidates", counts[:1], counts[1:])


def _check_parts(gpu: Backend, cpu: Backend, space: Space, tiles: Tiles) -> None:
    """The pairs that labels allow, and those of some queries with a kept index's segment."""
    count, rng = space.rows.count, np.random.default_rng(0)
    keys = Stack.of_array(rng.integers(2, size=(count, 4), dtype=np.uint64))
    labelled = replace(space, labels=Labels(keys, within=True, across=True))
    same("joining by labels", *(edges(b, labelled, tiles) for b in (gpu, cpu)))
    first, codes = 50, Stack.of_array(space.codes.read(50, count))
    queries = Groups(np.arange(9, first), np.array([0, first - 9]))
    segment = KeptSegment(codes, queries, 0, first, count - first)
    stored = Groups(
        np.arange(first, count), np.array([0, count - first]), None, codes, segment=segment
    )
    tiles = Tiles(
        queries, stored, np.zeros(1, int), np.ones(1, int), tiles.threshold, directed=True
    )
    same("joining a segment", *(edges(b, space, tiles) for b in (gpu, cpu)))


def _cases(space: Space, keys: Table, rng: np.random.Generator) -> list[tuple[str, Space, Tiles]]:
    starts, each = np.cumsum([0, *_GROUP_SIZES]), np.arange(len(_GROUP_SIZES))
    lists = np.split(rng.permutation(starts[-1]), starts[1:-1])
    groups = Groups(np.concatenate([np.sort(nodes) for nodes in lists]), starts, each.astype("i4"))
    tiles = Tiles(groups, groups, each, np.full_like(each, len(each)), 0.82)
    both_ways = replace(tiles, first=np.zeros_like(each), directed=True)
    loose = replace(space, error=2 * SCALE)  # Every pair passes this filter, whatever the metric.
    euclidean, dot = (
        replace(loose, metric=metric_named(name).fitted(space.rows, Threads(1).map))
        for name in ("euclidean", "dot")
    )
    return [
        ("all pairs", space, tiles),
        ("copies", space, replace(tiles, threshold=1.0)),
        ("both ways", space, both_ways),
        ("by cell", space, replace(tiles, rule=CellRule(space.codes.read(0, len(each)), 4, 60))),
        ("by key", space, replace(tiles, rule=KeyRule(keys, words=1, round=2))),
        ("by distance", euclidean, replace(tiles, threshold=-4.2)),
        ("by product", dot, replace(tiles, threshold=40.0)),
        ("for lists", space, replace(both_ways, best=5)),
    ]
