"""Stages inputs and reads the result back with no help from the code under test."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild.errors import InputError
from graphbuild.execute.budget import Budget
from graphbuild.execute.threads import Threads
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.staging.stage import stage
from graphbuild.vectors.staged import Vectors


class Staged(NamedTuple):
    ids: list
    rows: np.ndarray
    nodes: pa.Table
    vectors: Vectors

    @property
    def dropped(self):
        return self.vectors.dropped


def staged(inputs, against=None, *, threads=2, memory=1 << 30, center=False, **options):
    executor = options.pop("executor", Threads(threads))
    sources, others = resolve(inputs), None if against is None else resolve(against)
    with tempfile.TemporaryDirectory() as folder:
        vectors = stage(
            sources,
            others,
            ReadOptions(**options),
            Path(folder),
            executor,
            Budget(memory, executor.threads, used=0),
            center=center,
        )
        nodes_path = Path(folder, vectors.nodes_file.name)
        assert sorted(Path(folder).iterdir()) == [nodes_path, vectors.rows.path]
        assert vectors.rows.path.stat().st_size == vectors.rows.nbytes
        rows = vectors.rows.read(0, vectors.count)
        nodes = pq.ParquetFile(nodes_path).read()
    assert nodes["node"].to_pylist() == list(range(vectors.count))
    rows = rows.reshape(vectors.count, vectors.dim)
    assert vectors.zero.dtype == np.int64
    assert vectors.zero.tolist() == np.flatnonzero(~rows.any(axis=1)).tolist()
    return Staged(nodes["id"].to_pylist(), rows, nodes, vectors)


def normal(count, dim, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal((count, dim)).astype(dtype)


def names(count, start=0):
    return [f"row-{index}" for index in range(start, start + count)]


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def refusal(inputs, against=None, **options):
    with pytest.raises(InputError) as caught:
        staged(inputs, against, **options)
    return str(caught.value)
