"""The emulator against independent descriptions of the hardware and of CuPy."""

import ctypes
import gc
import inspect
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from graphbuild.backends.cuda import device, gpu_count
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.compiler import source_folder
from graphbuild.backends.cuda.selfcheck import check
from graphbuild.backends.cuda.stream import Stream
from graphbuild.errors import GraphBuildError
from tests.backends.cuda.emulator import CXX, EmulatedCuda, emulated_gpu, kernel_names
from tests.backends.cuda.planting import plant, with_bugs

PROBES = """
KERNEL small(const int* a, const int* b, int* c) {
  if (warp_index() == 0) mma_m8n8k16(c[2 * lane()], c[2 * lane() + 1], a[lane()], b[lane()]);
}
KERNEL large(const int* a, const int* b, int* c) {
  if (warp_index()) return;
  a += 4 * lane(), b += 2 * lane(), c += 4 * lane();
  mma_m16n8k32(c[0], c[1], c[2], c[3], a[0], a[1], a[2], a[3], b[0], b[1]);
}
KERNEL count_atomically(int* counter) { atomicAdd(counter, 1); }
KERNEL count_plainly(int* counter) {
  if (lane() == 0) ++*counter;
}
KERNEL pass_on(int* values, i64 barrier) {
  if (warp_index()) return;
  values[lane()] = lane();
  if (barrier) __syncwarp();
  values[32 + lane()] = values[31 - lane()];
}
KERNEL diverge(i64 lanes) {
  if (lane() < lanes) __syncwarp();
}
"""

# Prints, for A, B and C, the column-major place of each lane's values in turn.
LAYOUTS = """
#include <cstdio>
#include <cute/atom/mma_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
template <class Layout> void show(Layout layout) {
  for (int lane = 0; lane < 32; ++lane)
    for (int v = 0; v < cute::size<1>(layout); ++v) printf("%d ", int(layout(lane, v)));
  puts("");
}
template <class Instruction> void show() {
  using Traits = cute::MMA_Traits<Instruction>;
  show(typename Traits::ALayout{}), show(typename Traits::BLayout{});
  show(typename Traits::CLayout{});
}
int main() { show<cute::SM75_8x8x16_S32S8S8S32_TN>(), show<cute::SM80_16x8x32_S32S8S8S32_TN>(); }
"""


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    (folder / "kernels.cu").write_text(f'#include "{source_folder() / "ptx.cuh"}"\n{PROBES}')
    return folder


@pytest.fixture(scope="module")
def stream(probes):
    return Stream(emulated_gpu(EmulatedCuda(folder=probes)), 1 << 16)


def installed_folder(header):
    found = [path for root in sys.path for path in Path(root).glob(header)]
    return found[0] if found else pytest.skip(f"no installed package has {header}")


def test_emulated_tensor_cores_lay_out_their_fragments_as_cutlass_does(stream, tmp_path):
    includes = ["cutlass_library/source/include"]
    includes += [f"nvidia/cuda_{part}/include" for part in ("runtime", "nvcc", "cccl")]
    command = [CXX, "-std=c++17", *(f"-I{installed_folder(name)}" for name in includes)]
    subprocess.run(
        [*command, "-xc++", "-", "-o", tmp_path / "a"], input=LAYOUTS.encode(), check=True
    )
    lines = subprocess.check_output(tmp_path / "a", text=True).splitlines()
    layouts = (np.array(line.split(), int) for line in lines)
    rng = np.random.default_rng(0)
    for kernel, m, k in (("small", 8, 16), ("large", 16, 32)):
        a, b = (rng.integers(-128, 128, (rows, k), dtype=np.int8) for rows in (m, 8))
        c = rng.integers(1000, size=(m, 8), dtype=np.int32)
        places = [next(layouts) for _ in "abc"]
        buffers = [stream.upload(x.T.ravel()[p]) for x, p in zip((a, b, c), places, strict=True)]
        stream.launch(kernel, 32, *buffers)
        product = c + a.astype(int) @ b.astype(int).T
        found = stream.download(buffers[2], np.int32, c.size)
        assert np.array_equal(found, product.T.ravel()[places[2]])


def test_a_warp_whose_lanes_part_ways_is_caught(stream):
    stream.launch("diverge", 32, 31)
    with pytest.raises(GraphBuildError, match="separate ways"):
        stream.wait()
    stream.launch("diverge", 32, 32)
    stream.wait()


def test_the_seed_shuffles_the_lanes_so_a_missing_barrier_shows(probes):
    def passed_on(seed, barrier):
        stream = Stream(emulated_gpu(EmulatedCuda(folder=probes, seed=seed)), 1 << 16)
        stream.launch("pass_on", 32, values := stream.upload(np.zeros(64, np.int32)), barrier)
        return tuple(stream.download(values, np.int32, 32, 32))

    assert {passed_on(seed, 1) for seed in range(3)} == {tuple(range(31, -1, -1))}
    assert len({passed_on(seed, 0) for seed in (0, 0, 1, 2)}) == 3


@pytest.mark.parametrize(
    ("sound", "racy"), [(["count_atomically"], ["count_plainly"]), (["pass_on", 1], ["pass_on", 0])]
)
def test_a_plain_counter_and_a_missing_barrier_are_races(probes, sound, racy):
    stream = Stream(emulated_gpu(EmulatedCuda(folder=probes, races=True)), 1 << 16)
    values = stream.upload(np.zeros(64, np.int32))
    stream.launch(sound[0], 128, values, *sound[1:])
    stream.wait()
    stream.launch(racy[0], 128, values, *racy[1:])
    with pytest.raises(GraphBuildError, match=f"{racy[0]} has a data race"):
        stream.wait()


