"""What a build says about itself: on stderr before the search, and in the manifest after it."""

from typing import Any

from graphbuild.backends.resources import Resources
from graphbuild.config import RULES, Settings, stored_rule
from graphbuild.index.index import Index
from graphbuild.metrics.base import Metric
from graphbuild.planning.audit import Recall
from graphbuild.planning.diagnostics import zero_vectors
from graphbuild.planning.forecast import Forecast, headlines
from graphbuild.planning.plan import Plan
from graphbuild.planning.sample import Sample
from graphbuild.progress import log
from graphbuild.search.collectors.stored import EdgeCollector
from graphbuild.search.goal import Goal
from graphbuild.sources.records.options import LAYOUT, ReadOptions
from graphbuild.vectors.staged import Vectors

LOW_RECALL = 0.9


def settings(config: Settings) -> dict[str, Any]:
    """All that decides the edges, or how `verify` must read the inputs again."""
    names = (
        *("similarity_threshold", "recall", "method", "lsh_splits", "lsh_rounds", "center"),
        *("max_neighbors", "min_neighbors", "on_duplicate_id", "on_bad_record"),
    )
    chosen = {name: getattr(config, name) for name in names}
    chosen["id_feature_name"], chosen["embedding_feature_name"] = ReadOptions.of(config).features
    if config.metric_name != "cosine":
        chosen["metric"] = config.metric
    chosen |= {name: value for name in LAYOUT if (value := getattr(config, name)) is not None}
    chosen |= {name: rule for name in RULES if (rule := stored_rule(getattr(config, name)))}
    if config.k:
        chosen |= {"k": config.k, "mutual": config.mutual}
    return chosen | {"random_seed": config.random_seed or 0, "against": config.against is not None}


def announce(forecast: Forecast, goal: Goal) -> None:
    for line in headlines(forecast):
        log.info("%s", line)
    warn_of_losses(forecast, goal)


def warn_of_losses(forecast: Forecast, goal: Goal) -> None:
    if goal.hash and forecast.recall < LOW_RECALL:
        log.warning(
            "These LSH settings are expected to find only %.0f%% of the edges (recall %.3f). Use "
            "more rounds or fewer splits, or leave both out and ask for --recall 0.99.",
            *(100 * forecast.recall, forecast.recall),
        )
    if goal.method not in ("auto", forecast.method) and goal.recall < 1:
        log.warning("The method is %s, not %s: %s.", forecast.method, goal.method, forecast.reason)


def search_facts(plan: Plan, index: Index, found: EdgeCollector, recall: Recall) -> dict[str, Any]:
    shown = {key: value for key, value in plan.record().items() if key not in ("name", "reason")}
    shown |= {"family": plan.hash and plan.hash.family, "updates": bool(plan.update)}
    shown |= {"code_width": index.projection.width, "fine_width": index.projection.fine_width}
    shown |= {"cells": len(index.cells.centroids), "coarse_cells": len(index.cells.levels.coarse)}
    return {
        "method": plan.name,
        "reason": plan.reason,
        **recall._asdict(),
        **found.runner.counts(),
        "plan": shown,
        "buckets": found.sizes or index.cells.size_summary(),
        "kernel_seconds": dict(found.runner.kernel_seconds),
    }


def summarise(sample: Sample, forecast: Forecast, config: Settings) -> dict[str, Any]:
    return {
        **_of_inputs(sample.index.vectors),
        **of_search(sample.index.space.metric, sample.resources, config),
        "forecast": {k: v for k, v in forecast.as_dict().items() if k != "diagnostics"},
        "diagnostics": forecast.diagnostics,
    }


def of_indexed(vectors: Vectors) -> dict[str, Any]:
    """Of inputs that were not sampled."""
    return _of_inputs(vectors) | {"diagnostics": zero_vectors(vectors.zero)}


def _of_inputs(vectors: Vectors) -> dict[str, Any]:
    return {
        "dim": vectors.rows.dim,
        **({"sparse": True} if vectors.rows.sparse else {}),
        "input_digest": vectors.digest,
        **({"label_digest": vectors.labels.digest} if vectors.labels else {}),
        "sources": [origin._asdict() for origin in vectors.origins],
        "dropped": vectors.dropped,
        "zero_vectors": len(vectors.zero),
        "side_start": vectors.side_start,
    }


def of_search(metric: Metric, resources: Resources, config: Settings) -> dict[str, Any]:
    device = f"{resources.backend.kind} ({resources.backend.name})"
    return {
        **metric.record(),
        "device": device if config.scheduler is None else f"{config.device} (Dask workers)",
        "stage_seconds": resources.clock.seconds,
        "settings": settings(config),
    }
