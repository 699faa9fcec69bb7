"""Stand-ins for the benchmarks' data sets, of a few hundred rows each."""

from functools import partial

import numpy as np

from benchmarks.datasets import DATASETS, Dataset


def rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, 8)).astype(np.float32)


SETS = {
    name: Dataset(name, partial(rows, 400 + 20 * number), 0.85, shard_count=2)
    for number, name in enumerate(DATASETS)
}


def texts() -> list[str]:
    words = np.random.default_rng(0).zipf(1.2, (300, 4)) % 5000
    return [" ".join(f"w{word}" for word in line) for line in words]


TEXTS = dict.fromkeys(("lines", "documents", "glosses"), texts)
