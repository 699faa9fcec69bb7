"""Runs every kernel on a small case and compares with the CPU, before a GPU is trusted."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from graphbuild.backends.best import top_k
from graphbuild.backends.codes import Projection
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.protocol import (
    Backend,
    CellRule,
    Groups,
    KeyRule,
    Planes,
    Polytopes,
    Space,
    Tiles,
)
from graphbuild.errors import GraphBuildError
from graphbuild.execute.cancel import listening
from graphbuild.execute.threads import Threads
from graphbuild.metrics import metric_named
from graphbuild.metrics.cosine import COSINE
from graphbuild.vectors.table import Table

# Odd sizes, so that strips, tiles, chunks and quads are all cut short somewhere.
_GROUP_SIZES = (1, 131, 2, 45)
_DIM, _CODE_WIDTH, _SCALE = 45, 48, 100.0
_OTHER_WIDTHS = (16, 96, 160, 528)  # For each other filter, and too wide to keep the left codes.


def check(gpu: Backend) -> None:
    """Raises GraphBuildError, naming the step, if `gpu` disagrees with the CPU."""
    cpu, rng = CpuBackend(), np.random.default_rng(0)
    count = sum(_GROUP_SIZES)
    rows = rng.standard_normal((6, _DIM))[rng.integers(6, size=count)]
    rows += 0.45 * rng.standard_normal(rows.shape)
    rows[-9:] = rows[:9]  # Copies tie at threshold 1, which only float64 can settle.
    planes = Planes(rng.standard_normal((3, 5, _DIM)), rng.standard_normal((3, 5)) / 4)
    many_keys = rng.integers(2**32, size=(40, 2), dtype=np.uint32)[rng.integers(40, size=2500)]
    codes = rng.integers(-20, 20, (count, _CODE_WIDTH), np.int8)
    polytopes = Polytopes(rng.integers(-20, 20, (3, 51, _CODE_WIDTH), np.int8), (45, 6))

    with listening(None), tempfile.TemporaryDirectory(prefix="graphbuild-") as name:
        _same("bucketing", *(backend.bucket(many_keys) for backend in (gpu, cpu)))
        _same("hashing codes", *([b.hash_codes(codes, polytopes)] for b in (gpu, cpu)))
        _same("finding cells", *([b.assign_cells(codes, codes[:37])] for b in (gpu, cpu)))
        for dtype in ("float32", "float64"):
            folder, typed = Path(name, dtype), rows.astype(dtype)
            folder.mkdir()
            keys = cpu.hash_rows(typed, planes)
            _same(f"hashing {dtype}", [gpu.hash_rows(typed, planes)], [keys])
            space = _space(_table(typed, folder / "rows"), _CODE_WIDTH)
            _check_codes(gpu, cpu, space.rows, rng)
            cases = _cases(space, _table(keys.reshape(count, -1), folder / "keys"), rng)
            for case, space, tiles in cases:
                _same(f"joining {dtype} {case}", *(_edges(b, space, tiles) for b in (gpu, cpu)))
        _check_filters(gpu, cpu, *cases[0][1:])


def _same(step: str, ours: Iterable[np.ndarray], true: Iterable[np.ndarray]) -> None:
    """Integers must be equal, and weights within their error."""
    for a, b in zip(ours, true, strict=True):
        error = 2e-6 + 2e-7 * abs(b) if b.dtype.kind == "f" else 0
        if not b.size or a.shape != b.shape or not np.all(abs(a - b) <= error):
            raise GraphBuildError(
                f"its self-check failed: {step} gave another result than the CPU. Use --device "
                "cpu, and report this with the output of `graphbuild doctor`."
            )


def _check_codes(gpu: Backend, cpu: Backend, rows: Table, rng: np.random.Generator) -> None:
    """The scales are so large that both clips apply to some rows."""
    axes = np.linalg.qr(rng.standard_normal((_DIM, 35)))[0]
    euclidean = metric_named("euclidean").fitted(rows, Threads(1).map)
    for metric, scale in ((COSINE, 260.0), (euclidean, 1100.0)):
        projection = Projection(metric, rng.standard_normal(_DIM) / 100, axes, 0.1, scale)
        found = (backend.encode(rows, (3, rows.count), projection)[0] for backend in (gpu, cpu))
        step = f"encoding {rows.dtype} for {metric.name}"
        _same(step, *([codes, np.array(error)] for codes, error in found))


def _check_filters(gpu: Backend, cpu: Backend, space: Space, tiles: Tiles) -> None:
    for width in _OTHER_WIDTHS:
        other = _space(space.rows, width)
        _same(f"filtering {width} bytes", *(_edges(b, other, tiles) for b in (gpu, cpu)))
    # Even codes are a multiple of 4 apart, so no pair lies at 41 + 1, where the devices may differ.
    even = _table(
        space.codes.read(0, space.codes.count) // 16 * 2, space.rows.path.with_name("even")
    )
    space = replace(space, codes=even, scale=0.0, error=41.5**0.5 / 2)
    counts = np.zeros((2, space.rows.count), np.int32)
    for backend, own in zip((gpu, cpu), counts, strict=True):
        backend.count_candidates(space, replace(tiles, last=tiles.first + 1), own)
    _same("counting candidates", counts[:1], counts[1:])


def _table(rows: np.ndarray, path: Path) -> Table:
    table = Table.create(path, rows.dtype, *rows.shape)
    table.write(0, rows)
    return table


def _space(rows: Table, width: int) -> Space:
    """Its codes have the unit rows' first values, spread over all of the width."""
    units, scaled = COSINE.rough_points(rows.read(0, rows.count)), np.zeros((rows.count, width))
    used = min(width, _DIM)
    scaled[:, np.arange(used) * width // used] = _SCALE * units[:, :used]
    codes = _table(scaled.round().astype(np.int8), rows.path.with_name(f"codes-{width}"))
    return Space(rows, codes, _SCALE, 0.51 * _DIM**0.5, COSINE)


def _cases(space: Space, keys: Table, rng: np.random.Generator) -> list[tuple[str, Space, Tiles]]:
    starts, each = np.cumsum([0, *_GROUP_SIZES]), np.arange(len(_GROUP_SIZES))
    lists = np.split(rng.permutation(starts[-1]), starts[1:-1])
    groups = Groups(np.concatenate([np.sort(nodes) for nodes in lists]), starts, each.astype("i4"))
    tiles = Tiles(groups, groups, each, np.full_like(each, len(each)), 0.82)
    both_ways = replace(tiles, first=np.zeros_like(each), directed=True)
    loose = replace(space, error=2 * _SCALE)  # Every pair passes this filter, whatever the metric.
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


def _edges(backend: Backend, space: Space, tiles: Tiles) -> list[np.ndarray]:
    """The lists; or each edge's ends as one number, ascending, and its weight."""
    if tiles.best:
        return list(top_k(backend, space, tiles, {}))
    pairs, weights = np.empty(0, np.int64), np.empty(0, np.float32)
    for src, dst, weight in backend.join(space, tiles, {}):
        pairs = np.append(pairs, src * space.rows.count + dst)
        weights = np.append(weights, weight)
    order = np.argsort(pairs)
    return [pairs[order], weights[order]]
