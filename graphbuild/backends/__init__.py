"""The CPU and CUDA back ends, behind `protocol.Backend`."""

import threading

from graphbuild.backends.protocol import Backend
from graphbuild.progress import log

GPU_HOST_BYTES = 1_000_000_000  # The CUDA context, CuPy, NVRTC and faiss-gpu; a guess.
_opened: dict[str, Backend] = {}
_opening = threading.RLock()


def open_backend(device: str) -> Backend:
    """This process's one back end for auto, cpu, cuda or cuda:N."""
    device = "cuda:0" if device == "cuda" else device
    with _opening:
        if device not in _opened:
            _opened[device] = _open(device)
        backend = _opened[device]
    if gpu := getattr(backend, "gpu", None):
        gpu.check_process()
    return backend


def _open(device: str) -> Backend:
    if device == "cpu":
        from graphbuild.backends.cpu import CpuBackend

        return CpuBackend()
    from graphbuild.backends import cuda

    if device != "auto":
        return cuda.open_cuda(int(device.partition(":")[2]))
    try:
        return open_backend("cuda")
    except cuda.NoGpuError:
        return open_backend("cpu")
    except cuda.GpuFailedError as fault:
        log.warning("THE GPU IS NOT USED, and this build runs on the CPU. %s", fault)
        return open_backend("cpu")
