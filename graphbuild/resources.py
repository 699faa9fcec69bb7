"""Where a build works, and with what: a folder, a budget, an executor, a device and a clock."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from graphbuild.backends import open_backend
from graphbuild.budget import GPU_BASE, Budget, default_memory
from graphbuild.config import GraphBuilderConfig, memory_bytes
from graphbuild.errors import InputError
from graphbuild.execute import Executor, Threads, local_workers, open_executor
from graphbuild.execute.blas import single_threaded_blas
from graphbuild.limits import default_threads
from graphbuild.progress import log
from graphbuild.units import human_bytes


class Clock:
    """Seconds by stage: `with clock("read"): ...`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - started


@dataclass(frozen=True, eq=False)
class Site:
    folder: Path
    budget: Budget
    executor: Executor
    device: str  # As tasks ask for it.
    device_name: str
    on_gpu: bool  # Whether this process, and not only a worker, drives a GPU.
    clock: Clock

    @property
    def threads(self) -> Threads:
        """For the steps that stay in this process."""
        return Threads(self.budget.threads)

    def sized(self, nodes: int, dim: int, planes: int) -> "Site":
        """With as many threads as the budget allows, now that the input's size is known."""
        memory, wanted = self.budget.memory, self.executor.threads
        local = isinstance(self.executor, Threads)
        gpu = self.on_gpu or (not local and self.executor.map(_is_gpu, [self.device])[0])
        budget = Budget.plan(memory, wanted, gpu, nodes, dim, planes)
        if not local and budget.threads < wanted:
            raise InputError(
                f"A memory budget of {human_bytes(memory)} holds {budget.threads} of a worker's "
                f"{wanted} threads. Raise --memory, or start the workers with fewer threads."
            )
        executor = Threads(budget.threads) if local else self.executor
        return replace(self, budget=budget, executor=executor)


@contextmanager
def open_site(
    config: GraphBuilderConfig, folder: Path, witness: Callable[[], None] | None = None
) -> Iterator[Site]:
    """Refuses a missing GPU, a tiny budget or an unfit cluster before any input is read."""
    sharing = local_workers(config.workers, config.device) if config.scheduler == "local" else 1
    threads = config.threads or max(1, default_threads() // sharing)
    memory = memory_bytes(config.memory) or default_memory() // sharing
    # A budget that cannot hold a GPU's host side as well means the CPU, unless a GPU is asked for.
    device = "cpu" if config.device == "auto" and memory < 1.5 * GPU_BASE else config.device
    backend = open_backend(device) if config.scheduler is None else None
    on_gpu = backend is not None and backend.kind == "cuda"
    name = f"{backend.kind} ({backend.name})" if backend else f"{device} (Dask workers)"
    budget = Budget.plan(memory, threads, on_gpu)
    cluster = (config.scheduler, config.workers, budget.threads, device, folder, witness)
    with single_threaded_blas(), open_executor(*cluster) as executor:
        if executor.memory and executor.memory < memory:  # Dask would pause a worker for good.
            if config.memory:
                log.warning(
                    "The workers' own limit lowers the budget to %s.", human_bytes(executor.memory)
                )
            budget = Budget.plan(executor.memory, budget.threads, on_gpu)
        yield Site(folder, budget, executor, device, name, on_gpu, Clock())


def _is_gpu(device: str) -> bool:
    return open_backend(device).kind == "cuda"
