"""Runs each task as one future on a Dask cluster.

Short tasks are not batched by hand, as that saves 5% of a build's time or less.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import distributed

from graphbuild.errors import GraphBuildError
from graphbuild.execute import worker
from graphbuild.execute.protocol import Result, Task
from graphbuild.execute.threads import as_completed
from graphbuild.progress import Progress
from graphbuild.version import __version__

RETRIES = 2
STOP_SECONDS = 10.0


@dataclass
class DaskExecutor:
    client: distributed.Client
    shared: Path | None  # A folder that the workers see too.
    poll: Callable[[], None]  # Replaces dead workers, and raises if none is left for long.
    slots: int
    threads: int
    memory: int | None

    def limited(self, threads: int) -> "DaskExecutor":
        threads = max(1, min(self.threads, threads))
        return replace(self, slots=max(1, self.slots * threads // self.threads), threads=threads)

    def map(
        self,
        run: Callable[[Task], Result],
        tasks: Sequence[Task],
        progress: Progress | None = None,
        costs: Sequence[float] | None = None,
    ) -> list[Result]:
        results: list[Any] = [None] * len(tasks)
        with explaining_lost_scheduler(self.client), self._submitted(run, tasks) as futures:
            for future in as_completed(list(futures), self.poll):
                results[futures[future]], edges = self._result(future)
                future.release()  # Dask would otherwise run it again if its worker died.
                if progress:
                    progress.advance(1 if costs is None else costs[futures[future]], edges)
        return results

    @contextmanager
    def _submitted(self, run: object, tasks: Sequence[Any]) -> Iterator[dict[Any, int]]:
        """Each task's future, with the task's number. `run` travels through a shared file."""
        name, data = f"graphbuild_{secrets.token_hex(6)}", cloudpickle.dumps(run)
        path, futures = self.shared and self.shared / f"{name}.pickle", {}
        job = worker.Job(__version__, path or data, hashlib.sha256(data).digest(), self.threads)
        try:
            if path:
                path.write_bytes(data)
            del data
            for number, task in enumerate(map(cloudpickle.dumps, tasks)):
                options = {"key": f"{name}-{number}", "priority": -number, "retries": RETRIES}
                futures[self.client.submit(worker.run_task, job, task, **options)] = number
            yield futures
        finally:
            for future in futures:
                future.release()
            # The caller is about to delete the files that cancelled tasks may still be writing.
            deadline = time.monotonic() + STOP_SECONDS
            while any(ask_workers(self.client, worker.unload, name)):
                if time.monotonic() > deadline:
                    break
                time.sleep(0.02)
            if path:
                path.unlink(missing_ok=True)

    def _result(self, future: distributed.Future) -> tuple[Any, int]:
        while True:
            try:
                outcome = future.result(timeout=2)
            except distributed.TimeoutError:  # Its worker died with the result, so it runs again.
                self.poll()
                continue
            except distributed.KilledWorker as error:
                raise GraphBuildError(
                    "One task has killed several Dask workers, the last "
                    f"{error.last_worker.address}. Their logs say why; if they ran out of memory, "
                    "lower --memory. The same command resumes."
                ) from error
            if isinstance(outcome, GraphBuildError):
                raise outcome
            return outcome


def ask_workers(client: distributed.Client, function: Callable[..., Any], *args: Any) -> list[Any]:
    """Calls `function` on every worker, and returns the answers that come soon."""
    if client.status == "running":
        with suppress(Exception):
            return list(client.run(function, *args, on_error="ignore", callback_timeout=5).values())
    return []


@contextmanager
def explaining_lost_scheduler(client: distributed.Client) -> Iterator[None]:
    """A client that has lost its scheduler fails in many ways, depending on the call it was in."""
    try:
        yield
    except Exception as error:
        lost = isinstance(error, distributed.comm.CommClosedError | CancelledError)
        if client.status == "running" and not lost:
            raise
        raise GraphBuildError(
            "The Dask scheduler is gone, or has cancelled the work. The same command resumes."
        ) from error
