"""What a build says about itself: on stderr before the search, and in the manifest after it."""

from dataclasses import asdict
from typing import Any

from graphbuild.config import GraphBuilderConfig
from graphbuild.planning.forecast import Forecast, headlines
from graphbuild.planning.goal import Goal
from graphbuild.planning.survey import Survey
from graphbuild.progress import log
from graphbuild.resources import Site
from graphbuild.search.threshold import Found

LOW_RECALL = 0.9


def settings(config: GraphBuilderConfig) -> dict[str, Any]:
    """All that decides the edges, or how `verify` must read the inputs again."""
    names = (
        *("similarity_threshold", "recall", "method", "lsh_splits", "lsh_rounds", "center"),
        *("max_neighbors", "min_neighbors", "id_feature_name", "embedding_feature_name"),
        *("on_duplicate_id", "on_bad_record"),
    )
    chosen = {name: getattr(config, name) for name in names}
    return chosen | {"random_seed": config.random_seed or 0, "against": config.against is not None}


def announce(forecast: Forecast, goal: Goal, on_gpu: bool) -> None:
    lines = headlines(forecast)
    lines[-1] += "; the time is that of the CPU alone" * on_gpu
    for line in lines:
        log.info("%s", line)
    warn_of_losses(forecast, goal)


def warn_of_losses(forecast: Forecast, goal: Goal) -> None:
    if goal.hash and forecast.recall < LOW_RECALL:
        log.warning(
            "These LSH settings are expected to find only %.0f%% of the edges (recall %.3f). Use "
            "more rounds or fewer splits, or leave both out and ask for --recall 0.99.",
            *(100 * forecast.recall, forecast.recall),
        )
    if goal.method in ("lsh", "cells") and goal.recall < 1 and forecast.method == "exact":
        log.warning("The method is exact, not %s: %s.", goal.method, forecast.reason)


def summarise(
    survey: Survey, forecast: Forecast, found: Found, site: Site, kernels: dict[str, float]
) -> dict[str, Any]:
    plan, vectors = asdict(found.plan), survey.vectors
    plan |= {"code_width": survey.projection.width, "cells": len(survey.layout.centroids)}
    return {
        "method": plan.pop("method"),
        "reason": plan.pop("reason"),
        **found.recall._asdict(),
        "dim": vectors.dim,
        "input_digest": vectors.digest,
        "dropped": vectors.dropped,
        "zero_vectors": len(vectors.zero),
        "side_start": vectors.side_start,
        "device": site.device_name,
        "tasks": found.tasks,
        "tasks_resumed": found.resumed,
        "plan": plan,
        "forecast": {k: v for k, v in forecast.as_dict().items() if k != "diagnostics"},
        "buckets": found.buckets,
        "diagnostics": forecast.diagnostics,
        "stage_seconds": site.clock.seconds,
        "kernel_seconds": dict(kernels),
    }
