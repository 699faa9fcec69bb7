"""What a metric must define. docs/exactness.md proves the filter lossless from these parts."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from graphbuild.metrics import METRICS


class Metric(ABC):
    """A score of two rows that falls as their points move apart. No point is longer than 1."""

    name: str
    tie = 1e-12  # A pair is an edge if its float64 score is at least the threshold less this.
    weight_error = 1e-6  # A stored float32 weight is this close to the float64 score.
    has_kernel = False  # If the join kernels cannot compute the score, `scores` does.

    def __init__(self) -> None:
        self.lowest, self.highest = METRICS[self.name]

    @abstractmethod
    def points(self, rows: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' float64 points less `centre`, and the squared lengths of those differences."""

    @abstractmethod
    def radius(self, threshold: Any) -> Any:
        """The greatest distance between the points of a pair that scores at least `threshold`."""

    @abstractmethod
    def threshold(self, radius: Any) -> Any:
        """The score of a pair whose points are `radius` apart. Both methods take arrays too."""

    @abstractmethod
    def scores(self, rows: Any, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """The float64 scores of pairs of rows of a `vectors.table.Table`."""

    def rough_points(self, rows: np.ndarray) -> np.ndarray:
        """The points in float32, which is enough for sampling."""
        return self.points(rows, np.zeros(rows.shape[1]))[0].astype(np.float32)

    def rough_scores(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The score of each of the rough points `a` with each of `b`."""
        squares = np.add.outer((a * a).sum(axis=1), (b * b).sum(axis=1)) - 2 * a @ b.T
        return self.threshold(np.sqrt(np.maximum(0, squares)))
