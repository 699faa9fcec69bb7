"""How fast this machine runs a back end's cycles. Only forecasts use this; plans never do."""

import time
from collections.abc import Callable

import numpy as np

from graphbuild.backends.protocol import Backend
from graphbuild.execute.threads import Threads
from graphbuild.metrics.cosine import COSINE

TRIES = 5


def cycles_per_second(backend: Backend, threads: Threads) -> float:
    """One thread's rate while all are busy, as the mean of an integer and a float kernel's."""
    rng, costs = np.random.default_rng(0), backend.costs
    codes = rng.integers(-20, 20, (4096, 48), np.int8)
    rows = rng.random((64, 256), np.float32)[np.arange(2048) % 64]

    def rate(cycles: float, work: Callable[[], object]) -> float:
        times = []
        for _ in range(TRIES):
            started = time.perf_counter()
            work()
            times.append(time.perf_counter() - started)
        return cycles / min(times)

    def probe(_: int) -> float:
        filtering = rate(
            4096 * 1024 * costs.pair(48), lambda: backend.assign_cells(codes, codes[:1024])
        )
        scaling = rate(len(rows) * costs.row(256) * 0.6, lambda: COSINE.rough_points(rows))
        return float(np.sqrt(filtering * scaling))

    return float(np.median(threads.map(probe, range(threads.slots))))
