"""The pairs of duplicates among staged rows, and the order in which `dedup` takes those rows."""

from dataclasses import replace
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
from graphbuild.graph.decoding import BATCH_EDGES
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import UnpublishedGraph
from graphbuild.index.pairs import PairSample
from graphbuild.native._io import crc32c
from graphbuild.pipeline import summary
from graphbuild.pipeline.answer import Answer
from graphbuild.pipeline.build import find_edges
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.dedup_crowds import crowds_among, scratch_parts
from graphbuild.pipeline.small import is_plain, most_bytes, small_search
from graphbuild.planning import diagnostics
from graphbuild.planning.crowds import has_crowds, sampled_edges
from graphbuild.progress import log
from graphbuild.search.collectors.held import TooLarge
from graphbuild.search.goal import Goal
from graphbuild.segments.nodes import IndexedVectors
from graphbuild.tuning import Tuning
from graphbuild.units import counted
from graphbuild.vectors.staged import Vectors

HELD_EDGE_BYTES = 64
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
    sampled = sampled_edges(searched, goal)
    if has_crowds(vectors, sampled, goal):
        notes += _shape_of(searched, sampled.only(slice(0)) if goal.k else sampled, goal)
        crowds, border = crowds_among(searched, goal, resources)
        searched = _without(searched, crowds.nodes, "in crowds of duplicates")

    if not (found := _of_few(searched, settings, resources)):
        checkpoint = Checkpoint(out, searched, summary.settings(settings))
        found = find_edges(searched, checkpoint, out, resources)
    parts, done, facts = found
    # The search did not see the rows that it left out, and took them for zero vectors.
    known = _OF_ALL_ROWS if crowds else _OF_ALL_ROWS[:1]
    facts["diagnostics"] = notes + [own for own in facts["diagnostics"] if own["kind"] not in known]
    graph = UnpublishedGraph(vectors.count, vectors.nodes_file, parts, done, facts)
    pairs = Pairs(graph, asked_threshold(graph, settings), vectors.rows, border)
    return pairs, np.fromfile(waiting, np.int32), copies, crowds


def _of_few(vectors: Vectors, settings: Settings, resources: Resources) -> Answer | None:
    """None unless the search is too short to be planned. Only a planned one can be tuned."""
    rows, spare = vectors.rows, resources.budget.spare
    most = min(most_bytes([len(own) for own in vectors.sides.sets], settings), spare / 2)
    if not (is_plain(settings) and settings.tuning == Tuning() and 0 < rows.nbytes <= most):
        return None
    here = replace(resources, backend=resources.backend.host)
    held, room = replace(vectors, rows=rows.held()), (spare - 2 * rows.nbytes) // HELD_EDGE_BYTES
    try:
        edges, facts = small_search(held, settings, here, room)
    except TooLarge:
        return None
    parts = scratch_parts("few", vectors.count, resources)
    batches = (
        edges.only(slice(at, at + BATCH_EDGES)) for at in range(0, len(edges.src), BATCH_EDGES)
    )
    done = parts.write("found", batches, {})
    notes = _shape_of(held, edges._replace(weight=np.ones_like(edges.weight)), Goal.of(settings))
    facts |= {"side_start": vectors.side_start, "diagnostics": notes}
    return Answer(parts, {done.task: done}, facts)


def _shape_of(vectors: Vectors, sampled: Edges, goal: Goal) -> list[dict[str, str]]:
    rows = PairSample.draw(vectors, goal.metric, goal.rng("pairs"))
    return diagnostics.shape_of(rows, vectors.rows, sampled, goal.threshold)


def _without(vectors: Vectors, nodes: np.ndarray, what: str) -> Vectors:
    """The vectors with these rows of the first set listed as zero ones, which a search skips."""
    if not len(nodes):
        return vectors
    log.info("Writing no edges for %s: %s.", counted(len(nodes), "row"), what)
    if isinstance(vectors, IndexedVectors) and (own := vectors.queries):
        vectors = replace(vectors, queries=replace(own, zero=np.sort(np.append(own.zero, nodes))))
    digest = f"{vectors.digest}-{crc32c(nodes.view(np.uint8).data, 0):08x}"
    return replace(vectors, zero=np.sort(np.append(vectors.zero, nodes)), digest=digest)
