"""The CUDA back end. CuPy is imported only when a GPU is opened."""

import ctypes
import importlib.util
import sys

from graphbuild.backends.protocol import Backend
from graphbuild.errors import GraphBuildError, InputError

_DRIVER = "libcuda.so.1"


class NoGpuError(InputError):
    """There is no such GPU here, or no CuPy to drive it."""


class GpuFailedError(GraphBuildError):
    """There is a GPU, but it would not start, compile the kernels or agree with the CPU."""


def gpu_count() -> int:
    """How many GPUs this process could try to open."""
    return _driver_count() if _has_cupy() else 0


def open_cuda(index: int) -> Backend:
    """GPU `index`, with its kernels compiled and checked against the CPU."""
    count = _driver_count()
    if not count:
        raise NoGpuError(
            "no NVIDIA GPU is visible: check `nvidia-smi` and CUDA_VISIBLE_DEVICES, "
            "or use --device cpu."
        )
    if not 0 <= index < count:
        raise NoGpuError(f"there is no GPU {index}: the last one is cuda:{count - 1}.")
    if not _has_cupy():
        raise NoGpuError(
            "using the GPU needs CuPy: install graphbuild's `gpu` extra (CUDA 12) or "
            "cupy-cuda13x (CUDA 13), or use --device cpu."
        )

    from graphbuild.backends.cuda import backend, device, selfcheck

    try:
        opened = backend.CudaBackend(device.open_gpu(index))
        selfcheck.check(opened)
    except Exception as error:
        raise GpuFailedError(
            f"GPU {index} cannot be used: {str(error).rstrip('.')}. "
            "Check that CuPy matches the CUDA version in `nvidia-smi`, or use --device cpu."
        ) from error
    return opened


def _has_cupy() -> bool:
    return bool(sys.modules.get("cupy") or importlib.util.find_spec("cupy"))


def _driver_count() -> int:
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        return 0
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value
