"""What runs inside a Dask worker."""

import hashlib
import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import distributed

from graphbuild import version
from graphbuild.errors import GraphBuildError
from graphbuild.execute.cancel import Cancelled, listening, redoing

_loading = threading.Lock()


@dataclass(frozen=True)
class Job:
    """The function of one call of `map`, pickled. A worker loads it once for all its tasks."""

    version: str
    function: bytes | Path = field(repr=False)
    sha256: bytes
    threads: int  # The most of its tasks that a worker may run at once.


def run_task(job: Job, task: bytes) -> tuple[Any, int] | GraphBuildError:
    """The task's result and its edges. Our own errors are returned, so Dask does not retry them.

    The task comes pickled, because Dask would search a tuple or a list for keys.
    """
    worker, edges = distributed.get_worker(), 0
    key = worker.get_current_task()

    def listen(done: float | None, new_edges: int) -> None:
        nonlocal edges
        edges += new_edges
        # Dask cannot stop a thread, but marks a task that no client wants any more.
        if getattr(worker.state.tasks.get(key), "state", None) == "cancelled":
            raise Cancelled

    try:
        with _loading:
            run, free_threads = _load(job)
        with free_threads, listening(listen):
            return redoing(run, pickle.loads(task)), edges
    except Cancelled:
        _load.cache_clear()  # The client may have been killed, and never call `unload`.
        return GraphBuildError("Dask cancelled a task. The same command resumes.")
    except GraphBuildError as error:
        return error.with_traceback(None)


def unload(name: str, dask_worker: distributed.Worker) -> bool:
    """Drops the function, with the tables it maps. Says if the named job still has tasks here."""
    _load.cache_clear()
    tasks = dask_worker.state.tasks.values()
    return any(str(task.key).startswith(name) and task.state != "memory" for task in tasks)


def memory_limit(dask_worker: distributed.Worker) -> int:
    """Above this much, mapped pages included, Dask pauses or kills the worker. 0 is no limit."""
    manager = dask_worker.memory_manager
    return int((manager.memory_limit or 0) * (manager.memory_pause_fraction or 0.8))


@lru_cache(1)
def _load(job: Job) -> tuple[Callable[[Any], Any], threading.Semaphore]:
    """Repeats the checks made at the start of the build, for a worker that has joined since."""
    worker, own = f"The Dask worker {distributed.get_worker().address}", version.__version__
    if job.version != own:
        raise GraphBuildError(f"{worker} has graphbuild {own}, and this build {job.version}.")
    try:
        data = job.function.read_bytes() if isinstance(job.function, Path) else job.function
    except OSError as error:
        raise GraphBuildError(f"{worker} cannot read the scratch folder: {error}") from error
    if hashlib.sha256(data).digest() != job.sha256:
        raise OSError(f"{worker} read a damaged copy of its work from the scratch folder.")
    return pickle.loads(data), threading.Semaphore(job.threads)
