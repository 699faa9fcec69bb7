"""The CPU and CUDA back ends, behind `protocol.Backend`."""

import threading
from importlib.util import find_spec

from graphbuild.backends.protocol import Backend
from graphbuild.progress import log

_opened: dict[str, Backend] = {}
_opening = threading.Lock()


def open_backend(device: str) -> Backend:
    """This process's back end for auto, cpu, cuda or cuda:N."""
    with _opening:
        if device not in _opened:
            _opened[device] = _open(device)
        return _opened[device]


def _open(device: str) -> Backend:
    from graphbuild.backends.cpu import CpuBackend

    if device == "cpu" or (device == "auto" and not find_spec("cupy")):
        return CpuBackend()
    from graphbuild.backends import cuda

    if device != "auto":
        return cuda.open_cuda(int(device.partition(":")[2] or 0))
    try:
        return cuda.open_cuda(0)
    except cuda.NoGpuError:
        return CpuBackend()
    except cuda.GpuFailedError as fault:
        log.warning("THE GPU IS NOT USED, and this build runs on the CPU. %s", fault)
        return CpuBackend()
