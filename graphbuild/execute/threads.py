"""Runs tasks on the threads of this process."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue

from graphbuild.errors import starting_threads
from graphbuild.execute.protocol import Result, Task
from graphbuild.execute.pulse import Cancelled, listening
from graphbuild.progress import Progress

# Polars, once imported, makes Ctrl-C restart a wait instead of ending it. So no wait is longer.
WAIT_SECONDS = 0.2


class Threads:
    memory: int | None = None

    def __init__(self, slots: int) -> None:
        self.slots = self.threads = slots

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
                result = run(task)
            listen(1.0, 0)
            return result

        pool = ThreadPoolExecutor(self.slots, "graphbuild")
        try:
            shares = [1.0] * len(tasks) if costs is None else costs
            with starting_threads():
                futures = [pool.submit(watched, *pair) for pair in zip(tasks, shares, strict=True)]
            ended: SimpleQueue[Future[Result]] = SimpleQueue()
            for future in futures:
                future.add_done_callback(ended.put)
            for _ in futures:
                _next(ended).result()
            return [future.result() for future in futures]
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _next(ended: SimpleQueue[Result]) -> Result:
    while True:
        with suppress(Empty):
            return ended.get(timeout=WAIT_SECONDS)
