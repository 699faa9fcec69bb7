"""`graphbuild.dedup`: which rows to keep, from the data or from a stored graph."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.checks import switch
from graphbuild.config import Settings
from graphbuild.duplicates.copies import Copies
from graphbuild.duplicates.kept import NOT_PARQUET, KeptRows
from graphbuild.duplicates.order import Key, checked_preference, columns_of, keys_in, ranks_of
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
from graphbuild.pipeline.keywords import BuildKeywords, DedupKeywords, named_in_full
from graphbuild.pipeline.recheck import restaged
from graphbuild.pipeline.resources import open_resources
from graphbuild.progress import log, showing
from graphbuild.segments.inputs import lone_store, with_stores
from graphbuild.sources.records.options import ReadOptions, as_built
from graphbuild.sources.resolve import id_lists_of, paths_of, resolve
from graphbuild.staging.own_files import OwnFiles
from graphbuild.storage import Location, redact
from graphbuild.storage.scratch import scratch_folder
from graphbuild.urls import real_place, real_places

if TYPE_CHECKING:
    from typing_extensions import Unpack

Summary = dict[str, Any]


def dedup(
    data: Any,
    *,
    threshold: float | None = None,
    prefer: Any = None,
    against: Any = None,
    add: bool = False,
    kept: Location | None = None,
    inputs: Any = None,
    id: str | None = None,
    embedding: str | None = None,
    **settings: "Unpack[DedupKeywords]",
) -> pa.Table:
    """A table with each row's `id`, whether to `keep` it, and else `duplicate_of` and `weight`.

    Rows are taken by falling `prefer`, and then in input order. That is a score for each row, a
    column's name ("name:asc" for rising), or a list of those. A row is dropped if one that was kept
    before it reaches `threshold` with it; or, with `against`, if a row of that second set does.
    `kept` names a file for the kept rows, with all their columns.

    With `add`, the second set is a kept index. Duplicates within `data` are then dropped too, and
    the kept rows are added to it, in place of any stored rows with the IDs of `data`.

    `data` is whatever `build` takes, and `settings` are the other fields of `GraphBuilderConfig`.
    It may also be a graph, which has its own threshold. A stricter one, or a column to prefer by,
    then needs the `inputs` of its build.
    """
    graph = graph_in(data)
    short = {"threshold": threshold, "id": id, "embedding": embedding}
    # A build's own settings get a message that says why they do not apply.
    lists = {"k": cast(dict[str, Any], settings).pop("k", None)}
    given = rule_of(graph) | named_in_full(dedup, BuildKeywords, settings, **short) | lists
    if given.get("similarity_threshold") is None:
        raise InputError("Which rows are duplicates? Give threshold=0.9, say, or a graph.")
    data, config = with_indexes(data, Settings(against=against, **given))
    with showing(config.progress), scratch_folder(config.scratch) as folder:
        how = (prefer, inputs, switch("add", add), kept)
        done = dedup_to(folder / "keep.parquet", graph or data, config, *how)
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
    kept: Location | None = None,
) -> dict[str, Any]:
    """Writes the table of `dedup` as Parquet, and returns its summary.

    `data` and `settings` come from `with_indexes`.
    """
    graph = data if isinstance(data, StoredGraph) else None
    keys, settings = keys_in(prefer), replace(settings, keeps_records=kept is not None)
    _check_options(output, settings, kept)
    if add:
        _check_adding(settings, graph)
    if graph:
        by_column = any(isinstance(key.values, str) for key in keys)
        check_graph(graph, settings, by_column, inputs is not None)
    elif inputs is not None:
        raise InputError("--inputs (inputs=) goes with a stored graph. Here, leave it out.")
    else:
        settings = replace(settings, aside=settings.aside + columns_of(keys, data))
    two_sets = sides_of(graph).are_two if graph else settings.against is not None and not add
    keys = checked_preference(keys, inputs if graph else data, two_sets)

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
    with ExitStack() as stack:
        opened = partial(
            ExportOutput, settings=settings, sources=[*names, graph.path] if graph else names
        )
        out, rows = stack.enter_context(opened(output)), None
        if kept is not None and first:
            options = ReadOptions.of(as_built(settings, graph.manifest) if graph else settings)
            rows = KeptRows(first, options, stack.enter_context(opened(kept)))
        if graph:
            found = _of_graph(graph, first, keys, out, rows)
        elif store and asks_index:
            found = against_index(first, keys, store, add, out, rows)
        else:
            found = _of_data(first, keys, out, rows)
        for own in (rows.out, out) if rows else (out,):
            own.publish()
    return {"path": out.name, **found, **({"kept_path": rows.out.name} if rows else {})}


def _of_data(inputs: Any, keys: list[Key], out: ExportOutput, rows: KeptRows | None) -> Summary:
    with open_resources(out.settings, out.scratch, out.access_check()) as resources:
        vectors, resources = read_sets(inputs, out.settings, resources)
        check_node_count(vectors.count)
        budget = room_for_dedup(resources.whole_budget, vectors.count, vectors.nodes_file)
        found = pairs_among(vectors, inputs, keys, out.settings, out, resources)
    summary = write_dedup(*found, out, budget)
    if rows:
        rows.write(vectors.records, out)
    return summary


def _of_graph(
    graph: StoredGraph, inputs: Any, keys: list[Key], out: ExportOutput, rows: KeptRows | None
) -> Summary:
    settings, threshold, vectors = out.settings, asked_threshold(graph, out.settings), None
    with ExitStack() as stack:
        if inputs is not None:
            here = replace(settings, device="cpu", scheduler=None, workers=None)
            here.scratch = out.scratch
            vectors, settings, _ = stack.enter_context(restaged(graph, inputs, here, False))
        budget = room_for_dedup(Budget.of(settings), graph.num_nodes, nodes_file(graph))
        ranks = ranks_of(keys, inputs, graph.num_nodes, nodes_file(graph), settings)
        pairs = Pairs(graph, threshold, vectors.rows if vectors else None)
        summary = write_dedup(pairs, ranks, Copies(), None, out, budget)
        if rows and vectors:
            rows.write(vectors.records, out)
        return summary


def _check_options(output: Location, settings: Settings, kept: Location | None) -> None:
    if kept is not None and real_place(kept) == real_place(output):
        raise InputError(f"{redact(output)} is named for both outputs. Give --kept another name.")
    for name in ("k", "max_neighbors", "min_neighbors"):
        if getattr(settings, name):
            raise InputError(
                f"dedup looks at every pair that reaches the threshold. Leave out {name}."
            )
    if settings.previous is not None:
        raise InputError(
            "dedup takes no previous graph. Update it with build, and dedup the result."
        )
    if redact(output).lower().endswith(NOT_PARQUET):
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
