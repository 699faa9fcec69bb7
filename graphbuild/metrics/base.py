"""What a metric must define. docs/exactness.md proves the filter lossless from these parts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from graphbuild.errors import InputError
from graphbuild.metrics import LARGEST_WEIGHT, METRICS
from graphbuild.native import _cpu

Map = Callable[[Callable[[Any], Any], list[Any]], list[Any]]  # An executor's `map`.
SMALLEST_UNIT = 1e-100  # Far above the lengths whose squares float64 loses.


class Kernel(IntEnum):
    """The scores that the kernels compute, numbered as in csrc."""

    COSINE = 0
    EUCLIDEAN = 1
    DOT = 2


class Metric(ABC):
    """A score of two rows that falls as their points move apart. No point is longer than 1.

    Thresholds and weights inside a build are scores. Users see `flipped` ones. `rows` is an array,
    and `table` a `vectors.table.Table`.
    """

    name: str
    is_distance = False  # Then a score is the negated distance, so that higher is always better.
    ranks_by_distance = True  # Whether the points' distance decides the score, or only bounds it.
    scores_zero = False  # Whether a zero row has scores. If not, it has no edges.
    kernel, has_kernel = Kernel.COSINE, False  # Without one, kernels filter and `scores` scores.
    tie = 1e-12
    absolute_error, relative_error = 1e-6, 0.0  # Of a float32 weight.
    unit = 1.0  # The length that points have as 1.
    shortness: np.ndarray | None = None  # Only the inner product has these two.
    kinds: np.ndarray | None = None

    def __init__(self) -> None:
        self.lowest, self.highest = sorted(map(self.flipped, METRICS[self.name]))

    @property
    def usual(self) -> "Metric":
        """The metric for all rows but a few outliers, whose radii may be far smaller."""
        return self

    def fitted(self, table: Any, map: Map) -> "Metric":
        """The metric for these rows, with a finite `lowest`."""
        return self

    def record(self) -> dict[str, float]:
        """What a manifest keeps of the fit, so that `error` is known for a stored graph."""
        return {}

    def restored(self, manifest: dict[str, Any]) -> "Metric":
        return self

    def longest(self, rows: np.ndarray) -> float:
        """The length of the longest row, where that bounds the scores. Refuses a huge one."""
        return 0.0

    def beside(self, longest: float) -> "Metric":
        """The fitted metric for these rows and others, of which none is longer than `longest`."""
        return self

    @abstractmethod
    def points(self, rows: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' float64 points less `centre`, and the squared lengths of those differences."""

    @abstractmethod
    def radius(self, threshold: Any) -> Any:
        """The greatest distance between the points of a pair that scores at least `threshold`."""

    @abstractmethod
    def threshold(self, radius: Any) -> Any:
        """The inverse of `radius`. Both methods take arrays too."""

    def scores(self, table: Any, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """The float64 scores of pairs of rows."""
        out = np.empty(len(src))
        _cpu.scores(self, table, np.ascontiguousarray(src), np.ascontiguousarray(dst), out)
        return out

    def flipped(self, values: Any) -> Any:
        """Scores as users see them, and the reverse."""
        return 0 - values if self.is_distance else values

    def error(self, weights: Any) -> Any:
        """How far float32 weights may lie from their float64 scores."""
        return self.absolute_error + self.relative_error * abs(weights)

    def least(self, threshold: float) -> float:
        """The lowest float64 score that may count as reaching the threshold."""
        return threshold - self.tie

    def reach(self, table: Any, src: np.ndarray, dst: np.ndarray, threshold: float) -> np.ndarray:
        """Which pairs reach the threshold."""
        return self.scores(table, src, dst) >= self.least(threshold)

    def radii(self, table: Any, nodes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The `radius` of each score, for the pairs of one node each."""
        return self.radius(scores)

    def weights(self, table: Any) -> np.ndarray | None:
        """If not `ranks_by_distance`: each row's float32 factor on the cosine of two points."""
        return None

    def rough_points(self, rows: np.ndarray) -> np.ndarray:
        """The points in float32, which is enough for sampling."""
        return self.points(rows, np.zeros(rows.shape[1]))[0].astype(np.float32)

    def rough_rows(self, rows: np.ndarray) -> np.ndarray:
        """What `rough_scores` takes."""
        return self.rough_points(rows)

    def rough_scores(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The score of each of the rough rows `a` with each of `b`."""
        squares = np.add.outer((a * a).sum(axis=1), (b * b).sum(axis=1)) - 2 * a @ b.T
        return self.threshold(np.sqrt(np.maximum(0, squares)))

    def _largest(self, table: Any, map: Map, partners: Callable[[np.ndarray], Any]) -> float:
        """The largest size of any row's score with its partner. Refuses one beyond float32."""

        def largest(span: tuple[int, int]) -> tuple[float, int, int]:
            nodes = np.arange(*span)
            at = (sizes := abs(self.scores(table, partners(nodes), nodes))).argmax()
            return float(sizes[at]), partners(nodes)[at], int(nodes[at])

        size, a, b = max(map(largest, list(table.spans())), default=(0.0, 0, 0))
        if size > LARGEST_WEIGHT / 2:
            cause = f"Node {a} is so long" if a == b else f"Nodes {a} and {b} are so far apart"
            raise InputError(
                f"{cause} that weights under the metric {self.name} may not fit in float32. "
                "Divide all vectors by one constant, or remove those with huge values."
            )
        return size

    def _longest(self, rows: np.ndarray, most: float) -> float:
        with np.errstate(over="ignore"):
            length = np.einsum("ij,ij->i", rows, rows, dtype=np.float64).max(initial=0) ** 0.5
        if length > most:
            raise InputError(
                f"A row is so long that weights under the metric {self.name} may not fit in "
                "float32. Divide all vectors by one constant, or remove those with huge values."
            )
        return float(length)
