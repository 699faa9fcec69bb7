"""One suite, for every back end and instruction set."""

import numpy as np
import pytest

from graphbuild import backends
from graphbuild.backends.cpu import CpuBackend, instruction_sets
from graphbuild.backends.cuda import gpu_count, open_cuda
from graphbuild.blocking import tasks
from graphbuild.budget import Budget
from graphbuild.neighbors import lists
from graphbuild.planning import survey
from tests.backends.cuda.emulator import emulated_backend
from tests.contract.foreign import TOOLS, ForeignBackend

NATIVE = instruction_sets()
FOREIGN = [name for name in TOOLS if "asan" in name or name[:4] not in str(NATIVE)]
CUDA = {"sm_80": {}, "sm_75-out-of-core": {"memory": 256 << 10, "arch": 75, "threads": 1}}


SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in (*FOREIGN, "sm_75-out-of-core")]


@pytest.fixture(scope="session", params=[*NATIVE, "sm_80", *SLOW, *["gpu"] * bool(gpu_count())])
def any_backend(request, tmp_path_factory):
    name = request.param
    if name in FOREIGN:
        return ForeignBackend(name, tmp_path_factory.mktemp(name))
    if name in CUDA:
        return emulated_backend(**CUDA[name])
    return open_cuda(0) if name == "gpu" else CpuBackend(name)


@pytest.fixture
def seeds(any_backend, monkeypatch):
    """Makes builds use each back end. Gives seeds: fewer of them where it is only emulated."""
    monkeypatch.setitem(backends._opened, "auto", any_backend)
    native = any_backend.name in NATIVE
    return lambda count: range(count if native else max(2, count // 3))


@pytest.fixture
def vary(monkeypatch):
    """Picks tile, cell and task sizes and what is in memory, so small inputs take every path."""
    hold = Budget.hold

    def pick(rng):
        cells, spilled = int(rng.choice([1, 3, 9])), rng.random() < 0.4
        monkeypatch.setattr(tasks, "GROUP_ROWS", int(rng.choice([33, 100, 2048])))
        monkeypatch.setattr(tasks, "SMALLEST_TASK", rng.choice([2e6, 2e8]))
        monkeypatch.setattr(tasks, "TASKS", 6)
        monkeypatch.setattr(lists, "ENTRIES", int(rng.choice([1500, 1 << 18])))
        monkeypatch.setattr(survey, "cell_count", lambda rows: int(np.clip(rows, 1, cells)))
        monkeypatch.setattr(
            Budget, "hold", (lambda _, table, leaving=0: table) if spilled else hold
        )
        return {"threads": int(rng.choice([1, 2, 5]))}

    return pick
