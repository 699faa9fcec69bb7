"""`graphbuild.dedup`: which rows to keep, from the data or from a stored graph."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.config import Settings, checked
from graphbuild.duplicates.copies import Copies, find_copies
from graphbuild.duplicates.order import checked_preference, columns_of, ranks_of
from graphbuild.duplicates.pairs import Pairs
from graphbuild.duplicates.stored import asked_threshold, check_graph, graph_in, rule_of
from graphbuild.duplicates.table import is_dedup, room_for_dedup, write_dedup
from graphbuild.errors import InputError
from graphbuild.execute.budget import Budget
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import check_node_count
from graphbuild.graph.reader import StoredGraph, UnpublishedGraph, nodes_file, sides_of
from graphbuild.pipeline import summary
from graphbuild.pipeline.build import find_edges
from graphbuild.pipeline.checkpoint import Checkpoint
from graphbuild.pipeline.one_call import named_in_full
from graphbuild.pipeline.recheck import restaged
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.planning.diagnostics import zero_vectors
from graphbuild.progress import log, showing
from graphbuild.search.goal import Goal
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import id_lists_of, paths_of, resolve
from graphbuild.staging.own_files import OwnFiles
from graphbuild.storage import Location, redact
from graphbuild.storage.scratch import scratch_folder
from graphbuild.urls import real_places

_NOT_PARQUET = (".csv", ".tsv", ".txt", ".json", ".jsonl")


def dedup(
    data: Any,
    *,
    threshold: float | None = None,
    prefer: Any = None,
    against: Any = None,
    inputs: Any = None,
    id: str | None = None,
    embedding: str | None = None,
    **settings: Any,
) -> pa.Table:
    """A table with each row's `id`, whether to `keep` it, and else `duplicate_of` and `weight`.

    Rows are taken by falling `prefer` (a score for each row, or a column's name), then in input
    order. One is dropped if a row that was kept before it reaches `threshold` with it; or, with
    `against`, if a row of that second set does.

    `data` is whatever `build` takes, and `settings` are the other fields of `GraphBuilderConfig`.
    It may also be a graph, which has its own threshold. A stricter one, or a column to prefer by,
    then needs the `inputs` of its build.
    """
    graph = graph_in(data)
    given = rule_of(graph) | named_in_full("dedup", settings, threshold, id, embedding)
    if given.get("similarity_threshold") is None:
        raise InputError("Which rows are duplicates? Give threshold=0.9, say, or a graph.")
    config = checked(Settings(against=against, **given))
    with showing(config.progress), scratch_folder(config.scratch) as folder:
        done = dedup_to(folder / "keep.parquet", graph or data, config, prefer, inputs)
        for note in done["diagnostics"]:  # A table has no place to show them.
            log.warning("%s %s", note["finding"], note["remedy"])
        with pq.ParquetFile(folder / "keep.parquet") as file:
            return file.read()


def dedup_to(
    output: Location, data: Any, settings: Settings, prefer: Any = None, inputs: Any = None
) -> dict[str, Any]:
    """Writes the table of `dedup` as Parquet, and returns its summary."""
    graph = data if isinstance(data, StoredGraph) else None
    _check_options(output, settings)
    if graph:
        check_graph(graph, settings, isinstance(prefer, str), inputs is not None)
    elif inputs is not None:
        raise InputError("--inputs (inputs=) goes with a stored graph. Here, leave it out.")
    else:
        settings = replace(settings, aside=columns_of(prefer, data))
    two_sets = sides_of(graph).are_two if graph else settings.against is not None
    prefer = checked_preference(prefer, inputs if graph else data, two_sets)

    is_ours = OwnFiles(output, is_dedup)
    first, second = (
        None if given is None else resolve(given, is_ours)
        for given in (inputs if graph else data, settings.against)
    )
    if not graph:
        _check_apart(data, settings.against, first, second)
    settings = replace(settings, against=second, counts_rows=True)
    if second and not graph and settings.recall == 1 and not settings.lsh_splits:
        settings.k = 1  # Only each row's best match counts, however many there are.
    names = paths_of(first, second, id_lists_of(ReadOptions.of(settings)))
    with ExportOutput(output, settings, sources=[*names, graph.path] if graph else names) as out:
        found = _of_graph(graph, first, prefer, out) if graph else _of_data(first, prefer, out)
    return {"path": out.name, **found}


def _of_data(inputs: Any, prefer: Any, out: ExportOutput) -> dict[str, Any]:
    settings, goal = out.settings, Goal.of(out.settings)
    with open_resources(settings, out.scratch, out.access_check()) as resources:
        vectors, resources = read_inputs(inputs, settings, resources)
        check_node_count(vectors.count)
        budget = Budget(resources.budget.memory, resources.budget.threads)
        budget = budget.take(resources.backend.host_bytes)
        budget = room_for_dedup(budget, vectors.count, vectors.nodes_file)
        ranks = ranks_of(prefer, inputs, vectors.count, vectors.nodes_file, settings)
        copies = Copies()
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
    ranks = np.fromfile(waiting, np.int32)
    pairs = Pairs(graph, asked_threshold(graph, settings), vectors.rows)
    return write_dedup(pairs, ranks, copies, out, budget)


def _of_graph(graph: StoredGraph, inputs: Any, prefer: Any, out: ExportOutput) -> dict[str, Any]:
    settings, threshold, vectors = out.settings, asked_threshold(graph, out.settings), None
    with ExitStack() as stack:
        if inputs is not None:
            here = replace(settings, device="cpu", scheduler=None, workers=None)
            here.scratch = out.scratch
            vectors, settings, _ = stack.enter_context(restaged(graph, inputs, here))
        budget = room_for_dedup(Budget.of(settings), graph.num_nodes, nodes_file(graph))
        ranks = ranks_of(prefer, inputs, graph.num_nodes, nodes_file(graph), settings)
        pairs = Pairs(graph, threshold, vectors.rows if vectors else None)
        return write_dedup(pairs, ranks, Copies(), out, budget)


def _check_options(output: Location, settings: Settings) -> None:
    for name in ("k", "max_neighbors", "min_neighbors"):
        if getattr(settings, name):
            raise InputError(
                f"dedup looks at every pair that reaches the threshold. Leave out {name}."
            )
    if settings.previous is not None:
        raise InputError(
            "dedup takes no previous graph. Update it with build, and dedup the result."
        )
    if redact(output).lower().endswith(_NOT_PARQUET):
        raise InputError(
            f"{redact(output)}: dedup writes Parquet. Give a name such as keep.parquet."
        )


def _check_apart(data: Any, against: Any, first: Any, second: Any) -> None:
    """Each row of an input that is in both sets would be dropped as a duplicate of itself."""
    both = set(real_places(paths_of(first))) & set(real_places(paths_of(second)))
    if both or (against is not None and data is against):
        raise InputError(
            f"{min(both, default='The table')} is on both sides of --against, so each of its rows "
            "would match itself. Leave it out of the second set."
        )
