"""Audits a stored graph against its inputs, trusting nothing that the build kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.protocol import Space
from graphbuild.backends.resources import Resources
from graphbuild.checks import checked
from graphbuild.config import RULES, Settings, label_columns
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import StoredGraph, open_stored, part_names
from graphbuild.graph.verify import verify_stored
from graphbuild.metrics import metric_of
from graphbuild.pipeline.build import goal_for, index_and_sample
from graphbuild.pipeline.labelling import with_labels
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.planning.audit import Recall, audit
from graphbuild.progress import log
from graphbuild.report.facts import recall_text
from graphbuild.search.goal import Goal
from graphbuild.search.runner import EdgeFiles
from graphbuild.sources.records.options import as_built
from graphbuild.storage import Location
from graphbuild.storage.scratch import scratch_folder
from graphbuild.vectors.staged import Vectors

_RULE = ("similarity_threshold", "center", "max_neighbors", "min_neighbors")


def verified(given: StoredGraph | Location, inputs: Any, config: Settings) -> dict[str, Any]:
    """All that `verify` does with a graph."""
    if config.against is not None and inputs is None:
        raise InputError("--against names the second set, so it needs --inputs for the first.")
    graph = given if isinstance(given, StoredGraph) else open_stored(given)
    verify_stored(graph, Threads(config.threads or default_threads()))
    found = {} if inputs is None else audit_stored(graph, inputs, config)
    if found and found["recall_high"] < graph.recall_low:
        finding = (
            f"The recall measures {recall_text(found)}, "
            f"but the manifest says {recall_text(graph.manifest)}."
        )
        if graph.recall_low == 1:
            raise GraphBuildError(f"{finding} Edges are missing: build the graph again.")
        log.warning("%s Both are estimates; try another --seed.", finding)
    return {"ok": True, "nodes": graph.num_nodes, "edges": graph.num_edges, **found}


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
    graph: StoredGraph, inputs: Any, config: Settings, needs_labels: bool = True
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
    if not needs_labels:  # Those in columns are read even so, as a null may have dropped a row.
        config.within, config.across = (
            label_columns(getattr(config, own)) or None for own in RULES
        )
    config = with_labels(inputs, config, [])
    with scratch_folder(config.scratch) as folder, open_resources(config, folder) as resources:
        vectors, resources = read_inputs(inputs, config, resources)
        if vectors.digest != graph.manifest["input_digest"]:
            raise InputError(
                f"These inputs ({vectors.count:,} nodes) are not those that {graph.path} was built "
                f"from ({graph.num_nodes:,} nodes): an ID, a value or their order differs. "
                "Give the build's own inputs, in the same order."
            )
        digest = vectors.labels and vectors.labels.digest
        if needs_labels and digest != graph.manifest.get("label_digest"):
            raise InputError(
                f"These inputs have other labels than {graph.path} was built from. Give the "
                "build's own inputs."
            )
        yield vectors, config, resources


def _check(graph: StoredGraph, goal: Goal, space: Space, part: int, edges: Edges) -> None:
    true = space.scores(edges.src, edges.dst)
    sound = abs(true - edges.weight) <= space.metric.error(true)
    sound &= true >= (-np.inf if goal.min_neighbors else goal.metric.least(goal.threshold))
    if space.labels and not space.labels.allow(edges.src, edges.dst).all():
        raise GraphBuildError(
            f"{graph.path}, {part_names(graph)[part]}: it links nodes whose labels allow no edge. "
            "Build it again with --overwrite."
        )
    for bad in np.flatnonzero(~sound)[:1]:
        raise GraphBuildError(
            f"{graph.path}, {part_names(graph)[part]}: nodes {edges.src[bad]} and {edges.dst[bad]} "
            f"are linked with weight {goal.shown(edges.weight[bad]):.7f}, but their "
            f"{space.metric.name} is {goal.shown(true[bad]):.7f}. Build it again with --overwrite."
        )
