"""Audits a stored graph against its inputs, trusting nothing that the build kept."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.cpu import cosines
from graphbuild.backends.protocol import TIE
from graphbuild.config import GraphBuilderConfig, checked
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute.pulse import pulse
from graphbuild.graph.reader import Graph, part_names, read_part
from graphbuild.outputs import scratch_folder
from graphbuild.planning.audit import Recall, audit_size
from graphbuild.planning.goal import Goal
from graphbuild.planning.interval import edge_total
from graphbuild.planning.nodes import draw, sample_nodes
from graphbuild.planning.shaping import plan_lister, sample_size, sampled_lists
from graphbuild.planning.survey import Survey, survey_vectors
from graphbuild.progress import Progress
from graphbuild.reading import read_inputs
from graphbuild.resources import Site, open_site

_SHAPE = ("similarity_threshold", "center", "max_neighbors", "min_neighbors")
_READING = ("id_feature_name", "embedding_feature_name", "on_duplicate_id", "on_bad_record")


def audit_stored(graph: Graph, inputs: Any, config: GraphBuilderConfig) -> dict[str, float]:
    """The recall with its interval. A false edge or wrong weight at a sampled node is an error."""
    built, default = graph.manifest["settings"], GraphBuilderConfig()
    if built["against"] != (config.against is not None):
        how = "with --against: give its second set too" if built["against"] else "without --against"
        raise InputError(f"{graph.path} was built {how}.")
    unset = [name for name in _READING if getattr(config, name) == getattr(default, name)]
    config = checked(replace(config, **{name: built[name] for name in (*_SHAPE, *unset)}))
    with scratch_folder(config) as folder, open_site(config, folder) as site:
        vectors, site = read_inputs(inputs, config, site)
        if vectors.digest != graph.manifest["input_digest"]:
            raise InputError(
                f"These inputs ({vectors.count:,} nodes) are not those that {graph.path} was built "
                f"from ({graph.num_nodes:,} nodes): an ID, a value or their order differs. "
                "Give the build's own inputs, in the same order."
            )
        goal = Goal.of(config)
        survey = survey_vectors(vectors, goal, site)
        recall = _audit(graph, survey, goal, built["recall"], site) if survey.pairs.total else None
        return (recall or Recall())._asdict()


def _audit(graph: Graph, survey: Survey, goal: Goal, target: float, site: Site) -> Recall:
    rng, count = np.random.default_rng([goal.seed, 4]), audit_size(survey, graph.num_edges, target)
    lister = plan_lister(survey, goal, "cpu") if goal.shaped else None
    crowd = survey.crowding * (not goal.max_neighbors)
    drawn = draw(survey.layout, crowd, sample_size(lister, count) if lister else count, rng)
    # What each sampled node should have: this many edges, down to this cosine and neighbour.
    due = np.zeros(len(drawn.nodes), np.int64)
    cuts = np.tile([goal.threshold - TIE, np.inf], (len(due), 1))
    if not goal.max_neighbors:
        where = (survey.space, survey.layout, drawn)
        due = sample_nodes(*where, goal.threshold, rng, site.threads).degrees
    if lister:
        lists = sampled_lists(lister, drawn.nodes, site.threads)
        ends = lists.ends
        owners, sizes = np.searchsorted(drawn.nodes, lists.src[ends]), np.diff(ends, prepend=-1)
        longer = sizes > due[owners]
        due[owners[longer]] = sizes[longer]
        cuts[owners[longer]] = np.stack([lists.cosines[ends], lists.dst[ends]], axis=1)[longer]

    index = np.full(survey.vectors.count, -1, np.int32)
    index[drawn.nodes] = np.arange(len(due))
    least = -np.inf if goal.min_neighbors else goal.threshold - TIE
    names = part_names(graph)
    with Progress("Reading the graph", len(names)) as progress:
        count_part = partial(_stored, graph, survey, index, cuts, least)
        have = np.sum(site.threads.map(count_part, names, progress), axis=0)
    found = edge_total(have, *drawn[1:]).estimate if lister else graph.num_edges
    return Recall.of(found, edge_total(np.maximum(0, due - have), *drawn[1:]))


def _stored(
    graph: Graph, survey: Survey, index: np.ndarray, cuts: np.ndarray, least: float, part: str
) -> np.ndarray:
    """How many of the edges due to each sampled node are in this part."""
    have, sampled = np.zeros(len(cuts), np.int64), index >= 0
    for src, dst, weights in read_part(graph, part):
        for ends, others in ((src, dst), (dst, src)):
            at = np.flatnonzero(sampled.take(ends))
            node, other = ends[at], others[at]
            true = cosines(survey.space.rows, node, other)
            for bad in np.flatnonzero(~((true >= least) & (abs(true - weights[at]) <= 1e-6)))[:1]:
                raise GraphBuildError(
                    f"{graph.path}, {part}: nodes {node[bad]} and {other[bad]} are linked with "
                    f"weight {weights[at[bad]]:.7f}, but their cosine is {true[bad]:.7f}. "
                    "Build the graph again with --overwrite."
                )
            cosine, last = cuts[index[node]].T
            ranked = (true > cosine) | ((true == cosine) & (other <= last))
            have += np.bincount(index[node][ranked], minlength=len(have))
        pulse()
    return have
