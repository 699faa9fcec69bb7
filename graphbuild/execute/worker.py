"""What runs inside a Dask worker: a few tasks at a time, with a function that it loads once."""

import gc
import hashlib
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import distributed

import graphbuild
from graphbuild.errors import GraphBuildError
from graphbuild.execute.pulse import Cancelled, listening

BATCH_SECONDS = 0.5  # A batch starts no further task after this long.
REPORT_SECONDS = 0.5
IDLE_SECONDS = 30.0  # A function whose client has gone silent is dropped after this long.


@dataclass(frozen=True)
class Job:
    """One call of `map`. Its pickled function is at hand if small, and else in a shared file."""

    name: str  # Also the topic of its progress events.
    version: str
    function: bytes | Path = field(repr=False)
    sha256: str


@dataclass
class Outcome:
    """Of a batch: the result and the edges of each task that ran, and then perhaps an error."""

    results: list[tuple[Any, int]] = field(default_factory=list)
    seconds: float = 0.0
    error: Exception | None = None
    traceback: str = ""


class _Loaded:
    def __init__(self) -> None:
        self.run: Callable[[Any], Any] | None = None
        self.loading = threading.Lock()
        self.users = 0
        self.stopped = False
        self.expiry: threading.Timer | None = None


_jobs: dict[str, _Loaded] = {}
_lock = threading.Lock()


def run_batch(job: Job, batch: bytes) -> Outcome:
    """`batch` is a pickled list of (index, task); as bytes, Dask does not search it for keys."""
    outcome, worker = Outcome(), distributed.get_worker()
    key = worker.get_current_task()
    index = edges = 0
    share, reported = 0.0, time.monotonic()

    def listen(done: float | None, new_edges: int) -> None:
        nonlocal share, edges, reported
        # Dask cannot stop a thread, but marks a task that no client wants any more.
        if loaded.stopped or getattr(worker.state.tasks.get(key), "state", None) == "cancelled":
            raise Cancelled
        share, edges = max(share, done or 0.0), edges + new_edges
        if time.monotonic() - reported > REPORT_SECONDS:
            reported = time.monotonic()
            worker.log_event(job.name, (index, float(share), int(edges)))

    try:
        with _using(job) as loaded, listening(listen):
            start = time.monotonic()
            for index, task in pickle.loads(batch):  # noqa: B007
                share, edges = 0.0, 0
                listen(None, 0)
                assert loaded.run
                result = loaded.run(task)
                outcome.results.append((result, edges))
                outcome.seconds = time.monotonic() - start
                if outcome.seconds > BATCH_SECONDS:
                    break
    except Cancelled:
        pass
    except Exception as error:
        outcome.error = _portable(error)
        outcome.traceback = f"On the worker {worker.address}:\n{traceback.format_exc()}"
    return outcome


def release(name: str) -> int:
    """Stops a job and drops its function, with the tables it maps. Returns its running batches."""
    with _lock:
        loaded = _jobs.get(name)
        if loaded is None:
            return 0
        loaded.stopped = True
        if loaded.expiry:
            loaded.expiry.cancel()
        if not loaded.users:
            del _jobs[name]
        return loaded.users


def memory_limit(dask_worker: distributed.Worker) -> int | None:
    """Above this much, mapped pages included, Dask pauses or kills the worker."""
    manager = dask_worker.memory_manager
    return (
        int(manager.memory_limit * (manager.memory_pause_fraction or 0.8))
        if manager.memory_limit
        else None
    )


def collect() -> None:
    gc.collect()


@contextmanager
def _using(job: Job) -> Iterator[_Loaded]:
    with _lock:
        if job.name not in _jobs:
            # An idle job that was not released is most likely a killed client's.
            for name in [name for name, other in _jobs.items() if not other.users]:
                _drop_if_idle(name)
        loaded = _jobs.setdefault(job.name, _Loaded())
        loaded.users += 1
        if loaded.expiry:
            loaded.expiry.cancel()
    try:
        with loaded.loading:
            if loaded.run is None:
                loaded.run = _load(job)
        yield loaded
    finally:
        with _lock:
            loaded.users -= 1
            if not loaded.users:
                loaded.expiry = threading.Timer(IDLE_SECONDS, _expire, [job.name])
                loaded.expiry.daemon = True
                loaded.expiry.start()


def _expire(name: str) -> None:
    with _lock:
        _drop_if_idle(name)


def _drop_if_idle(name: str) -> None:
    if name in _jobs and not _jobs[name].users:
        del _jobs[name]


def _load(job: Job) -> Callable[[Any], Any]:
    """Repeats the checks made at the start, for a worker that has joined since."""
    worker = f"The Dask worker {distributed.get_worker().address}"
    if job.version != graphbuild.__version__:
        raise GraphBuildError(
            f"{worker} has graphbuild {graphbuild.__version__}, and this build {job.version}."
        )
    try:
        data = job.function.read_bytes() if isinstance(job.function, Path) else job.function
    except OSError as error:
        raise GraphBuildError(f"{worker} cannot read the scratch folder: {error}") from error
    if hashlib.sha256(data).hexdigest() != job.sha256:
        raise OSError(f"{worker} read a damaged copy of its work from the scratch folder.")
    return pickle.loads(data)


def _portable(error: Exception) -> Exception:
    """A copy, which keeps no frame alive; or its text, if it does not survive pickling."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
