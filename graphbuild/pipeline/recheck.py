"""Audits a stored graph against its inputs, trusting nothing that the build kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.protocol import Space
from graphbuild.backends.resources import Resources
from graphbuild.config import Settings, checked
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import StoredGraph, part_names
from graphbuild.metrics import metric_of
from graphbuild.pipeline.build import goal_for, index_and_sample
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.planning.audit import Recall, audit
from graphbuild.search.goal import Goal
from graphbuild.search.runner import EdgeFiles
from graphbuild.sources.records.options import as_built
from graphbuild.storage.scratch import scratch_folder
from graphbuild.vectors.staged import Vectors

_RULE = ("similarity_threshold", "center", "max_neighbors", "min_neighbors")


def audit_stored(graph: StoredGraph, inputs: Any, config: Settings) -> dict[str, float]:
    """Measures the recall. A false edge or a wrong weight at a sampled node is an error."""
    with restaged(graph, inputs, config) as (vectors, config, resources):
        sample = index_and_sample(vectors, goal := goal_for(config, vectors, resources), resources)
        if not sample.pairs.total:
            return Recall()._asdict()
        files = EdgeFiles.of_graph(graph, goal.metric, resources.scratch)
        target, rng = graph.manifest["settings"]["recall"], np.random.default_rng([goal.seed, 4])
        check = partial(_check, graph, goal, sample.index.space)
        return audit(files, sample, target, rng, check=check).recall._asdict()


@contextmanager
def restaged(
    graph: StoredGraph, inputs: Any, config: Settings
) -> Iterator[tuple[Vectors, Settings, Resources]]:
    """The vectors of a graph, read again under its build's settings, which come with them."""
    built = graph.manifest["settings"]
    if built["against"] != (config.against is not None):
        how = "with --against: give its second set too" if built["against"] else "without --against"
        raise InputError(f"{graph.path} was built {how}.")
    rule: dict[str, Any] = {name: built.get(name) for name in _RULE}
    rule |= {"k": built.get("k"), "mutual": built.get("mutual", False)}
    rule["metric"] = metric_of(graph.manifest).name
    config = checked(replace(as_built(config, graph.manifest), **rule))
    with scratch_folder(config.scratch) as folder, open_resources(config, folder) as resources:
        vectors, resources = read_inputs(inputs, config, resources)
        if vectors.digest != graph.manifest["input_digest"]:
            raise InputError(
                f"These inputs ({vectors.count:,} nodes) are not those that {graph.path} was built "
                f"from ({graph.num_nodes:,} nodes): an ID, a value or their order differs. "
                "Give the build's own inputs, in the same order."
            )
        yield vectors, config, resources


def _check(graph: StoredGraph, goal: Goal, space: Space, part: int, edges: Edges) -> None:
    true = space.scores(edges.src, edges.dst)
    sound = abs(true - edges.weight) <= space.metric.error(true)
    sound &= true >= (-np.inf if goal.min_neighbors else goal.metric.least(goal.threshold))
    for bad in np.flatnonzero(~sound)[:1]:
        raise GraphBuildError(
            f"{graph.path}, {part_names(graph)[part]}: nodes {edges.src[bad]} and {edges.dst[bad]} "
            f"are linked with weight {goal.shown(edges.weight[bad]):.7f}, but their "
            f"{space.metric.name} is {goal.shown(true[bad]):.7f}. Build it again with --overwrite."
        )
