"""Holds a stored graph against float64 NumPy, for a sample of its nodes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

TIE = 1e-12
SAMPLED = 1000


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float64)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, np.nan)  # NaN reaches no threshold.


class Truth:
    """The float64 neighbours of some nodes, each pair as node * N + neighbour."""

    def __init__(
        self, vectors: np.ndarray, threshold: float, nodes: np.ndarray | None = None
    ) -> None:
        self.vectors, self.threshold, self.size = vectors, threshold, len(vectors)
        if nodes is None:
            nodes = np.random.default_rng(0).permutation(self.size)[:SAMPLED]
        self.nodes = nodes
        chosen, keys, weights = _unit(vectors[nodes]), [], []
        for start in range(0, self.size, 8192):
            scores = chosen @ _unit(vectors[start : start + 8192]).T
            row, column = np.divmod(np.flatnonzero(scores >= threshold - TIE), scores.shape[1])
            other = nodes[row] != column + start
            keys.append((nodes[row] * self.size + column + start)[other])
            weights.append(scores[row, column][other])
        order = np.argsort(np.concatenate(keys))
        self.keys, self.weights = np.concatenate(keys)[order], np.concatenate(weights)[order]

    def check(self, graph: Path, threads: int, cap: int | None = None) -> dict[str, float]:
        """A repeated edge counts as a false one. `cap` is the build's `max_neighbors`."""
        keys, weights = self._stored(graph, threads)
        _, ours, true = np.intersect1d(keys, self.keys, return_indices=True)
        wanted = self._best(cap) if cap else self.keys
        false = len(keys) - len(ours)
        if cap:
            false += self._unwanted(np.setdiff1d(keys[ours], wanted), cap)
        return {
            "nodes": len(self.nodes),
            "true": len(wanted),
            "missing": len(np.setdiff1d(wanted, self.keys[true], assume_unique=True)),
            "false": false,
            "weight_error": float(np.abs(weights[ours] - self.weights[true]).max(initial=0)),
        }

    def _best(self, cap: int) -> np.ndarray:
        """Each node's `cap` best pairs; ties go to the lower neighbour."""
        node = self.keys // self.size
        order = np.lexsort((self.keys, -self.weights, node))
        return self.keys[order[np.arange(len(node)) - np.searchsorted(node, node) < cap]]

    def _unwanted(self, keys: np.ndarray, cap: int) -> int:
        """Of up to SAMPLED pairs that their node did not choose, those that neither end did."""
        node, other = np.divmod(np.random.default_rng(0).permutation(keys)[:SAMPLED], self.size)
        chosen = Truth(self.vectors, self.threshold, np.unique(other))._best(cap)
        return len(np.setdiff1d(other * self.size + node, chosen))

    def _stored(self, graph: Path, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The pairs and weights of the sampled nodes, read with pyarrow alone."""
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
        return keys, weights
