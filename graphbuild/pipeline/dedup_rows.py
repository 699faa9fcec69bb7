"""The pairs of duplicates among staged rows, and the order in which `dedup` takes those rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.config import Settings
from graphbuild.duplicates.copies import Copies, find_copies
from graphbuild.duplicates.crowds import Crowds
from graphbuild.duplicates.order import Key, ranks_of
from graphbuild.duplicates.pairs import Pairs
from graphbuild.duplicates.stored import asked_threshold
from graphbuild.export.output import ExportOutput
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.graph.parts import Parts
from graphbuild.graph.reader import UnpublishedGraph
from graphbuild.index.copies import list_targets
from graphbuild.index.index import Index
from graphbuild.index.pairs import PairSample
from graphbuild.native._io import crc32c
from graphbuild.pipeline import summary
from graphbuild.pipeline.build import find_edges
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.planning import diagnostics
from graphbuild.planning.crowds import crowded_rows, has_crowds, index_for_crowds, sampled_edges
from graphbuild.progress import log
from graphbuild.search.collectors.stored import EdgeCollector, ListCollector
from graphbuild.search.engine import Queries, search
from graphbuild.search.goal import Goal
from graphbuild.search.ranker import Ranker
from graphbuild.search.runner import EdgeFiles, Runner
from graphbuild.search.tiles.between import Between
from graphbuild.search.tiles.sweep import Sweep
from graphbuild.segments.nodes import IndexedVectors
from graphbuild.storage.folder import LocalFolder
from graphbuild.units import counted
from graphbuild.vectors.staged import Vectors

_OF_ALL_ROWS = ("zero_vectors", "narrow_cone", "dominant_dimension")  # Kinds of diagnostics.


def pairs_among(
    vectors: Vectors,
    inputs: Any,
    keys: list[Key],
    settings: Settings,
    out: ExportOutput,
    resources: Resources,
) -> tuple[Pairs, np.ndarray, Copies, Crowds | None]:
    """Also returns each row's rank, and the copies and crowds that the search has left out."""
    goal, copies = Goal.of(settings), Copies()
    ranks = ranks_of(keys, inputs, vectors.count, vectors.nodes_file, settings)
    if not vectors.sides.are_two:
        how = (goal.metric, goal.threshold, settings.tuning.dedup_copies, resources.threads)
        copies = find_copies(vectors, ranks, *how)
    # The ranks wait on disk, so that the search has the whole budget.
    (waiting := out.scratch / "ranks").write_bytes(ranks.data)
    del ranks
    searched = _without(vectors, copies.later, "exact copies of others")
    notes, crowds, border = diagnostics.zero_vectors(vectors.zero), None, None
    sampled = Edges.joined([]) if goal.k else sampled_edges(searched, goal)
    if has_crowds(vectors, sampled, goal.tuning):
        goal = goal.fitted(vectors.rows, resources.threads)
        rows = PairSample.draw(searched, goal.metric, goal.rng("pairs"))
        notes += diagnostics.shape_of(rows, vectors.rows, sampled, goal.threshold)
        del rows
        crowds, border = _crowds_among(searched, goal, resources)
        searched = _without(searched, crowds.nodes, "in crowds of duplicates")

    checkpoint = Checkpoint(out, searched, summary.settings(settings))
    parts, done, facts = find_edges(searched, checkpoint, out, resources)
    # The search did not see the rows that it left out, and took them for zero vectors.
    known = _OF_ALL_ROWS if crowds else _OF_ALL_ROWS[:1]
    facts["diagnostics"] = notes + [own for own in facts["diagnostics"] if own["kind"] not in known]
    graph = UnpublishedGraph(vectors.count, vectors.nodes_file, parts, done, facts)
    pairs = Pairs(graph, asked_threshold(graph, settings), vectors.rows, border)
    return pairs, np.fromfile(waiting, np.int32), copies, crowds


def _crowds_among(
    vectors: Vectors, goal: Goal, resources: Resources
) -> tuple[Crowds, EdgeFiles | None]:
    """Also returns their edges with the other rows; of two sets, each one's best match."""
    (scratch := resources.scratch / "crowds").mkdir()
    resources = replace(resources, scratch=scratch)
    index = index_for_crowds(vectors, goal, resources)
    crowded = crowded_rows(index, goal, replace(resources, backend=resources.backend.host))
    nodes, space, border = np.flatnonzero(crowded).astype(np.int32), index.space, None
    if 0 < len(nodes) < len(index.cells.groups.nodes):
        border = _border(index, crowded, goal, resources)
    space = replace(space, rows=vectors.rows, codes=space.codes.held(False))
    return Crowds(nodes, space, goal.threshold, resources), border


def _border(index: Index, crowded: np.ndarray, goal: Goal, resources: Resources) -> EdgeFiles:
    space, cells, threshold, scratch = index.space, index.cells, goal.threshold, resources.scratch
    parts = Parts(LocalFolder(scratch), "border", node_dtype(len(crowded)), scratch, goal.tuning)
    parts.folder.make(parts.name)
    collector = EdgeCollector(threshold, runner := Runner(parts, space.metric, resources))
    if index.vectors.sides.are_two:
        nodes, costs = cells.groups.nodes[crowded[cells.groups.nodes]], resources.backend.costs
        sweep = Sweep(len(nodes) * len(index.vectors.sides.right) * costs.pair(space.codes.width))
        exact = partial(sweep.offers, resources.backend, space, cells, None)
        targets = list_targets(cells, space, 1, resources)
        ranker = Ranker(space, threshold, 1, 0, exact, targets, goal.tuning.list_entries)
        collector = ListCollector(ranker, index.mapped_bytes, runner)
        search(index, Queries(nodes), sweep, collector)
    else:
        tiles = Between.parts_of(cells, crowded, space.limit(threshold), threshold)
        search(space, Queries(), tiles, collector)
    return collector.files()


def _without(vectors: Vectors, nodes: np.ndarray, what: str) -> Vectors:
    """The vectors with these rows of the first set listed as zero ones, which a search skips."""
    if not len(nodes):
        return vectors
    log.info("Writing no edges for %s: %s.", counted(len(nodes), "row"), what)
    if isinstance(vectors, IndexedVectors) and (own := vectors.queries):
        vectors = replace(vectors, queries=replace(own, zero=np.sort(np.append(own.zero, nodes))))
    digest = f"{vectors.digest}-{crc32c(nodes.view(np.uint8).data, 0):08x}"
    return replace(vectors, zero=np.sort(np.append(vectors.zero, nodes)), digest=digest)
