"""`graphbuild.dedup`: which rows to keep, from the data or from a stored graph."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.config import Settings, checked
from graphbuild.duplicates.copies import Copies, find_copies
from graphbuild.duplicates.order import as_scores, by_ids, by_index_of, columns_of, ranks_by
from graphbuild.duplicates.pairs import Pairs
from graphbuild.duplicates.table import is_dedup, room_for_dedup, write_dedup
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute.budget import Budget
from graphbuild.export.ids import ids_in
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import check_node_count, opened
from graphbuild.graph.manifest import MANIFEST, NODES, read_manifest
from graphbuild.graph.reader import StoredGraph, UnpublishedGraph, nodes_file
from graphbuild.metrics import metric_of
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
from graphbuild.sources.side_column import read_column
from graphbuild.staging.own_files import OwnFiles
from graphbuild.storage import Location, open_folder, redact
from graphbuild.storage.checksums import StoredFile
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


def graph_in(data: Any) -> StoredGraph | None:
    """The graph that `data` is or names, if any."""
    if isinstance(data, list) and len(data) == 1:
        data = data[0]
    if isinstance(data, StoredGraph):
        return opened(data)
    if not isinstance(data, str | os.PathLike):
        return None
    is_graph = False
    with suppress(OSError, GraphBuildError):  # Reading it as an input will say what is wrong.
        folder = open_folder(data)
        is_graph = folder.is_file(MANIFEST) and bool(folder.is_file(NODES) or read_manifest(folder))
    return opened(data) if is_graph else None


def rule_of(graph: StoredGraph | None) -> dict[str, Any]:
    """The settings that a graph gives `dedup`. Refuses one that lacks some of the pairs."""
    if graph is None:
        return {}
    built = graph.manifest["settings"]
    if built.get("k") or built.get("max_neighbors"):
        raise InputError(
            f"{graph.path} was built with {'--k' if built.get('k') else '--max-neighbors'}, so it "
            "may lack pairs of duplicates. Run dedup on its inputs with a threshold, or on a graph "
            "that was built with a threshold alone."
        )
    rule = {name: built[name] for name in ("similarity_threshold", "center")}
    return rule | {"metric": metric_of(graph.manifest).name}


def dedup_to(
    output: Location, data: Any, settings: Settings, prefer: Any = None, inputs: Any = None
) -> dict[str, Any]:
    """Writes the table of `dedup` as Parquet, and returns its summary."""
    graph = data if isinstance(data, StoredGraph) else None
    _check_options(output, settings)
    if graph:
        _check_for_graph(graph, settings, isinstance(prefer, str), inputs is not None)
    elif inputs is not None:
        raise InputError("--inputs (inputs=) goes with a stored graph. Here, leave it out.")
    if not graph:
        settings = replace(settings, aside=columns_of(prefer, data))
    if prefer is not None and (settings.against is not None or (graph and _two_sets(graph))):
        log.warning("Against a second set the order of the rows is of no account; ignoring prefer.")
        prefer = None
    prefer = by_index_of(inputs if graph else data, prefer)
    if not (prefer is None or isinstance(prefer, str) or hasattr(prefer, "iloc")):
        prefer = as_scores(prefer)

    is_ours = OwnFiles(output, is_dedup)
    first, second = (
        None if given is None else resolve(given, is_ours)
        for given in (inputs if graph else data, settings.against)
    )
    if not graph:
        _check_apart(data, settings.against, first, second)
    settings = replace(settings, against=second)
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
        ranks = _ranks(prefer, inputs, vectors.count, vectors.nodes_file, settings)
        copies = Copies()
        if settings.against is None:
            how = (goal.metric, goal.threshold, settings.tuning.dedup_copies, resources.threads)
            copies = find_copies(vectors, ranks, *how)
        # The search was promised the whole budget.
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
    return write_dedup(Pairs(graph, _threshold(settings), vectors.rows), ranks, copies, out, budget)


def _of_graph(graph: StoredGraph, inputs: Any, prefer: Any, out: ExportOutput) -> dict[str, Any]:
    settings, vectors = out.settings, None
    with ExitStack() as stack:
        if inputs is not None:
            here = replace(settings, device="cpu", scheduler=None, workers=None)
            here.scratch = out.scratch
            vectors, settings, _ = stack.enter_context(restaged(graph, inputs, here))
        budget = room_for_dedup(Budget.of(settings), graph.num_nodes, nodes_file(graph))
        ranks = _ranks(prefer, inputs, graph.num_nodes, nodes_file(graph), settings)
        pairs = Pairs(graph, _threshold(out.settings), vectors.rows if vectors else None)
        return write_dedup(pairs, ranks, Copies(), out, budget)


def _ranks(prefer: Any, inputs: Any, rows: int, ids: StoredFile, settings: Settings) -> np.ndarray:
    if isinstance(prefer, str):
        values = read_column(inputs, prefer, settings=settings, nodes=pa.chunked_array(ids_in(ids)))
        prefer = as_scores(values, f"The column {prefer!r}")
    elif hasattr(prefer, "iloc"):
        prefer = as_scores(by_ids(prefer, pa.chunked_array(ids_in(ids))))
    return ranks_by(prefer, rows)


def _threshold(settings: Settings) -> float:
    assert settings.similarity_threshold is not None, "only k lets a config go without"
    return settings.similarity_threshold


def _two_sets(graph: StoredGraph) -> bool:
    return graph.manifest.get("side_start") is not None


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


def _check_for_graph(
    graph: StoredGraph, settings: Settings, by_column: bool, has_inputs: bool
) -> None:
    rule, metric = rule_of(graph), metric_of(graph.manifest)
    own, asked = rule.pop("similarity_threshold"), _threshold(settings)
    for name, value in rule.items():
        if getattr(settings, name) != value:
            raise InputError(
                f"{graph.path} was built with {name}={value!r}. Leave out that setting, or run "
                "dedup on the inputs."
            )
    if metric.flipped(asked) < metric.flipped(own):
        raise InputError(
            f"{graph.path} was built at the threshold {own:.12g}, so it lacks the pairs that only "
            f"reach {asked:.12g}. Run dedup on its inputs, or leave out the threshold."
        )
    if settings.against is not None and not _two_sets(graph):
        raise InputError(
            f"{graph.path} was built from one set. To match it against another, run dedup on its "
            "inputs."
        )
    if has_inputs:
        return
    remedy = "Give the build's inputs, with --inputs (inputs= in Python)."
    if asked != own:
        raise InputError(f"A stricter threshold than the graph's needs its vectors. {remedy}")
    if settings.against is not None:
        raise InputError(f"With a graph, --against only names its build's second set. {remedy}")
    if by_column and not _two_sets(graph):
        raise InputError(f"A graph does not hold the column to prefer by. {remedy}")
