"""Tells whether two stored graphs have the same edges, in any order and in fixed memory."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq


def fingerprint(graph: Path) -> tuple[int, int]:
    """The number of edges and the sum of a hash of each pair, read with pyarrow alone."""
    count = total = 0
    for part in (graph / "edges").iterdir():
        for batch in pq.ParquetFile(part).iter_batches(columns=["src", "dst"]):
            keys = np.zeros(len(batch), np.uint64)
            for column in (*batch.columns, *batch.columns):
                keys += column.to_numpy().astype(np.uint64)
                keys *= np.uint64(0x9E3779B97F4A7C15)
                keys ^= keys >> np.uint64(29)
            count, total = count + len(keys), total + int(keys.sum())
    return count, total % 2**64
