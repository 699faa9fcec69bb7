"""Runs tasks on the workers of a Dask cluster.

Only a few batches are with the scheduler at a time, and each is let go as soon as its results are
here. So tasks start in order, and Dask has no finished work to redo when a worker dies.
"""

import hashlib
import heapq
import queue
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cloudpickle
import distributed

from graphbuild import __version__
from graphbuild.errors import GraphBuildError
from graphbuild.execute import worker
from graphbuild.execute.protocol import Result, Task
from graphbuild.progress import Progress, log

ATTEMPTS = 3
WORKER_PATIENCE = 120.0  # Seconds to wait for a cluster that has no workers.
STOP_SECONDS = 10.0
_INLINE_BYTES = 16 << 10
_POLL_SECONDS = 0.5


class DaskExecutor:
    def __init__(
        self, client: distributed.Client, shared: Path | None, revive: Callable[[], None]
    ) -> None:
        self._client, self._shared, self._revive = client, shared, revive
        threads = list(client.nthreads().values()) or [1]
        self.slots, self.threads = sum(threads), max(threads)
        self.memory = min(filter(None, tell_workers(client, worker.memory_limit)), default=None)

    def map(
        self,
        run: Callable[[Task], Result],
        tasks: Sequence[Task],
        progress: Progress | None = None,
        costs: Sequence[float] | None = None,
    ) -> list[Result]:
        if not len(tasks):
            return []
        with self._job(run) as job, explaining_lost_scheduler(self._client):
            shares = [1.0] * len(tasks) if costs is None else costs
            return _Dispatch(self._client, job, tasks, shares, progress).run(self._revive)

    @contextmanager
    def _job(self, run: Callable[[Task], Result]) -> Iterator[worker.Job]:
        name, data = f"graphbuild-{secrets.token_hex(6)}", cloudpickle.dumps(run)
        digest = hashlib.sha256(data).hexdigest()
        if self._shared is None or len(data) <= _INLINE_BYTES:
            yield worker.Job(name, __version__, data, digest)
            return
        path = self._shared / f"{name}.pickle"
        try:
            path.write_bytes(data)
            del data
            yield worker.Job(name, __version__, path, digest)
        finally:
            path.unlink(missing_ok=True)


class _Dispatch:
    """One call of `map`."""

    def __init__(
        self,
        client: distributed.Client,
        job: worker.Job,
        tasks: Sequence[Any],
        costs: Sequence[float],
        progress: Progress | None,
    ) -> None:
        self._client, self._job, self._tasks, self._costs = client, job, tasks, costs
        self._progress = progress
        self._waiting = list(range(len(tasks)))  # A heap.
        self._running: dict[distributed.Future, list[int]] = {}
        self._results: dict[int, Any] = {}
        self._failures: Counter[int] = Counter()
        self._shown: dict[int, tuple[float, int]] = {}
        self._news: queue.SimpleQueue[Any] = queue.SimpleQueue()  # Futures, and progress events.
        self._seconds = 0.0  # Spent on the tasks that have results.
        self._slots = 1
        self._submitted = 0

    def run(self, revive: Callable[[], None]) -> list[Any]:
        self._client.subscribe_topic(self._job.name, lambda event: self._news.put(event[1]))
        polled, alone_since = 0.0, None
        try:
            while len(self._results) < len(self._tasks):
                if (now := time.monotonic()) - polled > _POLL_SECONDS:
                    revive()
                    polled, self._slots = now, sum(self._client.nthreads().values())
                    alone_since = None if self._slots else _wait_alone(alone_since, now)
                # Each thread has one batch to run and one at hand, until few tasks are left.
                ahead = 2 if len(self._waiting) > self._slots else 1
                while self._waiting and len(self._running) < ahead * self._slots:
                    self._submit()
                with suppress(queue.Empty):
                    news = self._news.get(timeout=_POLL_SECONDS)
                    if isinstance(news, distributed.Future):
                        self._collect(news)
                    else:
                        self._show(*news)
            return [self._results[index] for index in range(len(self._tasks))]
        finally:
            self._stop()

    def _submit(self) -> None:
        """Dask spends milliseconds on a call, so short tasks go together."""
        pace = len(self._results) / max(self._seconds, 1e-6)
        size = min(pace * worker.BATCH_SECONDS / 2, len(self._waiting) / (4 * self._slots), 1000)
        batch = [heapq.heappop(self._waiting) for _ in range(max(1, int(size)))]
        self._submitted += 1
        future = self._client.submit(
            worker.run_batch,
            self._job,
            cloudpickle.dumps([(index, self._tasks[index]) for index in batch]),
            key=f"{self._job.name}-{self._submitted}",
            priority=-batch[0],
        )
        self._running[future] = batch
        future.add_done_callback(self._news.put)

    def _collect(self, future: distributed.Future) -> None:
        try:
            outcome: worker.Outcome = future.result(timeout=2)
        except distributed.TimeoutError:  # Its worker died with the result, so it runs again.
            self._news.put(future)
            return
        except distributed.KilledWorker as error:
            raise GraphBuildError(
                f"One task has killed several Dask workers, the last {error.last_worker.address}. "
                "Their logs say why; if they ran out of memory, lower --memory. "
                "The same command resumes."
            ) from error
        batch = self._running.pop(future)
        future.release()
        self._seconds += outcome.seconds
        for index, (result, edges) in zip(batch, outcome.results, strict=False):
            self._show(index, 1.0, edges)
            self._results[index] = result
            del self._shown[index]
        rest = batch[len(outcome.results) :]
        if error_ := outcome.error:
            self._failures[rest[0]] += 1
            if isinstance(error_, GraphBuildError) or self._failures[rest[0]] >= ATTEMPTS:
                raise error_ from RuntimeError(outcome.traceback)
            log.warning("A task failed (%s: %s); trying again.", type(error_).__name__, error_)
        for index in rest:
            heapq.heappush(self._waiting, index)

    def _show(self, index: int, share: float, edges: int) -> None:
        """Reports are totals, so a task that runs again is not counted again."""
        if index in self._results:
            return
        old_share, old_edges = self._shown.get(index, (0.0, 0))
        share, edges = self._shown[index] = max(share, old_share), max(edges, old_edges)
        if self._progress:
            self._progress.advance((share - old_share) * self._costs[index], edges - old_edges)

    def _stop(self) -> None:
        """Waits a little for running tasks, because the caller is about to delete their files."""
        with suppress(Exception):
            self._client.unsubscribe_topic(self._job.name)
        for future in self._running:
            future.release()
        deadline = time.monotonic() + STOP_SECONDS
        while any(tell_workers(self._client, worker.release, self._job.name)):
            if time.monotonic() > deadline:
                break
            time.sleep(0.05)


def tell_workers(
    client: distributed.Client, function: Callable[..., Any], *values: Any
) -> list[Any]:
    """The answers of the workers that answer soon."""
    if client.status == "running":
        with suppress(Exception):
            answers = client.run(function, *values, on_error="ignore", callback_timeout=5)
            return list(answers.values())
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


def _wait_alone(since: float | None, now: float) -> float:
    if since is None:
        log.warning("No Dask worker is left; waiting up to %.0f s for one.", WORKER_PATIENCE)
        return now
    if now - since > WORKER_PATIENCE:
        raise GraphBuildError("No Dask worker is left. Start some, and run the same command again.")
    return since
