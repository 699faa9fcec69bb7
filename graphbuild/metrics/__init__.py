"""All that differs among measures of similarity. Each metric is one module of this package."""

from importlib import import_module
from typing import Any

from graphbuild.metrics.base import Metric

METRICS = ("cosine",)  # Each names a module here that defines `METRIC`.


def metric_named(name: str = METRICS[0]) -> Metric:
    return import_module(f"{__name__}.{METRICS[METRICS.index(name)]}").METRIC


def metric_of(manifest: dict[str, Any]) -> Metric:
    """The metric of a stored graph. A manifest that names none is the cosine's."""
    return metric_named(manifest.get("settings", {}).get("metric", METRICS[0]))
