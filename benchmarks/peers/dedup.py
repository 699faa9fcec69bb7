"""SemHash, which drops near-duplicate texts, given the same vectors in place of its model's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.measure.call import BATCH_ROWS, timed
from benchmarks.measure.truth import TruePairs
from benchmarks.peers import Result, best_of_three, fastest

# The indexes that are faster than its default, USearch, at the cost of more duplicates left.
FASTER: list[dict[str, Any]] = [
    {"ann_backend": "faiss", "index_type": "hnsw", "m": 16},
    {"ann_backend": "faiss", "index_type": "ivf", "nlist": 100},
]


class RowLookup:
    """Stands in for SemHash's model: a text is the number of its row."""

    def __init__(self, rows: np.ndarray) -> None:
        self._rows = rows

    def encode(self, inputs: Sequence[str], **_: Any) -> np.ndarray:
        return self._rows[[int(text) for text in inputs]]


def semhash(rows: np.ndarray, threshold: float, truth: TruePairs, **index: Any) -> Result:
    from semhash import SemHash

    def dedup(count: int) -> tuple[Any, list[str]]:
        texts = [str(row) for row in range(count)]
        corpus = SemHash.from_embeddings(rows[:count], texts, RowLookup(rows), **index)
        return corpus, corpus.self_deduplicate(threshold).selected

    dedup(min(200, len(rows)))  # The imports are not timed.
    seconds, (corpus, selected) = timed(lambda: dedup(len(rows)))
    batch = [str(row) for row in range(-BATCH_ROWS, 0)]
    batch_seconds, _ = timed(lambda: corpus.deduplicate(batch, threshold))
    kept = np.isin(np.arange(len(rows)), np.array(selected, int))
    result = {"peer": "SemHash", "seconds": seconds, "batch_seconds": batch_seconds}
    return result | truth.check(kept) | {"setting": index}


def best_semhash(
    rows: np.ndarray, threshold: float, truth: TruePairs, indexes: Sequence[dict[str, Any]]
) -> Result:
    """The result of the fastest of these settings of its index."""
    best = fastest(*(semhash(rows, threshold, truth, **index) for index in indexes))
    return best_of_three(lambda: semhash(rows, threshold, truth, **best["setting"]), best)
