"""Allocate, copy and launch: the only code that talks to the GPU, through CuPy's thin bindings."""

import contextlib
import ctypes
import itertools
import os
import struct
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphbuild.backends.card import Card
from graphbuild.backends.cuda.compiler import check_versions, kernel_image
from graphbuild.backends.cuda.nvrtc import wheel_nvrtc
from graphbuild.errors import GraphBuildError
from graphbuild.execute.gpus import FORKED

BLOCK_THREADS = 128  # The kernels' __launch_bounds__.
_MOST_SHARED = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


class GpuError(GraphBuildError):
    """A call to the GPU failed."""


class GpuFullError(GpuError):
    """An allocation failed."""


class Handle:
    """Memory, a stream or an event, which is given back when the last reference to it goes."""

    def __init__(self, value: int, release: Callable[[int], None]) -> None:
        self.value = value
        weakref.finalize(self, release, value).atexit = False


@dataclass(frozen=True)
class Buffer:
    """Bytes on the device, or pinned on the host."""

    address: int
    nbytes: int
    owner: Handle

    def part(self, offset: int, nbytes: int) -> "Buffer":
        assert 0 <= offset <= offset + nbytes <= self.nbytes
        return Buffer(self.address + offset, nbytes, self.owner)

    def on_host(self) -> np.ndarray:
        """Pinned memory as an array, which keeps that memory allocated."""
        memory: Any = (ctypes.c_uint8 * self.nbytes).from_address(self.address)
        memory.owner = self.owner
        return np.asarray(memory)


# A kernel's argument: a pointer (None is null), an int64, a float64, or a struct of those.
Argument = Buffer | None | int | float | tuple[Any, ...]


class Gpu:
    """One GPU with the kernels loaded. `cuda` is the module `cupy.cuda`."""

    def __init__(self, cuda: Any, index: int, nvrtc: Any = None) -> None:
        nvrtc = nvrtc or cuda.nvrtc
        self._runtime, self._driver = runtime, driver = cuda.runtime, cuda.driver
        self.index, self._process = index, os.getpid()
        versions = nvrtc.getVersion(), divmod(runtime.driverGetVersion() // 10, 100)
        check_versions(*versions, same_minor=False)
        self.card = Card.of(runtime.getDeviceProperties(index))
        self.name = self.card.name
        image = kernel_image(nvrtc, self.card.arch)
        previous = driver.ctxGetCurrent()
        try:
            runtime.setDevice(index)  # Since CUDA 12 this makes its primary context current.
            self._context = driver.ctxGetCurrent()
            try:
                self._module = driver.moduleLoadData(image)
            except RuntimeError:
                check_versions(*versions, same_minor=True)
                raise
        finally:
            if previous:
                driver.ctxSetCurrent(previous)
        self._kernels: dict[str, int] = {}
        self._failure = ""

    @property
    def busy_blocks(self) -> int:
        """So many blocks keep every multiprocessor busy for a few turns."""
        return 8 * self.card.multiprocessors

    def free_now(self) -> int:
        if self._failure:  # After a kernel's fault, CUDA fails for as long as the process lives.
            raise GpuError(self._failure)
        return int(self._call(self._runtime.memGetInfo)[0])

    def allocate(self, nbytes: int) -> Buffer:
        address = self._call(self._runtime.malloc, max(1, nbytes))
        return Buffer(address, nbytes, self._handle(address, self._runtime.free))

    def pin(self, nbytes: int) -> Buffer:
        address = self._call(self._runtime.hostAlloc, nbytes, self._runtime.hostAllocDefault)
        return Buffer(address, nbytes, self._handle(address, self._runtime.freeHost))

    def stream(self) -> Handle:
        stream = self._call(self._runtime.streamCreateWithFlags, self._runtime.streamNonBlocking)
        return self._handle(stream, self._runtime.streamDestroy)

    def copy(self, stream: Handle, to: Buffer, source: Buffer) -> None:
        assert to.nbytes == source.nbytes
        copy, either_way = self._runtime.memcpyAsync, self._runtime.memcpyDefault
        self._call(copy, to.address, source.address, to.nbytes, either_way, stream.value)

    def launch(
        self, stream: Handle, name: str, threads: int, args: Sequence[Argument], shared: int = 0
    ) -> None:
        """`shared` is the bytes of shared memory for each block."""
        if name not in self._kernels:
            kernel = self._call(self._driver.moduleGetFunction, self._module, name)
            if shared:
                most = _MOST_SHARED, self.card.shared_bytes
                self._call(self._driver.funcSetAttribute, kernel, *most)
            self._kernels[name] = kernel
        packed = [pack(arg) for arg in args]
        values = ctypes.create_string_buffer(b"".join(packed))
        starts = itertools.accumulate(map(len, packed), initial=ctypes.addressof(values))
        pointers = (ctypes.c_void_p * (len(packed) + 1))(*starts)
        grid, block = (-(-threads // BLOCK_THREADS), 1, 1), (BLOCK_THREADS, 1, 1)
        launch, kernel = self._driver.launchKernel, self._kernels[name]
        self._call(
            launch, kernel, *grid, *block, shared, stream.value, ctypes.addressof(pointers), 0
        )

    def event(self) -> Handle:
        flags = self._runtime.eventBlockingSync | self._runtime.eventDisableTiming
        event = self._call(self._runtime.eventCreateWithFlags, flags)
        return self._handle(event, self._runtime.eventDestroy)

    def wait(self, stream: Handle, event: Handle) -> None:
        """Sleeps until the stream's work is done. A wait for the stream itself would spin."""
        self._call(self._runtime.eventRecord, event.value, stream.value)
        self._call(self._runtime.eventSynchronize, event.value)

    def _handle(self, value: int, release: Callable[[int], None]) -> Handle:
        def quietly(value: int) -> None:
            with contextlib.suppress(GraphBuildError):  # A failed GPU has been reported already.
                self._call(release, value)

        return Handle(value, quietly)

    def _call(self, function: Callable[..., Any], *args: int | str) -> Any:
        """Calls with this GPU current, and leaves a thread that was on another GPU there."""
        if os.getpid() != self._process:
            raise GraphBuildError(f"The GPU ({self.name}) cannot be used: {FORKED}.")
        try:
            previous = self._driver.ctxGetCurrent()
            if previous == self._context:
                return function(*args)
            self._driver.ctxSetCurrent(self._context)
            try:
                return function(*args)
            finally:
                if previous:
                    self._driver.ctxSetCurrent(previous)
        except RuntimeError as error:
            if getattr(error, "status", None) == _OUT_OF_MEMORY:
                raise GpuFullError(
                    f"the GPU ({self.name}) ran out of memory. Stop what else is using it, or "
                    "use --device cpu."
                ) from error
            self._failure = self._failure or (
                f"the GPU ({self.name}) failed: {error}. This process cannot use it any more: "
                "start the program or notebook again, or use --device cpu."
            )
            raise GpuError(self._failure) from error


def pack(argument: Argument) -> bytes:
    if isinstance(argument, tuple):
        return b"".join(map(pack, argument))
    if isinstance(argument, Buffer):
        return struct.pack("=Q", argument.address)
    if isinstance(argument, float):
        return struct.pack("=d", argument)
    return struct.pack("=q", argument or 0)


def open_gpu(index: int) -> Gpu:
    import cupy.cuda

    return Gpu(cupy.cuda, index, wheel_nvrtc(cupy.cuda.runtime.driverGetVersion() // 1000))
