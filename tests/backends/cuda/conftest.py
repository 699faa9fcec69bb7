import pytest

from graphbuild.backends.cuda import gpu_count, open_cuda
from graphbuild.backends.cuda.backend import CudaBackend
from tests.backends.cuda.emulator import emulated_backend

# Too little for the rows, the keys or the codes of the tests' larger cases.
TIGHT = {"memory": 48 << 10, "threads": 1}


@pytest.fixture(scope="session")
def gpu():
    if not gpu_count():
        pytest.skip("no GPU")
    return open_cuda(0).gpu


@pytest.fixture(scope="module", params=["sm_75", "sm_80", "sm_80-tight", "gpu", "gpu-tight"])
def cuda(request):
    """The CUDA back end: emulated and real, with ample memory and out of core."""
    device, _, tight = request.param.partition("-")
    budget = TIGHT if tight else {}
    if device == "gpu":
        return CudaBackend(request.getfixturevalue("gpu"), **budget)
    return emulated_backend(arch=int(device[3:]), **budget)
