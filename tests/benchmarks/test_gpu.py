"""The GPU benchmark's searches, with the emulator or the CPU in the GPU's place."""

import sys

import numpy as np
import pytest

from benchmarks.gpu import counts as gpu_counts
from benchmarks.gpu import jobs as gpu_jobs
from benchmarks.gpu import joins as gpu_joins
from benchmarks.gpu import kernels as gpu_kernels
from benchmarks.gpu import peers as gpu_peers
from benchmarks.gpu import sass
from benchmarks.gpu import steps as gpu
from graphbuild.backends import cuda
from graphbuild.index.cells import cell_count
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
def test_the_fp16_peer_finds_each_pair_once_to_its_precision(monkeypatch, to_host):
    pytest.importorskip("torch")
    monkeypatch.setattr(gpu_peers, "FP16_BLOCKS", (128, 256))
    result = gpu_peers.fp16(ROWS, THRESHOLD, to_host=to_host, device="cpu")
    assert edges_above(THRESHOLD + 1e-3) <= result["edges"] <= edges_above(THRESHOLD - 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", gpu_jobs.JOBS)
def test_a_large_job_is_timed_and_checked_on_both_devices(tmp_path, monkeypatch, name):
    monkeypatch.setitem(cuda._checked, 0, emulated_backend().gpu)
    monkeypatch.setitem(sys.modules, "torch", None)
    ours, cpu, fp16, *_ = gpu.large(gpu_jobs.JOBS[name]._replace(rows=400), tmp_path, 2)
    assert ours.run["edges"] > 0 and "1.00x ours" in ours.text and not ours.faults + cpu.faults
    assert "true recall" in cpu.text and "torch is not installed" in fp16.text


def test_a_tiles_instructions_are_those_on_the_shortest_way_round_its_loop():
    lines = ["MOV", "LDG", "IMMA", "VOTE", "@!P0 BRA `(.L_2)", "STG", "IADD", "@P1 BRA `(.L_1)"]
    labels = {1: ".L_1:\n", 6: ".L_2:\n"}
    listing = "".join(f"{labels.get(n, '')} /*{n:04x}*/ {x} ;\n" for n, x in enumerate(lines))
    assert sass.loop(listing, {}) == [*lines[2:5], *lines[6:], "LDG"]
    assert sass.loop(listing, {"STG": 1}) == [*lines[2:], "LDG"]
    assert sass.tensor_share(["IMMA", "MOV"]) == sass.tensor_share(["IGMMA", *["MOV"] * 16]) == 0.5


@pytest.mark.slow
def test_the_filter_copies_ahead_and_is_mostly_products_at_every_width():
    pytest.importorskip("cupy")
    if not sass.find_nvdisasm():
        pytest.skip("no nvdisasm")
    counts = gpu_counts.filter_counts()  # It fails on a loop with no asynchronous copies.
    assert all(counts[name] >= least for name, least in gpu_counts.LEAST.items())


@pytest.mark.slow
def test_every_count_is_taken_at_a_small_size():
    hard = gpu_counts.hard_counts(20_000, 2048)
    assert hard["launches"] > hard["syncs"] > 16 and hard["python_seconds"] > 0
    reference = gpu_counts.reference_counts(3000, 1)
    assert 0 < reference["candidate_bytes"] < 1600 and 5 < reference["edge_bytes"] < 17
    assert reference["pairs_left"] > 0 and gpu_counts.host_counts(5000)["host_seconds"] > 0
    assert 1 <= gpu_counts.list_counts(700)["list_entries"] < 3
    near = gpu_counts.near_counts(4000)
    assert 1 <= near["leaves_entries"] < 9 and near["leaves_ranks"] >= 2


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


@pytest.mark.slow
def test_a_kernels_share_of_the_peak_is_its_work_over_its_time(tmp_path, monkeypatch):
    """Every emulated launch takes a millisecond."""
    monkeypatch.setattr(gpu, "open_gpu", lambda index: emulated_backend().gpu)
    runs = {result.name: result.run for result in gpu.kernels(tmp_path, 300)}
    h100 = 132 * 1.98e9 * 8192
    assert runs["filter, 256 bytes"]["share"] == pytest.approx(300 * 299 * 256 / 1e-3 / h100)
    assert {name for name, run in runs.items() if "share" in run} >= set(gpu_kernels.WORK)
