"""All that differs among measures of similarity. Each metric is one module of this package."""

import math
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphbuild.errors import InputError

if TYPE_CHECKING:
    from graphbuild.metrics.base import Metric

# Each metric's module, which defines `METRIC`, with its lowest and highest weight. The range stands
# here so that a threshold can be checked without loading NumPy.
METRICS = {
    "cosine": (-1.0, 1.0),
    "euclidean": (0.0, math.inf),
    "dot": (-math.inf, math.inf),
}
LARGEST_WEIGHT = 3e38  # Just inside float32.


def metric_named(name: str) -> "Metric":
    return import_module(f"{__name__}.{name}").METRIC


def metric_of(manifest: Mapping[str, Any]) -> "Metric":
    """The metric of a stored graph. A manifest that names none is the cosine's."""
    name = manifest["settings"].get("metric", "cosine")
    if name not in METRICS:
        raise InputError(f"This graph's metric is {name!r}, which needs a newer graphbuild.")
    return metric_named(name).restored(dict(manifest))
