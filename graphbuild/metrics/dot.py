"""The inner product. Its points are the cosine's: a high product needs a small angle."""

from typing import Any

import numpy as np

from graphbuild.metrics import LARGEST_WEIGHT
from graphbuild.metrics.base import SMALLEST_UNIT, Kernel, Map, Metric
from graphbuild.metrics.cosine import COSINE, Cosine

LONG, ZERO = 1, 2
OUTLIER_ROWS = 512  # The longest of so many rows is an outlier,
OUTLYING = 1.1  # if the longest of all is so many times as long as the others.


class Dot(Cosine):
    """`kinds` marks the outliers as LONG, and the ZERO rows.

    `shortness` says by how many 128ths of its own length each row falls short of the longest usual
    one. The CPU's filter uses both.
    """

    _usual: "Dot | None" = None
    name, kernel, scores_zero = "dot", Kernel.DOT, True
    ranks_by_distance, relative_error = False, 2.0**-23

    def __init__(self, longest: float | None = None) -> None:
        """`longest` is the length of the longest row."""
        super().__init__()
        if longest is not None:
            self.unit = max(longest, SMALLEST_UNIT)
            self.lowest = -1.000001 * self.unit**2
            # Where the terms cancel, two orders of summing in float64 differ by more than rounding.
            self.absolute_error = 1e-44 + self.tie * self.unit**2

    @property
    def usual(self) -> Metric:
        return self._usual or self

    def fitted(self, table: Any, map: Map) -> Metric:
        metric = Dot(self._largest(table, map, lambda nodes: nodes) ** 0.5)
        if not table.count:
            return metric
        spans = list(table.spans())
        lengths = np.concatenate(map(lambda span: self._lengths(table, np.arange(*span)), spans))
        at = max(0, table.count - 2 - table.count // OUTLIER_ROWS)
        usual = max(float(np.partition(lengths, at)[at]), SMALLEST_UNIT)
        if not table.sparse and metric.unit > OUTLYING * usual:
            metric._usual = Dot(usual)
        kinds = (lengths > metric.usual.unit) * np.uint8(LONG)
        for zero in np.array_split(tiny := np.flatnonzero(lengths == 0), 1 + len(tiny) // 1024):
            kinds[zero[~table.take(zero).any(axis=1)]] = ZERO  # Not those whose squares underflow.
        if kinds.any() and not table.sparse:
            metric.kinds = kinds
        np.divide(metric.usual.unit, np.maximum(lengths, SMALLEST_UNIT, out=lengths), out=lengths)
        if (steps := (128 * (lengths.clip(1, 3) - 1)).clip(0, 255).astype(np.uint8)).any():
            metric.shortness = steps
        return metric

    def longest(self, rows: np.ndarray) -> float:
        return self._longest(rows, (LARGEST_WEIGHT / 2) ** 0.5)

    def beside(self, longest: float) -> Metric:
        metric = Dot(longest)
        metric.shortness = self.shortness  # Beside a longer row it only understates.
        return metric

    def record(self) -> dict[str, float]:
        return {"longest_row": self.unit}

    def restored(self, manifest: dict[str, Any]) -> Metric:
        return Dot(manifest.get("longest_row"))

    def radius(self, threshold: Any) -> Any:
        return self._radius(threshold, self.unit)

    def radii(self, table: Any, nodes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self._radius(scores, np.maximum(self._lengths(table, nodes), SMALLEST_UNIT))

    def threshold(self, radius: Any) -> Any:
        return COSINE.threshold(radius) * self.unit**2

    def least(self, threshold: float) -> float:
        return threshold - self.tie * self.unit**2

    def reach(self, table: Any, src: np.ndarray, dst: np.ndarray, threshold: float) -> np.ndarray:
        ties = self.tie * self._lengths(table, src) * self._lengths(table, dst)
        return self.scores(table, src, dst) >= threshold - ties

    def weights(self, table: Any) -> np.ndarray:
        return (self._lengths(table, np.arange(table.count)) / self.unit).astype(np.float32)

    def rough_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.divide(rows, self.unit, dtype=np.float64).astype(np.float32)

    def rough_scores(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a @ b.T * np.float32(self.unit**2)

    def _radius(self, score: Any, length: Any) -> Any:
        """Short rows reach a score of 0 or less at any angle."""
        cosine = np.divide(score, self.unit * length, dtype=np.float64)
        return COSINE.radius(np.where(cosine > 0, cosine, -1.0))

    def _lengths(self, table: Any, nodes: np.ndarray) -> np.ndarray:
        return np.sqrt(self.scores(table, nodes, nodes))


METRIC = Dot()
