"""`dedup` against a kept index, which may then take in the rows that are kept."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.duplicates import greedy
from graphbuild.duplicates.kept import KeptRows
from graphbuild.duplicates.matches import NONE, Matches
from graphbuild.duplicates.order import Key
from graphbuild.duplicates.table import room_for_dedup, summary_of, write_table
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import check_node_count
from graphbuild.graph.edges import Edges, turned
from graphbuild.pipeline.dedup_crowds import scratch_parts
from graphbuild.pipeline.dedup_rows import pairs_among
from graphbuild.pipeline.index import as_indexed
from graphbuild.pipeline.inputs import few_rows, on_cpu_if_short, read_queries, shared
from graphbuild.pipeline.question import Question
from graphbuild.pipeline.resources import open_resources
from graphbuild.pipeline.revision import Batch, Revision
from graphbuild.planning.diagnostics import zero_vectors
from graphbuild.search.goal import Goal
from graphbuild.segments.nodes import node_ids, staged_ids
from graphbuild.segments.snapshot import Snapshot
from graphbuild.segments.stores import Store
from graphbuild.vectors.staged import Vectors


def against_index(
    inputs: Any, keys: list[Key], store: Store, add: bool, out: ExportOutput, rows: KeptRows | None
) -> dict[str, Any]:
    """The index is searched exactly. Under `add` it is locked from before then."""
    settings = out.settings
    with store.writing(settings) if add else nullcontext() as writing:
        snapshot = store.current()
        settings = as_indexed(settings, snapshot) if add else settings
        here = on_cpu_if_short(settings, few_rows(inputs), snapshot)
        with open_resources(here, out.scratch, out.access_check()) as resources:
            batch, resources = read_queries(inputs, snapshot, settings, resources)
            check_node_count(batch.count + snapshot.count)
            budget = room_for_dedup(resources.whole_budget, batch.count, batch.nodes_file)
            if revision := writing and Revision(snapshot, writing, resources):
                revision.make_way(batch)
                snapshot = revision.snapshot
            goal = Goal.of(settings)
            stored, exact = _best_matches(batch, snapshot, replace(goal, k=1), resources)
            if revision:
                among = pairs_among(batch, inputs, keys, settings, out, resources)
                found = greedy.matches_of(*among, budget, goal.tuning.dedup_edges, stored.src)
            else:
                found = Matches(goal.metric, None, batch.count)
            found.overrule(stored, exact)
            notes = zero_vectors(batch.zero)
            summary = summary_of(
                found, goal.shown(goal.threshold), among[0].graph if revision else None
            )
            summary["diagnostics"] = summary["diagnostics"] or notes
            if revision:
                summary["index_rows"] = snapshot.count + summary["kept"]
            names = partial(node_ids, staged_ids(batch), snapshot)
            write_table(found, batch.nodes_file, names, summary, out)
            if rows:
                rows.write(batch.records, out)
            if revision:
                revision.commit(Batch(batch, found.nodes == NONE))
    return summary


def _best_matches(
    batch: Vectors, snapshot: Snapshot, goal: Goal, resources: Resources
) -> tuple[Edges, np.ndarray]:
    """Each row's best stored one, where that reaches the threshold, with its float64 score."""
    question = Question.against(shared(snapshot, resources), batch, goal, resources)
    parts = scratch_parts("matches", question.space.rows.count, resources)
    batches = (own for done in question.answer(parts).done.values() for own in parts.read(done))
    found = turned(Edges.joined(batches), goal.metric)
    return found, question.space.scores(found.src, found.dst)
