"""The CPU and CUDA back ends, behind `protocol.Backend`."""

from functools import cache, partial

from graphbuild.backends.protocol import Backend
from graphbuild.execute.kept import kept
from graphbuild.progress import log

GPU_HOST_BYTES = 1_000_000_000  # The CUDA context, CuPy, NVRTC and faiss-gpu; a guess.


def open_backend(device: str) -> Backend:
    """A back end for one build on auto, cpu, cuda or cuda:N.

    A GPU's takes its share of the memory that is free now, and holds it for as long as it lives.
    """
    if device == "cpu":
        return _cpu_backend()
    from graphbuild.backends import cuda

    if device != "auto":
        return cuda.open_cuda(int(device.partition(":")[2] or 0))
    try:
        return cuda.open_cuda(0, falls_back=True)
    except cuda.NoGpuError:
        return _cpu_backend()
    except cuda.GpuFailedError as fault:
        log.warning("THE GPU IS NOT USED, and this build runs on the CPU. %s", fault)
        return _cpu_backend()


def workers_backend(device: str, build: str) -> Backend:
    """The back end of a Dask worker, which is the same for all stages of a build."""
    return _cpu_backend() if device == "cpu" else kept(build, partial(open_backend, device))


@cache
def _cpu_backend() -> Backend:
    from graphbuild.backends.cpu import CpuBackend

    return CpuBackend()
