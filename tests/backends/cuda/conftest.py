import logging
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest

from graphbuild.backends import cuda as gpu_module
from graphbuild.backends.cuda import device, gpu_count, open_cuda
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.stream import Stream
from graphbuild.execute.gpus import Driver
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
    kind, *traits = request.param.split("-")
    budget = TIGHT if "tight" in traits else {}
    if "apart" in traits:
        request.getfixturevalue("apart")
    if kind == "gpu":
        return CudaBackend(request.getfixturevalue("real_gpu"), **budget)
    return emulated_backend(arch=int(kind[3:]), **budget)


@pytest.fixture
def machine(monkeypatch):
    """Two GPUs and CuPy, in a process that has opened nothing. `open` stands for CuPy's part."""
    machine = SimpleNamespace(gpus=2, failure="", open=None)
    monkeypatch.setattr(gpu_module, "_checked", {})
    monkeypatch.setattr(gpu_module, "start_driver", lambda: Driver(machine.gpus, machine.failure))
    monkeypatch.setattr(device, "open_gpu", lambda index: machine.open(index))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(__spec__=ModuleSpec("cupy", None)))
    return machine


@pytest.fixture
def warnings(caplog):
    logger = logging.getLogger("graphbuild")
    logger.addHandler(caplog.handler)
    yield lambda: list({r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING})
    logger.removeHandler(caplog.handler)
