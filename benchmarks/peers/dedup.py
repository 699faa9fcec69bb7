"""SemHash, which drops near-duplicate texts, given the same vectors in place of its model's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.measure.call import timed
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


def indexed(rows: np.ndarray, count: int, **index: Any) -> Any:
    """A SemHash of the first `count` rows, which can be asked about all."""
    from semhash import SemHash

    texts = [str(row) for row in range(count)]
    return SemHash.from_embeddings(rows[:count], texts, RowLookup(rows), **index)


def semhash(rows: np.ndarray, threshold: float, truth: TruePairs, **index: Any) -> Result:
    def dedup(count: int) -> list[str]:
        return indexed(rows, count, **index).self_deduplicate(threshold).selected

    dedup(min(200, len(rows)))  # The imports are not timed.
    seconds, selected = timed(lambda: dedup(len(rows)))
    kept = np.isin(np.arange(len(rows)), np.array(selected, int))
    result = {"peer": "SemHash", "seconds": seconds}
    return result | truth.check(kept) | {"setting": index}


def best_semhash(
    rows: np.ndarray, threshold: float, truth: TruePairs, indexes: Sequence[dict[str, Any]]
) -> Result:
    """The result of the fastest of these settings of its index."""
    best = fastest(*(semhash(rows, threshold, truth, **index) for index in indexes))
    return best_of_three(lambda: semhash(rows, threshold, truth, **best["setting"]), best)
