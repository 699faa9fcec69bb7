import pytest

from graphbuild.backends.cuda import gpu_count, open_cuda
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.stream import Stream
from tests.backends.cuda.emulator import EmulatedCuda, emulated_backend, emulated_gpu

# Too little for the rows, the keys or the codes of the tests' larger cases.
TIGHT = {"memory": 48 << 10, "threads": 1}
EMULATED = ["sm_80", "sm_90", "sm_90-tight", pytest.param("sm_75", marks=pytest.mark.slow)]
REAL = ["gpu", "gpu-tight", "gpu-apart", "gpu-tight-apart"]


@pytest.fixture(scope="session")
def real_gpu():
    if not gpu_count():
        pytest.skip("no GPU")
    return open_cuda(0).gpu


@pytest.fixture(params=["emulated", "gpu"])
def any_gpu(request):
    if request.param == "gpu":
        return request.getfixturevalue("real_gpu")
    return emulated_gpu(EmulatedCuda())


@pytest.fixture
def apart(monkeypatch):
    """Gives each buffer its own allocation, so that compute-sanitizer sees where it ends."""
    monkeypatch.setattr(Stream, "scratch", lambda stream, nbytes: stream.gpu.allocate(nbytes))


@pytest.fixture(params=[*EMULATED, *(REAL if gpu_count() else [])])
def cuda(request):
    """The CUDA back end: emulated and real, with ample memory and out of core."""
    device, *traits = request.param.split("-")
    budget = TIGHT if "tight" in traits else {}
    if "apart" in traits:
        request.getfixturevalue("apart")
    if device == "gpu":
        return CudaBackend(request.getfixturevalue("real_gpu"), **budget)
    return emulated_backend(arch=int(device[3:]), **budget)
