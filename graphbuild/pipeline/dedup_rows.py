"""The pairs of duplicates among staged rows, and the order in which `dedup` takes those rows."""

from typing import Any

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.config import Settings
from graphbuild.duplicates.copies import Copies, find_copies
from graphbuild.duplicates.order import Key, ranks_of
from graphbuild.duplicates.pairs import Pairs
from graphbuild.duplicates.stored import asked_threshold
from graphbuild.export.output import ExportOutput
from graphbuild.graph.reader import UnpublishedGraph
from graphbuild.pipeline import summary
from graphbuild.pipeline.build import find_edges
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.planning.diagnostics import zero_vectors
from graphbuild.search.goal import Goal
from graphbuild.vectors.staged import Vectors


def pairs_among(
    vectors: Vectors,
    inputs: Any,
    keys: list[Key],
    settings: Settings,
    out: ExportOutput,
    resources: Resources,
) -> tuple[Pairs, np.ndarray, Copies]:
    """Also returns each row's rank, and the copies that the search has left out."""
    goal, copies = Goal.of(settings), Copies()
    ranks = ranks_of(keys, inputs, vectors.count, vectors.nodes_file, settings)
    if not vectors.sides.are_two:
        how = (goal.metric, goal.threshold, settings.tuning.dedup_copies, resources.threads)
        copies = find_copies(vectors, ranks, *how)
    # The ranks wait on disk, so that the search has the whole budget.
    (waiting := out.scratch / "ranks").write_bytes(ranks.data)
    del ranks
    searched = copies.left_out(vectors)
    checkpoint = Checkpoint(out, searched, summary.settings(settings))
    parts, done, facts = find_edges(searched, checkpoint, out, resources)
    # The search counted the copies that it left out among the zero vectors.
    notes = [note for note in facts["diagnostics"] if note["kind"] != "zero_vectors"]
    facts["diagnostics"] = zero_vectors(vectors.zero) + notes
    graph = UnpublishedGraph(vectors.count, vectors.nodes_file, parts, done, facts)
    pairs = Pairs(graph, asked_threshold(graph, settings), vectors.rows)
    return pairs, np.fromfile(waiting, np.int32), copies
