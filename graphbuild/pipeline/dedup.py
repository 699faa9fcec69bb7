"""`graphbuild.dedup`: which rows to keep, from the data or from a stored graph."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.config import Settings, switch
from graphbuild.duplicates.copies import Copies
from graphbuild.duplicates.order import checked_preference, columns_of, ranks_of
from graphbuild.duplicates.pairs import Pairs
from graphbuild.duplicates.stored import asked_threshold, check_graph, graph_in, rule_of
from graphbuild.duplicates.table import is_dedup, room_for_dedup, write_dedup
from graphbuild.errors import InputError
from graphbuild.execute.budget import Budget
from graphbuild.export.output import ExportOutput
from graphbuild.export.scan import check_node_count
from graphbuild.graph.reader import StoredGraph, nodes_file, sides_of
from graphbuild.pipeline.dedup_index import against_index
from graphbuild.pipeline.dedup_rows import pairs_among
from graphbuild.pipeline.index import merge_rows
from graphbuild.pipeline.inputs import few_rows, read_sets, searched_store, with_indexes
from graphbuild.pipeline.one_call import named_in_full
from graphbuild.pipeline.recheck import restaged
from graphbuild.pipeline.resources import open_resources
from graphbuild.progress import log, showing
from graphbuild.segments.inputs import lone_store, with_stores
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
    add: bool = False,
    inputs: Any = None,
    id: str | None = None,
    embedding: str | None = None,
    **settings: Any,
) -> pa.Table:
    """A table with each row's `id`, whether to `keep` it, and else `duplicate_of` and `weight`.

    Rows are taken by falling `prefer` (a score for each row, or a column's name), then in input
    order. One is dropped if a row that was kept before it reaches `threshold` with it; or, with
    `against`, if a row of that second set does.

    With `add`, the second set is a kept index. Duplicates within `data` are then dropped too, and
    the kept rows are added to it, in place of any stored rows with the IDs of `data`.

    `data` is whatever `build` takes, and `settings` are the other fields of `GraphBuilderConfig`.
    It may also be a graph, which has its own threshold. A stricter one, or a column to prefer by,
    then needs the `inputs` of its build.
    """
    graph = graph_in(data)
    given = rule_of(graph) | named_in_full("dedup", settings, threshold, id, embedding)
    if given.get("similarity_threshold") is None:
        raise InputError("Which rows are duplicates? Give threshold=0.9, say, or a graph.")
    data, config = with_indexes(data, Settings(against=against, **given))
    with showing(config.progress), scratch_folder(config.scratch) as folder:
        done = dedup_to(
            folder / "keep.parquet", graph or data, config, prefer, inputs, switch("add", add)
        )
        for note in done["diagnostics"]:  # A table has no place to show them.
            log.warning("%s %s", note["finding"], note["remedy"])
        with pq.ParquetFile(folder / "keep.parquet") as file:
            return file.read()


def dedup_to(
    output: Location,
    data: Any,
    settings: Settings,
    prefer: Any = None,
    inputs: Any = None,
    add: bool = False,
) -> dict[str, Any]:
    """Writes the table of `dedup` as Parquet, and returns its summary.

    `data` and `settings` come from `with_indexes`.
    """
    graph = data if isinstance(data, StoredGraph) else None
    _check_options(output, settings)
    if add:
        _check_adding(settings, graph)
    if graph:
        check_graph(graph, settings, isinstance(prefer, str), inputs is not None)
    elif inputs is not None:
        raise InputError("--inputs (inputs=) goes with a stored graph. Here, leave it out.")
    else:
        settings = replace(settings, aside=columns_of(prefer, data))
    two_sets = sides_of(graph).are_two if graph else settings.against is not None and not add
    prefer = checked_preference(prefer, inputs if graph else data, two_sets)

    is_ours, store = OwnFiles(output, is_dedup), lone_store(settings.against)
    first, second = (
        None if given is None else resolve(with_stores(given), is_ours)
        for given in (inputs if graph else data, settings.against)
    )
    if not graph:
        _check_apart(data, settings.against, first, second)
    names = paths_of(first, second, id_lists_of(ReadOptions.of(settings)))
    is_exact = settings.recall == 1 or few_rows(data) is not None
    asks_index = add or (not graph and is_exact and searched_store(data, settings))
    settings = replace(settings, against=None if asks_index else store or second, counts_rows=True)
    if settings.against and not graph and settings.recall == 1 and not settings.lsh_splits:
        settings.k = 1  # Only each row's best match counts, however many there are.
    with ExportOutput(output, settings, sources=[*names, graph.path] if graph else names) as out:
        if graph:
            found = _of_graph(graph, first, prefer, out)
        elif store and asks_index:
            found = against_index(first, prefer, store, add, out)
        else:
            found = _of_data(first, prefer, out)
        out.publish()
    return {"path": out.name, **found}


def _of_data(inputs: Any, prefer: Any, out: ExportOutput) -> dict[str, Any]:
    with open_resources(out.settings, out.scratch, out.access_check()) as resources:
        vectors, resources = read_sets(inputs, out.settings, resources)
        check_node_count(vectors.count)
        budget = room_for_dedup(resources.whole_budget, vectors.count, vectors.nodes_file)
        found = pairs_among(vectors, inputs, prefer, out.settings, out, resources)
    return write_dedup(*found, out, budget)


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


def _check_adding(settings: Settings, graph: StoredGraph | None) -> None:
    if graph or not (store := lone_store(settings.against)):
        raise InputError(
            "--add (add=True) takes rows, and adds them to the one index that --against names. "
            "To start an empty index, run `graphbuild index -o FOLDER`, or build_index()."
        )
    if settings.center or settings.lsh_splits:
        raise InputError(
            "--add searches the index's rows as they are stored, and exactly. "
            "Leave out --center and --lsh-splits."
        )
    if not store.current(()).has_codes:
        merge_rows(store, settings)


def _check_apart(data: Any, against: Any, first: Any, second: Any) -> None:
    """Each row of an input that is in both sets would be dropped as a duplicate of itself."""
    both = set(real_places(paths_of(first))) & set(real_places(paths_of(second)))
    if both or (against is not None and data is against):
        raise InputError(
            f"{min(both, default='The table')} is on both sides of --against, so each of its rows "
            "would match itself. Leave it out of the second set."
        )
