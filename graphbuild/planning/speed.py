"""How fast this machine runs the cycles of blocking/costs.py. Only forecasts ask, never plans."""

import time
from collections.abc import Callable

import numpy as np

from graphbuild.blocking import costs
from graphbuild.blocking.centroids import nearest
from graphbuild.execute.threads import Threads
from graphbuild.vectors.units import unit_rows

TRIES = 5


def cycles_per_second(threads: Threads) -> float:
    """Of one thread while all are busy: the geometric mean of an integer and a float kernel's."""
    rng = np.random.default_rng(0)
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
        filtering = rate(4096 * 1024 * costs.pair(48), lambda: nearest(codes, codes[:1024]))
        scaling = rate(len(rows) * costs.row(256) * 0.6, lambda: unit_rows(rows))
        return float(np.sqrt(filtering * scaling))

    return float(np.median(threads.map(probe, range(threads.slots))))
