"""One suite, for every back end and instruction set."""

from functools import partial

import pytest

from graphbuild.backends.cpu import CpuBackend, instruction_sets
from graphbuild.backends.cuda import gpu_count, open_cuda
from graphbuild.tuning import Tuning
from tests.backends.cuda.emulator import emulated_backend
from tests.contract.foreign import TOOLS, ForeignBackend

NATIVE = instruction_sets()
ON_HARDWARE = {"neon-qemu": "neon", "avx512-simde": "avx512vnni"}
FOREIGN = [name for name in TOOLS if ON_HARDWARE.get(name) not in NATIVE]
CUDA = {"sm_90": {}, "sm_75-out-of-core": {"memory": 256 << 10, "arch": 75, "threads": 1}}


OTHERS = (*NATIVE[1:], *FOREIGN, "sm_75-out-of-core")
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in OTHERS]


@pytest.fixture(scope="session", params=[NATIVE[0], "sm_90", *SLOW, *["gpu"] * bool(gpu_count())])
def any_backend(request, tmp_path_factory):
    name = request.param
    if name in FOREIGN:
        return ForeignBackend(name, tmp_path_factory.mktemp(name))
    if name in CUDA:
        return emulated_backend(**CUDA[name])
    return open_cuda(0) if name == "gpu" else CpuBackend(name)


@pytest.fixture
def build_rows(build_rows, any_backend):
    return partial(build_rows, backend=any_backend)


@pytest.fixture
def seeds(any_backend):
    """Gives seeds: fewer of them where the back end is only emulated."""
    native = any_backend.name in NATIVE
    return lambda count: range(count if native else max(2, count // 3))


@pytest.fixture
def vary():
    """Picks tile, cell and task sizes and what is in memory, so small inputs take every path."""

    def pick(rng):
        tuning = Tuning(
            cells=int(rng.choice([1, 3, 9])),
            coarse=rng.random() < 0.5,
            code_width=int(rng.choice([0, 16])),
            fine=rng.random() < 0.5,
            early_keys=int(rng.choice([1, 4, 16])),
            family=rng.choice(["hyperplane", "cross-polytope", None]),
            map_tables=rng.random() >= 0.4,
            group_rows=int(rng.choice([33, 100, 2048])),
            smallest_task=rng.choice([2e6, 2e8]),
            tasks=6,
            list_entries=int(rng.choice([1500, 1 << 18])),
            swept_bytes=int(rng.choice([0, 1 << 30])),
            lot_pairs=int(rng.choice([300, 1 << 20])),
        )
        return {"threads": int(rng.choice([1, 2, 5])), "tuning": tuning}

    return pick
