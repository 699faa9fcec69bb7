"""Runs tasks on the threads of this process."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from graphbuild.errors import starting_threads
from graphbuild.execute.cancel import Cancelled, listening, redoing
from graphbuild.execute.protocol import Result, Task
from graphbuild.progress import Progress

# Polars, once imported, makes Ctrl-C restart a wait instead of ending it. So no wait is longer.
WAIT_SECONDS = 0.2


class Threads:
    memory: int | None = None

    def __init__(self, slots: int) -> None:
        self.slots = self.threads = slots

    def limited(self, threads: int) -> "Threads":
        return Threads(max(1, min(self.threads, threads)))

    def map(
        self,
        run: Callable[[Task], Result],
        tasks: Sequence[Task],
        progress: Progress | None = None,
        costs: Sequence[float] | None = None,
    ) -> list[Result]:
        stop = threading.Event()

        def watched(task: Task, cost: float) -> Result:
            reported = 0.0

            def listen(done: float | None, edges: int) -> None:
                nonlocal reported
                if stop.is_set():
                    raise Cancelled
                gain = 0.0 if done is None else max(0.0, done - reported)
                reported += gain
                if progress:
                    progress.advance(gain * cost, edges)

            with listening(listen):
                result = redoing(run, task)
            listen(1.0, 0)
            return result

        shares = [1.0] * len(tasks) if costs is None else costs
        if len(tasks) <= 1:  # Starting a thread takes longer than a small call's task.
            return list(map(watched, tasks, shares))
        pool = ThreadPoolExecutor(self.slots, "graphbuild")
        try:
            with starting_threads():
                futures = [pool.submit(watched, *pair) for pair in zip(tasks, shares, strict=True)]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def as_completed(futures: Sequence[Any], poll: Callable[[], None] = lambda: None) -> Iterator[Any]:
    """Python's or Dask's futures as they end. `poll` is called before each short wait."""
    ended: SimpleQueue[Any] = SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    waiting = len(futures)
    while waiting:
        poll()
        with suppress(Empty):
            yield ended.get(timeout=WAIT_SECONDS)
            waiting -= 1
