"""Tells whether two stored graphs have the same edges, in any order and in fixed memory."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq


def fingerprint(graph: Path) -> tuple[int, int]:
    """The number of edges and the sum of a hash of each pair, read with pyarrow alone."""
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(_of_part, (graph / "edges").iterdir()))
    return sum(count for count, _ in parts), sum(total for _, total in parts) % 2**64


def _of_part(part: Path) -> tuple[int, int]:
    count = total = 0
    for batch in pq.ParquetFile(part).iter_batches(columns=["src", "dst"], use_threads=False):
        keys = np.zeros(len(batch), np.uint64)
        for column in (*batch.columns, *batch.columns):
            keys += column.to_numpy().astype(np.uint64)
            keys *= np.uint64(0x9E3779B97F4A7C15)
            keys ^= keys >> np.uint64(29)
        count, total = count + len(keys), total + int(keys.sum())
    return count, total
