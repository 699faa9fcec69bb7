"""Opening a GPU: what happens where there is none, or one that cannot be trusted."""

import ctypes
import os
import sys
from types import SimpleNamespace

import pytest

from graphbuild.backends import cuda, open_backend
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute import gpus
from tests.backends.cuda import planting
from tests.backends.cuda.emulator import EmulatedCuda, emulated_gpu

# Each is a file, a piece of it, a wrong version of that piece, and the step that should notice.
BUGS = [
    ("polytope.cuh", "greatest(tagged, ~tagged)", "tagged", "hashing codes"),
    ("sort.cuh", "first + rank", "first + __popc(peers) - 1 - rank", "bucketing"),
    ("hash.cuh", "v.w * n.w", "v.w * n.z", "hashing float32"),
    ("nearest.cuh", "2 * sums.at(part, k, c)", "sums.at(part, k, c)", "finding cells"),
    ("encode.cuh", "values[i] - origin[i]", "values[i]", "encoding float32 for euclidean"),
    ("encode.cuh", "of_pair * of_half", "of_pair", "encoding float32 for cosine"),
    ("encode.cuh", "shrink(square(i), PAIR_LENGTH)", "1.0", "encoding float32 for cosine"),
    ("tile.cuh", "64 * STEP + at", "at", "hashing codes"),
    ("filter.cuh", "top + r + 1", "r + 1", "joining float32 all pairs"),
    ("tile.cuh", "step > 0", "false", "filtering 160 bytes"),
    ("tile.cuh", "kept ? step : stage", "kept ? step : 0", "filtering 528 bytes"),
    ("words.cuh", "words[i].left - first", "0", "counting candidates"),
    ("score.cuh", "least(float(value), 1.0f)", "float(value + 1e-5)", "joining float32 all pairs"),
    ("score.cuh", "fabs(value - bar) <= MARGIN", "false", "joining float32 copies"),
    ("score.cuh", "own * factors[c]", "own * own", "joining float32 all pairs"),
    ("edges.cuh", "pair.left != before.left", "false", "joining float32 all pairs"),
    ("own.cuh", "left.nodes[pair.left]", "-1", "joining float32 both ways"),
    ("own.cuh", "low * unit", "-1", "joining float32 by cell"),
    ("meet.cuh", "lowest - 1", "lowest + 999", "joining float32 by cell"),
    ("own.cuh", "round < rounds", "round + 1 < rounds", "joining float32 by key"),
    ("products.cuh", "(a - b) * (a - b)", "(a + b) * (a - b)", "joining float32 by distance"),
    ("score.cuh", "METRIC == DOT ? sum : -sqrt(sum)", "-sqrt(sum)", "joining float32 by product"),
    ("lists.cuh", "greatest(bars[kth.left], bar)", "bar + 1e-3", "joining float32 for lists"),
    ("own.cuh", "equal(width - 2)", "equal(0)", "joining by labels"),
    ("block.cuh", "first + rows[i]", "rows[i]", "joining a segment"),
    ("shortlists.cuh", "greatest(held, key)", "NO_ENTRY", "finding leaders"),
    ("shortlists.cuh", "lengths[column_at(edge + c)]", "1.0f", "ranking leaves by product"),
    ("shortlists.cuh", "int(weight)", "0", "ranking leaves by product"),
    ("links.cuh", "int(listed) - count", "int(listed)", "joining locally"),
    ("heads.cuh", "own > weight", "own < weight", "scoring shortlists"),
]


@pytest.fixture(scope="module")
def buggy_kernels(tmp_path_factory):
    return planting.with_bugs(BUGS, tmp_path_factory.mktemp("buggy"))


@pytest.fixture
def plant(machine, buggy_kernels):
    emulated = EmulatedCuda(folder=buggy_kernels)
    machine.open = lambda index: emulated_gpu(emulated, index)
    return lambda number: planting.plant(emulated, number)


def test_a_real_gpu_passes_its_check_and_is_chosen_by_auto(real_gpu):
    assert open_backend("auto").name == real_gpu.name


def test_a_sound_device_is_checked_once_and_chosen_by_auto(plant, warnings):
    plant(-1)
    backend = open_backend("auto")
    launches = len(backend.gpu.cuda.launches)
    assert backend.kind == "cuda" and launches > 50 and not warnings()
    assert open_backend("auto").gpu is backend.gpu and len(backend.gpu.cuda.launches) == launches


@pytest.mark.parametrize("number", range(len(BUGS)))
def test_a_planted_bug_fails_the_check_and_stops_cuda(plant, number):
    plant(number)
    with pytest.raises(GraphBuildError, match=f"GPU 1 .*self-check failed: {BUGS[number][3]} gave"):
        open_backend("cuda:1")


