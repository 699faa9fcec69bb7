"""Staging: the inputs become one matrix on disk and nodes.parquet, in input order."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from graphbuild.errors import GraphBuildError, InputError, is_disk_full, raise_if_exhausted
from graphbuild.execute.budget import Budget, release_memory
from graphbuild.execute.protocol import Executor
from graphbuild.execute.threads import Threads
from graphbuild.native._io import MAX_DIMENSION
from graphbuild.progress import Progress, log
from graphbuild.sources.files.changes import unchanged
from graphbuild.sources.files.file import File
from graphbuild.sources.files.shards import in_order
from graphbuild.sources.memory.arrays import Array
from graphbuild.sources.records.batch import Source
from graphbuild.sources.records.dtypes import RAW_TYPES
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.rules import Schema, Skipped, find_schema
from graphbuild.staging import sparse_rows
from graphbuild.staging.centered_rows import center_rows
from graphbuild.staging.duplicates import find_dropped
from graphbuild.staging.final_ids import final_pages, id_files
from graphbuild.staging.id_pages import IdPages
from graphbuild.staging.labels import RecordKeys, Rules
from graphbuild.staging.matrix import assemble
from graphbuild.staging.nodes import Side, write_nodes
from graphbuild.staging.origins import check_totals, origins, write_records
from graphbuild.staging.pieces import Item, Piece, Reader
from graphbuild.staging.schedule import TASK_MEMORY, find_spans, plan_tasks, readers, usual_bytes
from graphbuild.storage.checksums import RESUME, StoredFile
from graphbuild.storage.folder import LocalFolder
from graphbuild.units import counted, human_bytes
from graphbuild.vectors.narrow import NarrowTable
from graphbuild.vectors.shared_file import SharedFile
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table

DOWNLOADS = "downloads"
MAX_LOSSES_SHOWN = 20


def stage(
    sources: Sequence[Source],
    against: Sequence[Source] | None,
    options: ReadOptions,
    folder: Path,
    executor: Executor,
    budget: Budget,
    *,
    center: bool = False,
    scores_zero: bool = False,
    later: Callable[[int], int] = lambda rows: 0,
    rules: Rules = Rules(),  # noqa: B008
    dense_for: str = "",
) -> Vectors:
    """Leaves the matrix and nodes.parquet in `folder`, which workers must see too.

    `later` gives the memory that later stages need for a number of rows, so that a refusal can
    advise a budget that is enough for them too. With `scores_zero`, a zero row is like any other.
    `dense_for` names what needs sparse rows to be made dense, if anything does.
    """
    work = folder.absolute() / "staging"
    options = replace(options, sparse=False) if dense_for else options
    sets = [in_order(side, options) for side in (sources, against) if side is not None]
    sides, given_ids = id_files(sets, options)
    inputs = _with_caches(sides, work / DOWNLOADS)
    try:
        shutil.rmtree(work, ignore_errors=True)
        (work / DOWNLOADS).mkdir(parents=True)
        how = (center, scores_zero, later, rules, dense_for)
        return _stage(inputs, given_ids, options, work, executor, budget, *how)
    except OSError as error:
        raise_if_exhausted(error)
        if is_disk_full(error):
            raise _disk_full(folder, "filled up while the vectors were staged") from None
        raise GraphBuildError(
            f"{folder}: staging the vectors failed ({error}). Choose another --scratch folder."
        ) from error
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _stage(
    inputs: list[Sequence[Source]],
    given_ids: list[File],
    options: ReadOptions,
    work: Path,
    threads: Executor,
    budget: Budget,
    center: bool,
    scores_zero: bool,
    later: Callable[[int], int],
    rules: Rules,
    dense_for: str,
) -> Vectors:
    with unchanged(source for side in inputs for source in side):
        rules.check(inputs, options)
        spans = find_spans(inputs, options, threads, budget.expecting(later(0)))
        items = [item for side in spans for item in side]
        extra, name = max(((span.memory, file.name) for _, file, span in items), default=(0, ""))
        records = sum(span.records or 0 for _, _, span in items)
        executor = readers(threads, budget.expecting(later(records)), extra, name)
        schemas = _schemas(spans, options)
        _check_sparse(schemas, center, dense_for)
        options = replace(options, sparse=(is_sparse := schemas[0].sparse))
        if extra:
            release_memory()
        pieces = _read(spans, schemas, options, work / "rows", executor)
        how = (pieces, options, work / "keys", Threads(1 if extra else executor.threads))
        keys = RecordKeys.read(rules, inputs, *how) if rules.given else None
    shutil.rmtree(work / DOWNLOADS, ignore_errors=True)
    memory, tuning = usual_bytes(budget), options.tuning
    peak = budget.used + max(memory, executor.threads * (TASK_MEMORY + extra))
    executor = readers(threads, budget)
    dropped = _report_skipped(pieces, options)

    sides = []
    named = final_pages(inputs, pieces, given_ids, options, work, executor)
    for sources, pages in zip(inputs, named, strict=True):
        id_pages = IdPages(pages, [source.name for source in sources])
        repeats = find_dropped(id_pages, options, work, executor, memory)
        sides.append(Side(id_pages, repeats))
    count, dim, labels = sum(side.count for side in sides), schemas[0].dim, None
    dropped["duplicate_ids"] = sum(side.id_pages.count for side in sides) - count
    if keys:
        skips = options.on_bad_record == "skip"
        labels, sides = keys.of_nodes(sides, skips, work.parent / "labels")
        dropped["bad_records"] += count - (count := labels.keys.count)
    places = write_records(sides[0], work.parent / "records") if options.keeps_records else None
    if dropped["duplicate_ids"]:
        message = "Dropped %s with a duplicate ID, keeping the %s of each."
        log.warning(message, counted(dropped["duplicate_ids"], "record"), options.on_duplicate_id)
    nodes_path = work.parent / "nodes.parquet"
    zero, digest, checksum = write_nodes(nodes_path, sides, dim, executor)
    if count >= 4 * tuning.batch_rows:  # For fewer rows, starting tasks costs more than it saves.
        _discard({page.path for side in sides for page in side.id_pages.pages}, executor)

    wide = any(piece.wide for side in pieces for piece in side)
    path = work.parent / "vectors"
    raw, width = work / "raw" if center or is_sparse else path, _width(schemas[0])
    rows = Table(raw, _dtype(wide or is_sparse), count, width)
    segments = [[segment for piece in side for segment in piece.segments] for side in pieces]
    masks, target = [side.dropped for side in sides], rows
    types = {segment.dtype for side in segments for segment in side}
    if (narrow := _narrow_type(schemas)) and types == {RAW_TYPES[narrow].numpy}:
        rows = NarrowTable(raw, rows.dtype, count, width, narrow=narrow)
        target = replace(target, dtype=types.pop())
    assemble(list(zip(segments, masks, strict=True)), target, executor, tuning)
    found = origins(inputs, sides)
    if is_sparse:
        rows = sparse_rows.joined(rows, work, path, dim)
    else:
        check_totals(inputs, pieces, found, rows)
    zero = zero[:0] if scores_zero else zero
    if center:
        _discard({segment.path for side in segments for segment in side}, executor)
        live = count - len(zero)
        rows, zero = center_rows(rows, live, path, executor, tuning.sum_values, scores_zero)
    numbered = not given_ids and not all(any(piece.named for piece in own) for own in pieces)
    side_start = sides[0].count if len(sides) > 1 else None
    nodes_file = StoredFile(LocalFolder(work.parent), nodes_path.name, *checksum, RESUME)
    facts = (dropped, digest, peak, found, numbered)
    return Vectors(rows, nodes_file, zero, side_start, *facts, labels=labels, records=places)


def _with_caches(inputs: list[Sequence[Source]], folder: Path) -> list[Sequence[Source]]:
    return [
        [
            replace(source, cache=folder / f"{side}-{index}")
            if isinstance(source, File) and source.remote
            else source
            for index, source in enumerate(sources)
        ]
        for side, sources in enumerate(inputs)
    ]


def _schemas(spans: list[list[Item]], options: ReadOptions) -> list[Schema]:
    """Each side's schema. The sides must share a dimension, but each has its own kind of ID."""
    sides = [{index: source for index, source, _ in items} for items in spans]
    schemas = [find_schema(list(side.values()), options) for side in sides]
    first = next((schema for schema in schemas if schema.dim), schemas[0])
    if schemas[-1].dim not in (0, first.dim):
        raise InputError(
            f"{schemas[-1].dim_origin}: the embedding has {schemas[-1].dim} values, but that of "
            f"{first.dim_origin} has {first.dim}. Both sides of --against need one dimension."
        )
    sparse = any(schema.sparse for schema in schemas)
    return [
        replace(schema, dim=first.dim, dim_origin=first.dim_origin, sparse=sparse)
        for schema in schemas
    ]


