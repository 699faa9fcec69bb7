"""What float64 NumPy gives, to check graphs, lists and deduplicated rows against."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

TIE = 1e-12
K = 15  # The length of the lists in every benchmark.
SAMPLED = 1000


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float64)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, np.nan)  # NaN reaches no threshold.


class Truth:
    """The edges of sampled nodes. Each is held as the key node * N + neighbour."""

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

    def check(self, graph: Path, threads: int) -> dict[str, float]:
        """Counts the true, missing and false edges. A repeated edge counts as a false one."""
        keys, weights = self._stored(graph, threads)
        _, ours, true = np.intersect1d(keys, self.keys, return_indices=True)
        return {
            "true": len(self.keys),
            "missing": len(self.keys) - len(true),
            "false": len(keys) - len(ours),
            "weight_error": float(np.abs(weights[ours] - self.weights[true]).max(initial=0)),
        }

    def _stored(self, graph: Path, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The keys and weights of the sampled nodes' edges, read with pyarrow alone."""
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


class TrueLists:
    """The cosine of each sampled node's K-th neighbour, which any true neighbour reaches."""

    def __init__(
        self, rows: np.ndarray, count: int = 2000, k: int = K, against: np.ndarray | None = None
    ) -> None:
        self.nodes, self.k = np.random.default_rng(0).permutation(len(rows))[:count], k
        self._listed = rows if against is None else against
        self._selves = self.nodes if against is None else np.full_like(self.nodes, -1)
        self._units, best = _listable(rows[self.nodes]), np.full((len(self.nodes), k), -np.inf)
        for start in range(0, len(self._listed), 8192):
            scores = self._units @ _listable(self._listed[start : start + 8192]).T
            scores[self._selves[:, None] == start + np.arange(scores.shape[1])] = -np.inf
            raised = np.flatnonzero(scores.max(axis=1) > best.min(axis=1))
            best[raised] = np.partition(np.hstack([best[raised], scores[raised]]), -k)[:, -k:]
        self._last = best.min(axis=1)

    def recall(self, lists: np.ndarray) -> float:
        """Takes the sampled nodes' lists, each best first. A list's own node is skipped."""
        found = 0
        for node, unit, last, own in zip(self._selves, self._units, self._last, lists, strict=True):
            others = np.unique(own[(own != node) & (own >= 0)][: self.k])
            found += int(np.count_nonzero(_listable(self._listed[others]) @ unit >= last - TIE))
        return found / self.k / len(self.nodes)


def _listable(rows: np.ndarray) -> np.ndarray:
    return np.nan_to_num(_unit(rows), copy=False)


class TruePairs:
    """Every pair that reaches the threshold, as two rows of node numbers in `pairs`."""

    def __init__(self, rows: np.ndarray, threshold: float, block: int = 2048) -> None:
        units, found = _unit(rows), []
        for first in range(0, len(rows), block):
            for second in range(first, len(rows), block):
                scores = units[first : first + block] @ units[second : second + block].T
                a, b = np.divmod(np.flatnonzero(scores >= threshold - TIE), scores.shape[1])
                found.append(np.stack([a + first, b + second])[:, a + first < b + second])
        self.pairs = np.hstack(found)

    def check(self, kept: np.ndarray) -> dict[str, int]:
        """Counts the pairs left among the kept rows, and the rows lost with no kept duplicate."""
        covered = kept.copy()
        for one, other in (self.pairs, self.pairs[::-1]):
            covered[other[kept[one]]] = True
        return {
            "pairs_left": int(kept[self.pairs].all(axis=0).sum()),
            "lost": int((~covered).sum()),
        }
