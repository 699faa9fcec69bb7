"""Holds a stored graph against float64 NumPy, for a sample of its nodes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

TIE = 1e-12


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float64)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, np.nan)  # NaN reaches no threshold.


class Truth:
    """The float64 neighbours of `count` random nodes, each pair as node * N + neighbour."""

    def __init__(self, vectors: np.ndarray, threshold: float, count: int = 1000) -> None:
        self.size = len(vectors)
        self.nodes = np.random.default_rng(0).permutation(self.size)[:count]
        chosen, keys, weights = _unit(vectors[self.nodes]), [], []
        for start in range(0, self.size, 8192):
            scores = chosen @ _unit(vectors[start : start + 8192]).T
            row, column = np.divmod(np.flatnonzero(scores >= threshold - TIE), scores.shape[1])
            other = self.nodes[row] != column + start
            keys.append((self.nodes[row] * self.size + column + start)[other])
            weights.append(scores[row, column][other])
        order = np.argsort(np.concatenate(keys))
        self.keys, self.weights = np.concatenate(keys)[order], np.concatenate(weights)[order]

    def check(self, graph: Path, threads: int) -> dict[str, float]:
        """Reads the parts with pyarrow alone. A repeated edge counts as a false one."""
        sampled = np.zeros(self.size, bool)
        sampled[self.nodes] = True

        def touching(part: Path) -> list[tuple[np.ndarray, np.ndarray]]:
            found = []
            for batch in pq.ParquetFile(part).iter_batches(2**18, use_threads=False):
                src, dst, weight = (column.to_numpy() for column in batch.columns)
                for node, other in ((src, dst), (dst, src)):
                    at = np.flatnonzero(sampled.take(node))
                    found.append((node[at].astype(np.int64) * self.size + other[at], weight[at]))
            return found

        with ThreadPoolExecutor(threads) as pool:
            parts = pool.map(touching, (graph / "edges").glob("*.parquet"))
            pieces = [(self.keys[:0], self.weights[:0]), *(p for part in parts for p in part)]
        keys, weights = map(np.concatenate, zip(*pieces, strict=True))
        _, ours, true = np.intersect1d(keys, self.keys, return_indices=True)
        return {
            "nodes": len(self.nodes),
            "true": len(self.keys),
            "missing": len(self.keys) - len(true),
            "false": len(keys) - len(ours),
            "weight_error": float(np.abs(weights[ours] - self.weights[true]).max(initial=0)),
        }