@pytest.mark.slow
def test_no_kernel_has_a_race_until_one_is_planted(tmp_path):
    bugs = [
        ("warp.cuh", "atomicAdd(counter, count)", "(*counter += count) - count", "filter"),
        ("meet.cuh", "__syncwarp()", "void()", "trim"),
        ("tile.cuh", "STAGES - 1 - last", "last", "hash_codes"),
        ("shortlists.cuh", "peek(list + middle)", "list[middle]", "offer_tiles"),
    ]
    emulated = EmulatedCuda(folder=with_bugs(bugs, tmp_path), races=True)
    check(CudaBackend(emulated_gpu(emulated)))
    assert set(emulated.launches) == set(kernel_names())
    for number, (*_, kernel) in enumerate(bugs):
        plant(emulated, number)
        with pytest.raises(GraphBuildError, match=rf"{kernel}\w* has a data race"):
            check(CudaBackend(emulated_gpu(emulated)))


class Rehearsal:
    """One of CuPy's modules. Each kind of call goes first to CuPy, and then to the emulator.

    With no driver CuPy converts the arguments, or raises TypeError, and then raises RuntimeError.
    """

    def __init__(self, real, emulated):
        self.real, self.emulated, self.tried = real, emulated, set()

    def __getattr__(self, name):
        real, emulated = getattr(self.real, name), getattr(self.emulated, name)
        if not callable(emulated):
            assert real == emulated, name
            self.tried.add((name,))
            return real

        def call(*args):
            kind = name, *map(type, args)
            if kind not in self.tried:
                self.tried.add(kind)
                if name == "driverGetVersion":  # The one call that answers with no driver.
                    assert real() == 0
                else:
                    with pytest.raises(RuntimeError):
                        real(*args)
            return emulated(*args)

        return call


@pytest.mark.skipif(bool(find_library("cuda") or gpu_count()), reason="the real calls would run")
def test_cupy_accepts_every_call_that_the_stand_in_gets(tmp_path, monkeypatch):
    cuda, emulated = pytest.importorskip("cupy.cuda"), EmulatedCuda()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(device.Gpu, "busy_blocks", 2)
    modules = {name: Rehearsal(getattr(cuda, name), emulated) for name in ("runtime", "driver")}
    backend = CudaBackend(device.Gpu(SimpleNamespace(**modules, nvrtc=cuda.nvrtc), 0))
    with ThreadPoolExecutor(1) as pool:  # A thread with no context, and streams that are freed.
        pool.submit(check, CudaBackend(backend.gpu)).result()
    gc.collect()
    used = re.findall(r"(runtime|driver)\.(\w+)", inspect.getsource(device))
    assert {(name, kind[0]) for name in modules for kind in modules[name].tried} == set(used)
    refuse = mock.Mock(side_effect=cuda.runtime.CUDARuntimeError(2))
    with mock.patch.object(emulated, "malloc", refuse), pytest.raises(device.GpuFullError) as full:
        backend.gpu.allocate(1)
    assert "cudaErrorMemoryAllocation" in str(full.value.__cause__)


@pytest.fixture(scope="module")
def sanitized():
    """The environment of a process whose emulator is built with ASan and UBSan."""
    runtime = subprocess.check_output([CXX, "-print-file-name=libasan.so"], text=True).strip()
    if not os.path.isabs(runtime) or hasattr(ctypes.CDLL(None), "__asan_init"):
        pytest.skip("no AddressSanitizer")
    options = {"ASAN_OPTIONS": "detect_leaks=0", "PYTHONPATH": os.pathsep.join(sys.path)}
    return os.environ | options | {"LD_PRELOAD": f"{runtime} libstdc++.so.6"}


def run_script(script, env):
    start = "import numpy as np\nfrom tests.backends.cuda.emulator import emulated_backend\n"
    return subprocess.run(
        [sys.executable, "-c", start + script], env=env, capture_output=True, text=True
    )


@pytest.mark.slow
def test_no_kernel_strays_from_its_buffers_or_misaligns_a_load(sanitized):
    script = """
from graphbuild.backends.cuda.selfcheck import check
launched = set()
for memory in (None, 400_000):
    backend = emulated_backend(memory, threads=1)
    check(backend)
    launched.update(backend.gpu.cuda.launches)
print(*launched)
"""
    done = run_script(script, sanitized)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == set(kernel_names())


@pytest.mark.parametrize(
    ("access", "launch"),
    [
        ("WRITE", "stream.scan(ten, 10)"),  # With no room for the total.
        ("READ", "stream.launch('square_codes', 6, ten, 6, 1, 1, stream.scratch(24))"),
    ],
)
@pytest.mark.slow
def test_the_sanitizer_sees_an_access_just_past_a_buffer(sanitized, access, launch):
    script = f"""
from graphbuild.backends.cuda.stream import Stream
stream = Stream(emulated_backend().gpu, 4096)
ten = stream.upload(np.ones(10, np.int32))
{launch}
stream.wait()
"""
    report = run_script(script, sanitized).stderr
    assert "use-after-poison" in report and f"{access} of size" in report
