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
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.reader import StoredGraph, part_names, read_part
from graphbuild.index.interval import edge_total
from graphbuild.index.nodes import draw, sample_nodes
from graphbuild.index.recall import Recall, audit_size
from graphbuild.index.sample import Sample
from graphbuild.methods.knn.entries import Lists
from graphbuild.methods.knn.forecast import draw_owners
from graphbuild.methods.knn.lists import Lister
from graphbuild.metrics import metric_of
from graphbuild.pipeline.build import index_and_sample
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.progress import Progress
from graphbuild.sources.records.options import as_built
from graphbuild.storage.scratch import scratch_folder
from graphbuild.vectors.staged import Vectors

_RULE = ("similarity_threshold", "center", "max_neighbors", "min_neighbors")


def audit_stored(graph: StoredGraph, inputs: Any, config: Settings) -> dict[str, float]:
    """Measures the recall. A false edge or a wrong weight at a sampled node is an error."""
    with restaged(graph, inputs, config) as (vectors, config, resources):
        sample = index_and_sample(vectors, config, resources)
        target = graph.manifest["settings"]["recall"]
        recall = _audit(graph, sample, target, resources) if sample.pairs.total else None
        return (recall or Recall())._asdict()


@contextmanager
def restaged(
    graph: StoredGraph, inputs: Any, config: Settings
) -> Iterator[tuple[Vectors, Settings, Resources]]:
    """The vectors of a graph, read again under its build's settings, which come with them."""
    built = graph.manifest["settings"]
    if built["against"] != (config.against is not None):
        how = "with --against: give its second set too" if built["against"] else "without --against"
        raise InputError(f"{graph.path} was built {how}.")
    rule = {name: built[name] for name in _RULE}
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


def _audit(graph: StoredGraph, sample: Sample, target: float, resources: Resources) -> Recall:
    goal, space = sample.goal, sample.index.space
    rng, count = np.random.default_rng([goal.seed, 4]), audit_size(sample, graph.num_edges, target)
    lister = Lister.of(sample, resources.backend) if goal.has_lists else None
    count = lister.sample_size(count) if lister else count
    if lister and goal.k:  # A mutual pair is known only from the list of its other end too.
        drawn = draw_owners(sample, max(2, count // lister.most) if goal.mutual else count, rng)
    else:
        drawn = draw(sample.index.cells, sample.crowding * (not goal.max_neighbors), count, rng)
    # What each sampled node should have: this many edges, down to this score and neighbour.
    due = np.zeros(len(drawn.nodes), np.int64)
    cuts = np.tile([goal.metric.least(goal.threshold), np.inf], (len(due), 1))
    if not goal.max_neighbors:
        due = sample_nodes(sample.index, drawn, goal.threshold, rng, resources).degrees
    if lister:
        lists = lister.sampled(drawn.nodes, resources.threads)
        lists = _mutual(lists, lister, resources) if goal.mutual else lists
        src, dst = lists.src[lists.ends], lists.dst[lists.ends]
        owners, sizes = np.searchsorted(drawn.nodes, src), np.diff(lists.ends, prepend=-1)
        longer = sizes > due[owners]
        due[owners[longer]] = sizes[longer]
        cuts[owners[longer]] = np.stack([space.scores(src, dst), dst], axis=1)[longer]

    slots = np.full(sample.index.vectors.count, -1, np.int32)
    slots[drawn.nodes] = np.arange(len(due))
    least = -np.inf if goal.min_neighbors else goal.metric.least(goal.threshold)
    names = part_names(graph)
    with Progress("Reading the graph", len(names)) as progress:
        count_part = partial(_stored, graph, space, slots, cuts, least)
        have = np.sum(resources.threads.map(count_part, names, progress), axis=0)
    found = edge_total(have, *drawn[1:]).estimate if lister else graph.num_edges
    return Recall.of(found, edge_total(np.maximum(0, due - have), *drawn[1:]))


def _mutual(lists: Lists, lister: Lister, resources: Resources) -> Lists:
    """The entries whose owner is on their own list."""
    count, others = lister.space.rows.count, np.unique(lists.dst)
    wanted, kept = (
        Lists(lists.dst, lists.src, lists.scores).keys(count),
        np.zeros(len(lists.src), bool),
    )
    step = lister.sample_size(count)
    for at in range(0, len(others), step):
        kept |= np.isin(
            wanted, lister.sampled(others[at : at + step], resources.threads).keys(count)
        )
    return lists.only(kept)


def _stored(
    graph: StoredGraph, space: Space, slots: np.ndarray, cuts: np.ndarray, least: float, part: str
) -> np.ndarray:
    """How many of the edges due to each sampled node are in this part."""
    have, sampled = np.zeros(len(cuts), np.int64), slots >= 0
    for src, dst, weights in read_part(graph, part):
        for ends, others in ((src, dst), (dst, src))[: 2 - graph.directed]:
            at = np.flatnonzero(sampled.take(ends))
            node, other = ends[at], others[at]
            true = space.scores(node, other)
            close = abs(true - space.metric.flipped(weights[at])) <= space.metric.error(true)
            for bad in np.flatnonzero(~((true >= least) & close))[:1]:
                raise GraphBuildError(
                    f"{graph.path}, {part}: nodes {node[bad]} and {other[bad]} are linked with "
                    f"weight {weights[at[bad]]:.7f}, but their {space.metric.name} is "
                    f"{space.metric.flipped(true[bad]):.7f}. Build it again with --overwrite."
                )
            score, last = cuts[slots[node]].T
            ranked = (true > score) | ((true == score) & (other <= last))
            have += np.bincount(slots[node][ranked], minlength=len(have))
        heartbeat()
    return have
