"""Asks the driver which GPUs there are, and gives each worker of a local cluster one."""

import ctypes
import os
from contextlib import suppress
from importlib.util import find_spec
from typing import NamedTuple

DEVICE_FILE = "/dev/nvidiactl"
FORKED = (
    "CUDA does not work in a process that was forked after its parent had used it. Start "
    'processes with multiprocessing\'s "spawn" method, or use --device cpu'
)
_NOT_INITIALIZED, _NO_DEVICE = 3, 100  # CUresult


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


class Driver(NamedTuple):
    """What NVIDIA's driver says when it is started."""

    gpus: int = 0
    failure: str = ""  # Why it did not start, on a machine that seems to have a GPU.


def start_driver() -> Driver:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        # A container may be given the device without the driver's library.
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        return Driver(failure=str(error) if os.path.exists(DEVICE_FILE) and not hidden else "")
    count, name = ctypes.c_int(), ctypes.c_char_p()
    status = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    if status in (0, _NO_DEVICE):
        return Driver(count.value)
    with suppress(AttributeError):
        library.cuGetErrorName(status, ctypes.byref(name))
    failure = f"{(name.value or b'error').decode()}, code {status}"
    return Driver(failure=f"{failure}; {FORKED}" if status == _NOT_INITIALIZED else failure)


def driver_count() -> int:
    return start_driver().gpus
