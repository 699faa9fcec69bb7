"""The CUDA back end. CuPy is imported only when a GPU is opened."""

import importlib.util
import sys
import threading
from typing import TYPE_CHECKING

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute.gpus import driver_count, start_driver
from graphbuild.progress import Progress

if TYPE_CHECKING:
    from graphbuild.backends.cuda.backend import CudaBackend
    from graphbuild.backends.cuda.device import Gpu

_checked: dict[int, "Gpu"] = {}
_opening = threading.Lock()
_CHECK_BYTES = 64 << 20
_INSTALL = "install graphbuild's `gpu` extra (CUDA 12) or its `gpu-cu13` extra (CUDA 13)"


class NoGpuError(InputError):
    """There is no such GPU here, or no CuPy to drive it."""


class GpuFailedError(GraphBuildError):
    """There is a GPU, but it would not start, compile the kernels or agree with the CPU."""


def gpu_count() -> int:
    """How many GPUs this process could try to open."""
    return driver_count() if _has_cupy() else 0


def open_cuda(index: int, falls_back: bool = False) -> "CudaBackend":
    """A new back end on GPU `index`, which is checked the first time that a process opens it."""
    with _opening:
        if index not in _checked:
            _checked[index] = _open(index)
    from graphbuild.backends.cuda import backend, device

    try:
        return backend.CudaBackend(_checked[index], falls_back=falls_back)
    except device.GpuError as error:
        raise GpuFailedError(f"GPU {index} cannot be used: {error}") from error


def _open(index: int) -> "Gpu":
    """GPU `index`, with its kernels compiled and checked against the CPU."""
    count, failure = start_driver()
    if failure:
        raise GpuFailedError(
            f"NVIDIA's driver did not start ({failure}). Check `nvidia-smi`, or use --device cpu."
        )
    if not count:
        raise NoGpuError(
            "no NVIDIA GPU is visible: check `nvidia-smi` and CUDA_VISIBLE_DEVICES, "
            "or use --device cpu."
        )
    if not 0 <= index < count:
        raise NoGpuError(f"there is no GPU {index}: the last one is cuda:{count - 1}.")
    if not _has_cupy():
        raise NoGpuError(f"using the GPU needs CuPy: {_INSTALL}, or use --device cpu.")

    from graphbuild.backends.cuda import backend, device, selfcheck

    try:
        with Progress("Starting the GPU"):
            opened = device.open_gpu(index)
            selfcheck.check(backend.CudaBackend(opened, _CHECK_BYTES, threads=1))
    except GraphBuildError as error:
        raise GpuFailedError(f"GPU {index} cannot be used: {error}") from error
    except Exception as error:  # CuPy, NVRTC or the driver did not load.
        raise GpuFailedError(
            f"GPU {index} cannot be used: {str(error).strip().rstrip('.')}. To match the CUDA "
            f"version in `nvidia-smi`, {_INSTALL}; or use --device cpu."
        ) from error
    return opened


def _has_cupy() -> bool:
    return bool(sys.modules.get("cupy") or importlib.util.find_spec("cupy"))