def _check_sparse(schemas: list[Schema], center: bool, dense_for: str) -> None:
    where, dim = schemas[0].dim_origin, schemas[0].dim
    if center and any(schema.came_sparse for schema in schemas):
        raise InputError(
            f"{where}: the rows are sparse, and --center would fill in all their zeros. Leave out "
            "--center, or give dense rows."
        )
    if dense_for and schemas[0].sparse:
        raise InputError(
            f"{where}: the sparse rows have {dim:,} columns. They must be made dense for "
            f"{dense_for}, and then the limit is {MAX_DIMENSION:,}. Use fewer columns, or search "
            "the rows themselves with `build` or `dedup`, which keep them sparse."
        )


def _width(schema: Schema) -> int:
    """Of the rows that the tasks write."""
    return sparse_rows.POINTER_WIDTH if schema.sparse else schema.dim


def _read(
    spans: list[list[Item]],
    schemas: list[Schema],
    options: ReadOptions,
    matrix: Path,
    executor: Executor,
) -> list[list[Piece]]:
    """Runs the reading tasks, and returns each side's results in input order."""
    dtype = _dtype(any(schema.wide or schema.sparse for schema in schemas))
    if narrow := _narrow_type(schemas):
        dtype = RAW_TYPES[narrow].numpy
    tasks = plan_tasks(spans, matrix, dtype, executor.slots, options.tuning)
    foreseen = sum(task.place.rows for task in tasks if task.place)
    file = _create(matrix, foreseen * _width(schemas[0]) * dtype.itemsize)
    reader = Reader(file, schemas, options, narrow)
    reader.failures.mkdir()

    done: dict[int, Piece] = {}
    pieces: list[list[Piece]] = [[] for _ in spans]
    with Progress("Reading", sum(task.size for task in tasks) or None, "bytes") as progress:
        # Data in the caller's memory is read here, and never sent to a worker.
        for kind, runner in ((File, executor), (Array, Threads(executor.threads))):
            own = [task for task in tasks if isinstance(task.items[0][1], kind)]
            results = runner.map(reader, own, progress, [task.size for task in own])
            done.update(zip((task.number for task in own), results, strict=True))
        for task in tasks:
            piece = done.get(task.number) or reader(task)  # A stream: here Ctrl-C reaches it.
            if piece.error:
                raise piece.error
            pieces[task.side].append(piece)
    return pieces


