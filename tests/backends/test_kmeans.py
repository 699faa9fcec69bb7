"""Both k-means find the same kind of cells."""

from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from graphbuild.backends.card import Card
from graphbuild.backends.cpu import CpuBackend, instruction_sets
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.kmeans import MANY_CELLS, faiss_means
from graphbuild.execute.threads import Threads
from tests.backends.cuda.emulator import CARDS


@pytest.fixture(scope="module")
def codes():
    rng = np.random.default_rng(0)
    centres = rng.integers(-30, 30, (50, 32))
    return (centres[rng.integers(50, size=5000)] + rng.integers(-5, 6, (5000, 32))).astype(np.int8)


def distances(codes, means):
    return ((codes[:, None].astype(np.int64) - means) ** 2).sum(axis=2)


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("count", [1, 7, 33, 100])
def test_every_code_goes_to_its_nearest_centroid(codes, isa, count):
    means = codes[-count:]
    assert np.array_equal(
        CpuBackend(isa).assign_cells(codes, means), distances(codes, means).argmin(axis=1)
    )


def test_our_k_means_is_about_as_tight_as_faisss(codes):
    pytest.importorskip("faiss")
    ours, theirs = (
        distances(codes, means).min(axis=1).mean()
        for means in (
            CpuBackend().find_centroids(codes, 200, Threads(2)),
            faiss_means(codes, 200, None),
        )
    )
    assert ours == pytest.approx(theirs, rel=0.25)
    assert ours < distances(codes, codes[:200]).min(axis=1).mean() / 1.5


@pytest.mark.parametrize(
    ("arch", "free", "warning"), [(90, 8e9, ""), (90, 5e8, "500 MB is free"), (120, 8e9, "12.0")]
)
def test_faiss_gets_our_one_gpu_for_many_cells_if_it_can_run(
    codes, monkeypatch, caplog, arch, free, warning
):
    """faiss's GPU classes stand on its CPU index here."""
    faiss, devices = pytest.importorskip("faiss"), []

    def index(resources, width, config):
        devices.append(config.device)
        return faiss.IndexFlatL2(width)

    classes = {"StandardGpuResources": mock.Mock, "GpuIndexFlatConfig": SimpleNamespace}
    for name, value in {**classes, "GpuIndexFlatL2": index}.items():
        monkeypatch.setattr(faiss, name, value, raising=False)
    card = replace(Card.of(CARDS[90]), arch=arch)
    gpu = SimpleNamespace(index=3, name="", card=card, free_now=lambda: free)
    backend = CudaBackend(gpu)
    backend.assign_cells = CpuBackend().assign_cells
    assert backend.find_centroids(codes, 20, Threads(1)).shape == (20, 32) and not devices
    assert backend.find_centroids(codes, MANY_CELLS, Threads(1)).shape == (MANY_CELLS, 32)
    assert devices == [3] * (not warning)
    assert warning in caplog.text and ("runs without it" in caplog.text) == bool(warning)
