"""Runs the kernels on a small case and compares with the CPU, before a GPU is trusted."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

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


def check(gpu: Backend) -> None:
    """Raises GraphBuildError, naming the step, if `gpu` disagrees with the CPU."""
    cpu, rng = CpuBackend(), np.random.default_rng(0)
    count = sum(_GROUP_SIZES)
    rows = rng.standard_normal((6, _DIM))[rng.integers(6, size=count)]
    rows += 0.45 * rng.standard_normal(rows.shape)
    rows[-9:] = rows[:9]  # Copies tie at threshold 1, which only float64 can settle.
    planes = Planes(rng.standard_normal((3, 5, _DIM)), rng.standard_normal((3, 5)) / 4)
    many_keys = rng.integers(2**32, size=(40, 2), dtype=np.uint32)[rng.integers(40, size=2500)]

    with listening(None), tempfile.TemporaryDirectory(prefix="graphbuild-") as name:
        buckets = zip(gpu.bucket(many_keys), cpu.bucket(many_keys), strict=True)
        _require("bucketing", all(np.array_equal(*both) for both in buckets))
        for dtype in ("float32", "float64"):
            folder, typed = Path(name, dtype), rows.astype(dtype)
            folder.mkdir()
            keys = cpu.hash_rows(typed, planes)
            _require(f"hashing {dtype}", np.array_equal(gpu.hash_rows(typed, planes), keys))
            cases = _cases(
                _space(typed, folder), _table(keys.reshape(count, -1), folder / "keys"), rng
            )
            for case, space, tiles in cases:
                (pairs, weights), (true_pairs, true_weights) = (
                    _edges(backend, space, tiles) for backend in (gpu, cpu)
                )
                same = np.array_equal(pairs, true_pairs) and len(pairs) > 0
                same = same and np.allclose(weights, true_weights, rtol=2e-7, atol=2e-6)
                _require(f"joining {dtype} {case}", same)
        codes = rng.integers(-20, 20, (count, _CODE_WIDTH), np.int8)
        polytopes = Polytopes(rng.integers(-20, 20, (3, 51, _CODE_WIDTH), np.int8), (45, 6))
        ours, true = (backend.hash_codes(codes, polytopes) for backend in (gpu, cpu))
        _require("hashing codes", np.array_equal(ours, true))


def _require(step: str, agreed: bool) -> None:
    if not agreed:
        raise GraphBuildError(
            f"its self-check failed: {step} gave another result than the CPU. Use --device cpu, "
            "and report this with the output of `graphbuild doctor`."
        )


def _table(rows: np.ndarray, path: Path) -> Table:
    table = Table.create(path, rows.dtype, *rows.shape)
    table.write(0, rows)
    return table


def _space(rows: np.ndarray, folder: Path) -> Space:
    scaled = np.zeros((len(rows), _CODE_WIDTH))
    scaled[:, :_DIM] = _SCALE * rows / np.linalg.norm(rows, axis=1, keepdims=True)
    codes = _table(scaled.round().astype(np.int8), folder / "codes")
    return Space(_table(rows, folder / "rows"), codes, _SCALE, 0.51 * _DIM**0.5, COSINE)


def _cases(space: Space, keys: Table, rng: np.random.Generator) -> list[tuple[str, Space, Tiles]]:
    starts, each = np.cumsum([0, *_GROUP_SIZES]), np.arange(len(_GROUP_SIZES))
    lists = np.split(rng.permutation(starts[-1]), starts[1:-1])
    groups = Groups(np.concatenate([np.sort(nodes) for nodes in lists]), starts, each.astype("i4"))
    tiles = Tiles(groups, groups, each, np.full_like(each, len(each)), 0.82)
    # With so large an error every pair passes the filter, whatever the metric. A GPU keeps one copy
    # of each Table, and the cosine's is scaled.
    loose = replace(space, rows=replace(space.rows), error=2 * _SCALE)
    euclidean, dot = (
        replace(loose, metric=metric_named(name).fitted(space.rows, Threads(1).map))
        for name in ("euclidean", "dot")
    )
    return [
        ("all pairs", space, tiles),
        ("copies", space, replace(tiles, threshold=1.0)),
        ("both ways", space, replace(tiles, first=np.zeros_like(each), directed=True)),
        ("by cell", space, replace(tiles, rule=CellRule(space.codes.read(0, len(each)), 4, 60))),
        ("by key", space, replace(tiles, rule=KeyRule(keys, words=1, round=2))),
        ("by distance", euclidean, replace(tiles, threshold=-4.2)),
        ("by product", dot, replace(tiles, threshold=40.0)),
    ]


def _edges(backend: Backend, space: Space, tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's ends as one number, ascending, and its weight."""
    pairs, weights = np.empty(0, np.int64), np.empty(0, np.float32)
    for src, dst, weight in backend.join(space, tiles, {}):
        pairs = np.append(pairs, src * space.rows.count + dst)
        weights = np.append(weights, weight)
    order = np.argsort(pairs)
    return pairs[order], weights[order]