def _create(matrix: Path, size: int) -> SharedFile:
    usage = shutil.disk_usage(matrix.parent)
    if usage.total and size > usage.free:  # Some mounted stores report no size.
        needs = f"has {human_bytes(usage.free)} free, and the vectors need {human_bytes(size)}"
        raise _disk_full(matrix.parent.parent, needs)
    return SharedFile.create(matrix, size)


def _discard(paths: set[Path], executor: Executor) -> None:
    """Deletes files on all threads, because freeing their cached pages takes time."""
    executor.map(partial(Path.unlink, missing_ok=True), list(paths))


def _report_skipped(pieces: list[list[Piece]], options: ReadOptions) -> dict[str, int]:
    skipped = Skipped()
    for side in pieces:
        here = Skipped()
        for piece in side:
            here.add(piece.skipped)
        if here.counts and options.on_bad_record == "skip" and not any(p.pages for p in side):
            raise InputError(
                f"{next(iter(here.examples.values()))} Every record is bad, so skipping them "
                "leaves nothing. Check the inputs, --embedding-feature and --id-feature."
            )
        skipped.add(here)
    for fault, first in skipped.examples.items():
        log.warning("Skipped %s like this one: %s", counted(skipped.counts[fault], "record"), first)
    for loss in list(skipped.losses.values())[:MAX_LOSSES_SHOWN]:
        log.warning("Damaged file: %s", loss)
    if (more := len(skipped.losses) - MAX_LOSSES_SHOWN) > 0:
        log.warning("Damaged files: %s more.", f"{more:,}")
    damaged = {"damaged_files": len(skipped.losses)} if skipped.losses else {}
    return {"duplicate_ids": 0, "bad_records": skipped.counts.total(), **damaged}


def _narrow_type(schemas: list[Schema]) -> str | None:
    """The type under float32 in which all the rows are expected to come, if there is one."""
    types = {None if schema.sparse else schema.narrow for schema in schemas}
    return types.pop() if len(types) == 1 else None


def _dtype(wide: bool) -> np.dtype:
    return np.dtype(np.float64 if wide else np.float32)


def _disk_full(folder: Path, finding: str) -> GraphBuildError:
    return GraphBuildError(
        f"{folder}: no space left: the scratch disk {finding}. "
        "Free some space, or choose a larger disk with --scratch."
    )
