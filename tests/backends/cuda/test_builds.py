"""Whole builds on a GPU that cannot hold the data, and on one that is not there."""

import os
import subprocess
import sys

import numpy as np
import pyarrow.dataset
import pytest

from graphbuild import build_graph_from_config
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.config import Settings
from graphbuild.tuning import Tuning
from tests.backends.cuda.cases import allocations, clustered, units
from tests.oracle import TIE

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
