"""Gives each worker of a local cluster its GPU."""

import ctypes
import os
from importlib.util import find_spec


def usable_gpus(device: str) -> list[str]:
    """The GPUs that `device` leaves to choose from, as CUDA_VISIBLE_DEVICES names them."""
    if device not in ("auto", "cuda") or not find_spec("cupy"):
        return []
    count = driver_count()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return [str(index) for index in range(count)]
    return [name.strip() for name in listed.split(",")][:count]


def assign_gpus(workers: int | None, device: str) -> list[str | None]:
    """CUDA_VISIBLE_DEVICES for each worker, or None to leave it as it is.

    By default there is one worker for each GPU, or else one. More workers than GPUs share them.
    """
    gpus: list[str | None] = [*usable_gpus(device)] or [None]
    return [gpus[worker % len(gpus)] for worker in range(workers or len(gpus))]


def local_workers(workers: int | None, device: str) -> int:
    """How many workers the scheduler "local" starts."""
    return workers or len(assign_gpus(workers, device))


def driver_count() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value