def test_auto_says_loudly_that_the_check_failed_and_uses_the_cpu(plant, warnings):
    plant(0)
    assert open_backend("auto").kind == "cpu"
    (warning,) = warnings()
    assert "GPU IS NOT USED" in warning and "self-check failed" in warning


@pytest.mark.parametrize("error", [ImportError, RuntimeError, OSError])
def test_a_cupy_that_does_not_load_stops_cuda_and_not_auto(machine, warnings, error):
    def fail(index):
        raise error("libnvrtc.so.12: no such file")

    machine.open = fail
    with pytest.raises(GraphBuildError, match=r"libnvrtc.*`gpu` extra.*--device cpu"):
        open_backend("cuda")
    assert open_backend("auto").kind == "cpu" and "libnvrtc" in warnings()[0]


def test_with_no_device_cuda_is_a_usage_error_and_auto_is_quiet(machine, warnings):
    machine.gpus = 0
    with pytest.raises(InputError, match=r"no NVIDIA GPU is visible.*--device cpu"):
        open_backend("cuda")
    assert open_backend("auto").kind == "cpu" and not warnings()


def test_a_device_past_the_last_is_a_usage_error(machine):
    with pytest.raises(InputError, match="no GPU 2: the last one is cuda:1"):
        open_backend("cuda:2")


def test_without_cupy_cuda_says_what_to_install(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match=r"needs CuPy.*`gpu` extra.*`gpu-cu13` extra"):
        open_backend("cuda")
    assert cuda.gpu_count() == 0 and open_backend("auto").kind == "cpu"


def test_a_driver_that_fails_to_start_is_never_passed_over_in_silence(machine, warnings):
    machine.gpus, machine.failure = 0, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, code 803"
    with pytest.raises(cuda.GpuFailedError, match="DRIVER_MISMATCH"):
        open_backend("cuda")
    assert open_backend("auto").kind == "cpu"
    assert "GPU IS NOT USED" in warnings()[0] and "DRIVER_MISMATCH" in warnings()[0]


@pytest.mark.parametrize(("status", "cause"), [(100, ""), (803, "NAME, code 803"), (3, "forked")])
def test_of_the_drivers_failures_only_no_device_is_none(monkeypatch, status, cause):
    def name(status, text):
        text._obj.value = b"NAME"

    library = SimpleNamespace(cuInit=lambda flags: status, cuGetErrorName=name)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    driver = gpus.start_driver()
    assert driver.gpus == 0 and cause in driver.failure and bool(driver.failure) == bool(cause)


@pytest.mark.parametrize(
    ("nvrtc", "driver", "advice"),
    [
        ((13, 0), 12080, r"13\.0.*newer.*12\.8.*`gpu` extra"),
        ((12, 9), 11080, r"12\.9.*newer.*11\.8\. Update the driver\.$"),
        ((12, 9), 12020, r"nvidia-cuda-nvrtc-cu12==12\.2\.\*"),
        ((13, 3), 13000, r"nvidia-cuda-nvrtc==13\.0\.\*.*`gpu-cu13`"),
    ],
)
def test_a_compiler_newer_than_the_driver_is_named_with_the_extra(machine, nvrtc, driver, advice):
    def refuse(image):
        raise RuntimeError("CUDA_ERROR_UNSUPPORTED_PTX_VERSION")

    emulated = EmulatedCuda()
    emulated.nvrtc_version, emulated.driver_version = nvrtc, driver
    machine.open = lambda index: emulated_gpu(emulated, index)
    if nvrtc[0] == driver // 1000:
        assert machine.open(0).name  # Machine code of a later minor version loads.
        emulated.moduleLoadData = refuse
    with pytest.raises(GraphBuildError, match=advice):
        open_backend("cuda")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_told_why_it_cannot_use_its_parents_gpu(plant):
    plant(-1)
    gpu = open_backend("auto").gpu
    if not (child := os.fork()):
        try:
            for use in (lambda: open_backend("auto"), lambda: gpu.allocate(1)):
                with pytest.raises(GraphBuildError, match=r"forked.*spawn"):
                    use()
            os._exit(0 if open_backend("cpu").kind == "cpu" else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert gpu.allocate(1).nbytes == 1


def test_streams_are_sized_for_the_cores_that_the_job_may_use(monkeypatch):
    from graphbuild.backends.cuda.backend import CudaBackend

    monkeypatch.setattr(os, "cpu_count", lambda: 224)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "16")
    gpu = emulated_gpu(EmulatedCuda(free_bytes=80 << 30))
    assert CudaBackend(gpu)._stream_bytes == 1 << 30
