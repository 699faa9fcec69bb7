"""Whole builds on a GPU that cannot hold the data, and on one that is not there."""

import os
import subprocess
import sys

import numpy as np
import pyarrow.dataset
import pytest

from graphbuild import build_graph_from_config
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.config import Settings
from graphbuild.search.collectors.samples import KEPT_EDGES
from graphbuild.tuning import Tuning
from tests.backends.cuda.cases import allocations, clustered, units
from tests.oracle import TIE, stored

THRESHOLD = 0.9
METHODS = {
    "exact": {},
    "cells": {"method": "cells", "recall": 0.9},
    "lsh": {"method": "lsh", "lsh_splits": 10, "lsh_rounds": 3},
    "polytopes": {"method": "lsh", "recall": 0.9, "tuning": Tuning(family="cross-polytope")},
    "capped": {"max_neighbors": 3},
}


@pytest.fixture
def built(tmp_path_factory):
    def build(rows, backend, **options):
        """Each edge as src * nodes + dst, ascending, and its weight. No back end is the CPU."""
        path = tmp_path_factory.mktemp("build") / "graph"
        config = Settings(similarity_threshold=THRESHOLD, device="cpu", backend=backend, **options)
        manifest = build_graph_from_config(rows, path, config).manifest
        assert manifest["method"] == options.get("method", "exact")
        src, dst, weight = map(
            np.asarray, pyarrow.dataset.dataset(path / "edges").to_table().columns
        )
        pairs = src.astype(np.int64) * len(rows) + dst
        return np.sort(pairs), weight[np.argsort(pairs)]

    return build


def assert_same(graph, other):
    assert len(graph[0]) and np.array_equal(graph[0], other[0])
    assert np.allclose(graph[1], other[1], rtol=0, atol=1e-6)


def float64_graph(rows):
    cosines = np.triu(units(rows) @ units(rows).T, 1).ravel()
    pairs = np.flatnonzero(cosines >= THRESHOLD - TIE)
    return pairs, cosines[pairs]


@pytest.mark.parametrize("method", METHODS)
def test_a_build_out_of_core_gives_the_cpus_graph_within_the_budget(any_gpu, built, method):
    rows, memory = clustered(1200, 128, topics=200, spread=0.3), 500_000
    assert rows.nbytes > memory
    with allocations(any_gpu) as held:
        graph = built(rows, CudaBackend(any_gpu, memory, threads=2), threads=1, **METHODS[method])
    assert 0 < max(held) <= memory
    if method == "exact":
        assert_same(graph, float64_graph(rows))
    elif "recall" in METHODS[method]:  # Its plan may depend on the device.
        true = float64_graph(rows)[0]
        assert np.isin(graph[0], true).all() and len(set(graph[0])) >= 0.9 * len(true)
    else:
        assert_same(graph, built(rows, None, **METHODS[method]))


class CpuPlanned(CudaBackend):
    """Has the CPU's costs and samples, and so its plan. All else runs on the GPU."""

    def __init__(self, *args, **named):
        super().__init__(*args, **named)
        self.costs = CpuBackend.costs

    def count_candidates(self, *args):
        self.host.count_candidates(*args)

    def join(self, space, tiles, tally):
        return (self.host if tiles.directed else super()).join(space, tiles, tally)


@pytest.mark.parametrize("memory", [None, pytest.param(60_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("metric", "threshold", "method", "family"),
    [
        ("cosine", 0.85, "lsh", "hyperplane"),
        ("cosine", 0.85, "cells", None),
        ("euclidean", 2.8, "lsh", "cross-polytope"),
        ("dot", 28.0, "cells", None),
    ],
)
def test_under_one_plan_both_devices_miss_the_same_edges(
    any_gpu, build_rows, metric, threshold, method, family, memory
):
    rows, tuning = clustered(700, 24, topics=20), Tuning(cells=40, fine=False, family=family)
    settings = {"metric": metric, "method": method, "recall": 0.8, "tuning": tuning}
    ours, true = (
        build_rows(rows, threshold, backend=backend, **settings)
        for backend in (CpuPlanned(any_gpu, memory, threads=2), CpuBackend())
    )
    assert true.manifest["method"] == method and 0.8 <= true.recall < 1
    assert ours.manifest["plan"] == true.manifest["plan"]
    assert len({frozenset(zip(*stored(graph)[:2], strict=True)) for graph in (ours, true)}) == 1


def test_the_gpus_memory_changes_neither_the_sample_nor_the_edges_missed(any_gpu, build_rows):
    rows = clustered(420, 16, topics=3)
    settings = {"method": "cells", "recall": 0.8, "tuning": Tuning(cells=9)}
    ample, tight = (
        build_rows(rows, 0.8, backend=CudaBackend(any_gpu, memory, 2), **settings)
        for memory in (None, 1 << 20)
    )
    assert 2 * ample.num_edges > KEPT_EDGES and ample.recall < 1
    assert ample.manifest["plan"] == tight.manifest["plan"] and ample.num_edges == tight.num_edges


@pytest.mark.parametrize("method", ["exact", "lsh"])
def test_full_tiles_on_a_gpu_with_buffers_apart_give_the_cpus_graph(real_gpu, apart, built, method):
    """Too large to emulate: the clique fills whole groups, and more than one batch."""
    rows = np.vstack([clustered(6000, 64, topics=90), clustered(2200, 64, topics=1, spread=0.01)])
    graph = built(rows, CudaBackend(real_gpu), threads=4, **METHODS[method])
    assert_same(graph, built(rows, None, **METHODS[method]))


def test_device_cuda_with_none_visible_is_one_message_and_no_graph(tmp_path):
    np.save(tmp_path / "rows.npy", clustered(10, 4))
    words = ["build", tmp_path / "rows.npy", "-o", tmp_path / "graph", "--threshold", "0.9"]
    done = subprocess.run(
        [sys.executable, "-m", "graphbuild", *words, "--device", "cuda"],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and not (tmp_path / "graph").exists()
    assert "no NVIDIA GPU is visible" in done.stderr and "Traceback" not in done.stderr
