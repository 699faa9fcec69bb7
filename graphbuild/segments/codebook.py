"""What was fitted to a segment's rows: how a query is encoded for it, and what a search will cost.

A segment knows no question, so it has codes of up to three widths, and each search picks one.
"""

from copy import copy
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.metrics import metric_named
from graphbuild.metrics.base import Metric
from graphbuild.segments.files import FileDraft, SegmentFile

SHARES = np.geomspace(1e-6, 1, 31)  # Of random pairs, at which distances are recorded.
_FITTED = ("centre", "axes", "rest_mean", "scale", "fine_scale")


@dataclass(frozen=True, eq=False)
class Coding:
    """The codes of one width."""

    projection: Projection
    error: float
    centroids: np.ndarray
    distances: np.ndarray  # The squared distances of codes within which SHARES of the pairs lie,
    gaps: np.ndarray  # and the same for the cell bound's squared gaps.

    def passing(self, radius: float) -> float:
        """The share of the pairs that the filter lets through."""
        return _share(self.distances, (self.projection.scale * radius + 2 * self.error) ** 2)

    def unpruned(self, radius: float) -> float:
        """The share of the pairs that the cell bound leaves."""
        return _share(self.gaps, (self.projection.scale * radius + 2 * self.error) ** 2)


@dataclass(frozen=True, eq=False)
class Codebook:
    codings: list[Coding]  # The narrowest first. The cells were fitted to that one.
    starts: np.ndarray  # Where each group starts among the positions, and then the end.
    cells: np.ndarray  # Each group's cell.
    list_radius: float  # About the distance between a point and its tenth nearest.
    fine_error: float
    fine_distances: np.ndarray

    @property
    def metric(self) -> Metric:
        return self.codings[0].projection.metric

    def refined(self, radius: float) -> float:
        """The share of the pairs that the fine codes let through."""
        scale = self.codings[0].projection.fine_scale
        return _share(self.fine_distances, (scale * radius + 2 * self.fine_error) ** 2)

    def write(self, file: FileDraft) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        fitted = vars(self.metric).items()  # Queries have outliers of their own, so none are kept.
        arrays |= {f"metric.{k}": value for k, value in fitted if k not in ("kinds", "_usual")}
        for number, coding in enumerate(self.codings):
            own = {field.name: getattr(coding, field.name) for field in fields(coding)[1:]}
            own |= {name: getattr(coding.projection, name) for name in _FITTED}
            arrays |= {f"{number}.{name}": value for name, value in own.items()}
        for name, value in arrays.items():
            if value is not None:
                file.add(name, value)

    @classmethod
    def read(cls, file: SegmentFile, metric_name: str) -> "Codebook":
        def value(name: str) -> Any:
            return file.array(name)[()] if file.has(name) else None

        metric = copy(metric_named(metric_name))
        for name in file.entry["arrays"]:
            if name.startswith("metric."):
                setattr(metric, name.removeprefix("metric."), value(name))
        codings = list[Coding]()
        while file.has(f"{(number := len(codings))}.scale"):
            projection = Projection(metric, *(value(f"{number}.{name}") for name in _FITTED))
            rest = (value(f"{number}.{field.name}") for field in fields(Coding)[1:])
            codings.append(Coding(projection, *rest))
        return cls(codings, *(value(field.name) for field in fields(cls)[1:]))


def _share(values: np.ndarray, limit: float) -> float:
    return float(np.interp(limit, values, SHARES, left=0)) if len(values) else 1.0
