"""A stand-in for `cupy.cuda` that runs the kernels on the CPU (emulator.cpp).

It is as strict as a GPU where mistakes would otherwise hide: streams do nothing until they are
waited for, new memory holds garbage, and every call needs the right context to be current.
"""

import ctypes
import functools
import hashlib
import itertools
import os
import random
import re
import subprocess
import tempfile
import threading
from pathlib import Path
from unittest import mock

import numpy as np

from graphbuild.backends.cuda import device
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.compiler import source_folder

HERE = Path(__file__).parent
CXX = os.environ.get("CXX", "g++")
FLAGS = ["-std=c++17", "-O2", "-shared", "-fPIC", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE"]
SANITIZE = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SANITIZE += ["--param=asan-stack=0"]  # AddressSanitizer does not know the fibers' stacks.
RACES = ["-O1", "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"]
FREE_BYTES = 640 << 20
FIELDS = "name major minor multiProcessorCount clockRate singleToDoublePrecisionPerfRatio"
FIELDS += " memoryClockRate memoryBusWidth sharedMemPerBlockOptin totalGlobalMem"
CARDS = {
    10 * card[1] + card[2]: dict(zip(FIELDS.split(), card, strict=True))
    for card in [
        (b"T4", 7, 5, 40, 1_590_000, 32, 5_001_000, 256, 65_536, 15 << 30),
        (b"A100", 8, 0, 108, 1_410_000, 2, 1_593_000, 5120, 166_912, 80 << 30),
        (b"L40S", 8, 9, 142, 2_520_000, 64, 9_001_000, 384, 101_376, 45 << 30),
        (b"H100", 9, 0, 132, 1_980_000, 2, 2_619_000, 5120, 232_448, 79 << 30),
    ]
}


def emulated_backend(memory=None, *, threads=16, **options):
    """The CUDA back end on a new emulated GPU, with the options of `EmulatedCuda`."""
    return CudaBackend(emulated_gpu(EmulatedCuda(**options)), memory, threads)


def emulated_gpu(cuda, index=0):
    with mock.patch.object(device, "kernel_image", return_value=b"emulated"):
        return EmulatedGpu(cuda, index)


def kernel_names(folder=None):
    text = "".join(path.read_text() for path in sorted((folder or source_folder()).glob("*.cu*")))
    return re.findall(r"^(?:[A-Z]+_)?KERNEL (\w+)", text, re.M)


def build_library(arch, checks, folder=None):
    """Compiles the kernels in `folder` for the CPU, unless that has been done before."""
    folder = folder or source_folder()
    files = [*sorted(folder.glob("*.cu*")), *sorted(HERE.glob("*.?pp"))]
    text = "".join(path.read_text() for path in files)
    flags = [*FLAGS, *checks, f"-D__CUDA_ARCH__={arch}0"]
    cache = Path(tempfile.gettempdir()) / f"graphbuild-emulator-{os.getuid()}"
    cache.mkdir(mode=0o700, exist_ok=True)
    library = cache / f"{hashlib.sha256(repr((text, CXX, flags)).encode()).hexdigest()[:20]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=cache) as work:
            names = " ".join(f"X({name})" for name in kernel_names(folder))
            source, built = Path(work, "source.h"), Path(work, "built.so")
            source.write_text(f'#include "kernels.cu"\n#define KERNELS(X) {names}\n')
            files = [f'-DSOURCE="{source}"', f"-I{folder}", HERE / "emulator.cpp"]
            if checks == RACES:  # Linked without the flag, so that the hooks are ours.
                kernels = Path(work, "kernels.o")
                subprocess.run([CXX, *flags, *files, "-c", "-o", kernels], check=True)
                flags, files = FLAGS, [kernels, HERE / "races.cpp"]
            subprocess.run([CXX, *flags, *files, "-o", built], check=True)
            built.replace(library)
    return library


@functools.cache
def load_library(arch, folder, races):
    sanitize = hasattr(ctypes.CDLL(None), "__asan_init")
    checks = RACES if races else SANITIZE if sanitize else []
    library = ctypes.CDLL(str(build_library(arch, checks, folder)))
    library.fence.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_bool
    library.sanitized = sanitize
    return library


class CudaError(RuntimeError):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class EmulatedCuda:
    """The part of `cupy.cuda.runtime` and `cupy.cuda.driver` that `device.Gpu` uses.

    `arch` is 75, 80 or 90. `seed` shuffles the threads. With `races`, a launch that has one fails.
    """

    hostAllocDefault, streamNonBlocking, memcpyDefault = 0, 1, 4
    eventBlockingSync, eventDisableTiming = 1, 2
    nvrtc_version, driver_version = (12, 9), 12090

    def __init__(self, arch=90, free_bytes=FREE_BYTES, folder=None, seed=0, races=False):
        self.runtime = self.driver = self.nvrtc = self
        self.library = load_library(arch, folder, races)
        self.arch, self.free_bytes, self.races = arch, free_bytes, races
        self._random = random.Random(seed)
        self.used = self.copied = 0
        self.launches, self._events, self._most_shared = [], {}, {}
        self._memory, self._pinned, self._streams, self._kernels = {}, {}, {}, {}
        self._contexts = {}  # Of each stream and allocation.
        self._handles = itertools.count(1)
        self._current = {}
        self._lock = threading.RLock()

    def getDeviceProperties(self, index):
        return CARDS[self.arch] | {"name": f"emulated sm_{self.arch}".encode()}

    def getVersion(self):
        return self.nvrtc_version

    def driverGetVersion(self):
        return self.driver_version

    def setDevice(self, index):
        self.ctxSetCurrent(1000 + index)

    def ctxGetCurrent(self):
        return self._current.get(threading.get_ident(), 0)

    def ctxSetCurrent(self, context):
        self._current[threading.get_ident()] = context

    def memGetInfo(self):
        return self.free_bytes - self.used, self.free_bytes

    def malloc(self, nbytes):
        with self._lock:
            if self.used + nbytes > self.free_bytes:
                raise CudaError(2, "cudaErrorMemoryAllocation: out of memory")
            self.used += nbytes
        block = np.full(nbytes + 256, 0xA5, np.uint8)
        self.library.fence(block.ctypes.data, block.nbytes, True)
        address = -(-block.ctypes.data // 256) * 256
        self._memory[address] = block
        return self._mine(address)

    def free(self, address):
        self._check(address)
        block = self._memory.pop(address)
        self.library.fence(block.ctypes.data, block.nbytes, False)
        block[:] = 0x5A
        with self._lock:
            self.used -= block.nbytes - 256

    def hostAlloc(self, nbytes, flags):
        block = np.empty(nbytes, np.uint8)
        self._pinned[block.ctypes.data] = block
        return block.ctypes.data

    def freeHost(self, address):
        del self._pinned[address]

    def streamCreateWithFlags(self, flags):
        assert flags == self.streamNonBlocking, "it would wait for the default stream"
        stream = next(self._handles)
        self._streams[stream] = []
        return self._mine(stream)

    def streamDestroy(self, stream):
        assert not self._streams.pop(stream), "a stream was dropped with work queued"

    def eventCreateWithFlags(self, flags):
        assert flags & self.eventBlockingSync, "a wait for it would spin"
        return self._mine(next(self._handles))

    def eventCreate(self):
        return self._mine(next(self._handles))

    def eventElapsedTime(self, start, end):
        return 1.0

    def eventDestroy(self, event):
        self._check(event)

    def eventRecord(self, event, stream):
        self._check(event), self._check(stream)
        self._events[event] = stream, len(self._streams[stream])

    def eventSynchronize(self, event):
        stream, count = self._events.pop(event)
        queued, self._streams[stream] = self._streams[stream][:count], self._streams[stream][count:]
        for work in queued:
            work()

    def enqueue(self, stream, work):
        self._check(stream)
        self._streams[stream].append(work)

    def memcpyAsync(self, to, source, nbytes, kind, stream):
        self.copied += nbytes
        self.enqueue(stream, lambda: ctypes.memmove(to, source, nbytes))

    def moduleLoadData(self, image):
        return self._mine(next(self._handles))

    def moduleGetFunction(self, module, name):
        self._check(module)
        sizes = (ctypes.c_int * 32)()
        count = self.library[f"sizes_{name}"](sizes)
        kernel = next(self._handles)
        self._kernels[kernel] = name, self.library[f"run_{name}"], sizes[:count]
        return kernel

    def funcSetAttribute(self, kernel, attribute, value):
        assert attribute == 8 and value <= CARDS[self.arch]["sharedMemPerBlockOptin"]
        self._most_shared[kernel] = value

    def launchKernel(
        self, kernel, blocks, gy, gz, threads, by, bz, shared, stream, pointers, extra
    ):
        assert 0 < blocks < 2**31 and (gy, gz, threads, by, bz) == (1, 1, 128, 1, 1)
        assert shared <= self._most_shared.get(kernel, 48 << 10)
        name, run, sizes = self._kernels[kernel]
        self.launches.append(name)
        addresses = (ctypes.c_void_p * len(sizes)).from_address(pointers)
        values = [
            ctypes.create_string_buffer(ctypes.string_at(address, size))
            for address, size in zip(addresses, sizes, strict=True)
        ]

        seed = self._random.getrandbits(31)

        def work():
            parameters = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            if not run(parameters, blocks, shared, seed) & 0xFF:
                raise CudaError(719, f"the threads of {name} went separate ways")
            if self.races and self.library.end_watch() & 0xFF:
                raise CudaError(719, f"{name} has a data race")

        self.enqueue(stream, work)

    def is_pinned(self, buffer):
        return buffer.owner.value in self._pinned

    def parameter_sizes(self, kernel):
        return self._kernels[kernel][2]

    def _mine(self, handle):
        assert self.ctxGetCurrent(), "no context is current"
        self._contexts[handle] = self.ctxGetCurrent()
        return handle

    def _check(self, handle):
        assert self._contexts[handle] == self.ctxGetCurrent(), "another context is current"


class EmulatedGpu(device.Gpu):
    """Checks arguments against each kernel's signature. Under AddressSanitizer, and from one
    thread, a kernel or a copy can touch only the buffers that it was given."""

    busy_blocks = 2  # They run one at a time.

    def __init__(self, cuda, index):
        super().__init__(cuda, index)
        self.cuda = cuda

    def copy(self, stream, to, source):
        on_device = [b for b in (to, source) if not self.cuda.is_pinned(b)]
        assert len(on_device) == 1, "a copy is asynchronous only to or from pinned memory"
        self._fence(stream, on_device, False)
        super().copy(stream, to, source)
        self._fence(stream, on_device, True)

    def launch(self, stream, name, threads, args, shared=0):
        self._fence(stream, args, False)
        for buffer in _buffers(args) if self.cuda.races else ():
            span = ctypes.c_void_p(buffer.address), ctypes.c_size_t(buffer.nbytes)
            watch = functools.partial(self.cuda.library.watch, *span)
            self._call(self.cuda.enqueue, stream.value, watch)
        super().launch(stream, name, threads, args, shared)
        self._fence(stream, args, True)
        sizes = [len(device.pack(arg)) for arg in args]
        assert sizes == self.cuda.parameter_sizes(self._kernels[name]), name

    def _fence(self, stream, args, closed):
        for arg in _buffers(args) if self.cuda.library.sanitized else ():
            work = functools.partial(self.cuda.library.fence, arg.address, arg.nbytes, closed)
            self._call(self.cuda.enqueue, stream.value, work)


def _buffers(args):
    for arg in args:
        if isinstance(arg, tuple):
            yield from _buffers(arg)
        elif isinstance(arg, device.Buffer):
            yield arg
