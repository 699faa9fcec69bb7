"""The GPU's filter for sparse rows, against float64."""

import numpy as np
import pytest
import scipy.sparse

from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.folding import Folds
from tests.backends.cuda.cases import units
from tests.backends.cuda.emulator import emulated_backend
from tests.inputs import documents
from tests.oracle import TIE, stored


def true_edges(rows, threshold, allowed=True):
    points = np.zeros(rows.shape)
    points[rows.any(axis=1)] = units(rows[rows.any(axis=1)])
    return set(
        zip(*np.nonzero(np.triu(points @ points.T >= threshold - TIE, 1) & allowed), strict=True)
    )


def edges(graph):
    return sorted(zip(*stored(graph)[:2], strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_folding_loses_no_edge_at_any_width_sign_or_size(any_gpu, build_rows, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(Folds, "_width", lambda *_: [128, 256, 1024][seed % 3])
    rows = documents(rng, 260, 3000, [7, 900][seed // 3], signed=seed % 2).astype(np.float64)
    rows[:20], rows[30] = rows[100:120], 0
    labels, threshold = rng.integers(3, size=len(rows)), [0.3, 0.8, 1.0][seed // 2]
    scaled = scipy.sparse.csr_array(rows * 2.0 ** rng.integers(-600, 600, (len(rows), 1)))
    settings = {"across": labels} if seed % 2 else {}
    backend = CudaBackend(any_gpu, [None, 200_000][seed == 4], 2)
    graph = build_rows(scaled, threshold, backend=backend, **settings)
    allowed = labels[:, None] != labels if settings else True
    assert edges(graph) == sorted(true_edges(rows, threshold, allowed)) != []


@pytest.mark.parametrize(("threshold", "is_folded"), [(0.9, True), (0.05, False)])
def test_the_gpu_filters_only_where_few_pairs_would_pass(build_rows, threshold, is_folded):
    rows = scipy.sparse.random_array((500, 4000), density=0.005, rng=0).toarray()
    rows[:9], backend = rows[9:18], emulated_backend()
    graph = build_rows(scipy.sparse.csr_array(rows), threshold, backend=backend)
    assert edges(graph) == sorted(true_edges(rows, threshold))
    assert ("filter_128" in backend.gpu.cuda.launches) == is_folded
