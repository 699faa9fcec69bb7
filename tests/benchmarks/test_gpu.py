"""The GPU benchmark's searches, with the emulator or the CPU in the GPU's place."""

import numpy as np
import pytest

from benchmarks import gpu, gpu_joins
from graphbuild.index.cell_count import cell_count
from tests.backends.cuda.cases import clustered, units
from tests.backends.cuda.emulator import emulated_backend

ROWS, THRESHOLD = clustered(600, 40, topics=60), 0.85


def edges_above(threshold):
    return int(np.count_nonzero(np.triu(units(ROWS) @ units(ROWS).T, 1) >= threshold))


@pytest.fixture
def vectors(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    return tmp_path / "rows.npy"


@pytest.mark.parametrize("name", ["ours", "ours-out-of-core"])
def test_our_join_is_timed_over_every_edge(vectors, monkeypatch, name):
    backend = emulated_backend()
    monkeypatch.setattr(gpu_joins.cuda, "open_cuda", lambda index: backend)
    result = gpu_joins.SEARCHES[name](vectors, THRESHOLD, 2)
    assert result["edges"] == edges_above(THRESHOLD) > 0 and result["seconds"] > 0


@pytest.mark.parametrize("to_host", [False, True])
def test_the_fp16_peer_finds_each_pair_once_to_its_precision(vectors, monkeypatch, to_host):
    pytest.importorskip("torch")
    monkeypatch.setattr(gpu_joins, "FP16_BLOCKS", (128, 256))
    result = gpu_joins.fp16(vectors, THRESHOLD, 1, to_host, device="cpu")
    assert edges_above(THRESHOLD + 1e-3) <= result["edges"] <= edges_above(THRESHOLD - 1e-3)


def test_faiss_without_its_gpu_half_is_reported_and_not_timed(vectors, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("faiss"), "get_num_gpus", lambda: 0)
    for name in ("faiss-search", "k-means-faiss"):
        with pytest.raises(ModuleNotFoundError) as error:
            gpu_joins.SEARCHES[name](vectors, THRESHOLD, 1)
        assert error.value.name == "faiss-gpu"


def test_k_means_is_timed_with_a_builds_number_of_centroids(vectors):
    result = gpu_joins.SEARCHES["k-means-cpu"](vectors, THRESHOLD, 1)
    assert result["setting"] == f"{cell_count(len(ROWS))} centroids"


def test_a_result_is_on_disk_before_the_next_is_measured(tmp_path):
    def results():
        yield gpu.Result("first", "1 s", {"seconds": 1}, ["wrong"])
        raise KeyboardInterrupt

    for calls in (1, 2):
        with pytest.raises(KeyboardInterrupt):
            gpu.record(results(), "here", tmp_path / "step")
        assert (tmp_path / "step.md").read_text().count("- first: 1 s. FAULT: wrong") == calls
        assert len((tmp_path / "step.jsonl").read_text().splitlines()) == calls
