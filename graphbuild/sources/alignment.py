"""Lines a column of the inputs up with the nodes of the graph that was built from them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuild.errors import InputError
from graphbuild.sources.batch import Span
from graphbuild.sources.choice import with_columns
from graphbuild.sources.faults import quote
from graphbuild.sources.file import File
from graphbuild.sources.id_lists import column_ids, read_ids
from graphbuild.sources.ids import Ids, Kind
from graphbuild.sources.one_pass import OnePass
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.resolve import resolve_files
from graphbuild.sources.rules import Skipped, find_schema, screen

_REMEDY = "Give the inputs of the build, in the same order."


def of_nodes(
    chunks: Callable[[], Iterator[pa.Array]],
    sources: list[Any],
    nodes: pa.ChunkedArray,
    options: ReadOptions,
) -> Iterator[pa.Array]:
    """The chunks, less the records that the build dropped. Raises if the rest are not the nodes."""
    sources = [
        replace(s, format=s.inspect(options)[0]) if isinstance(s, File) else s for s in sources
    ]
    places, start = None, 0
    if not any(isinstance(source, OnePass) for source in sources):
        may_drop = options.on_bad_record != "error" or options.on_duplicate_id != "error"
        if may_drop and sum(map(len, chunks())) != len(nodes):
            places = _kept_records(sources, len(nodes), options)
        _check_ids(sources, nodes, places, options)
    for chunk in chunks():
        stop = start + len(chunk)
        if places is not None:
            chunk = chunk.take(places[slice(*np.searchsorted(places, [start, stop]))] - start)
        yield chunk
        start = stop
    _check_count(start if places is None else int((places < start).sum()), len(nodes))


def as_bytes(ids: Ids) -> pa.Array:
    """Integers as their digits, as in a graph that has IDs of both kinds."""
    if ids.kind == Kind.INTEGER:
        return pa.array(ids.integers).cast(pa.large_string()).cast(pa.large_binary())
    buffers = [None, pa.py_buffer(ids.offsets), pa.py_buffer(ids.data)]
    return pa.Array.from_buffers(pa.large_binary(), len(ids), buffers)


def _joined(batches: Iterable[Ids]) -> pa.ChunkedArray:
    return pa.chunked_array(list(map(as_bytes, batches)), pa.large_binary())


def _check_count(rows: int, nodes: int) -> None:
    if rows != nodes:
        raise InputError(f"The inputs give {rows:,} rows, and the graph has {nodes:,}. {_REMEDY}")


def _kept_records(sources: list[Any], nodes: int, options: ReadOptions) -> np.ndarray:
    """The places of the records that a build keeps, found by reading them as it does."""
    sources = with_columns(sources, options)
    schema, start, named = find_schema(sources, options), 0, False
    found, ids = [np.empty(0, np.int64)], []
    for source in sources:
        count = 0
        for batch in source.read(Span(getattr(source, "size", 0)), options):
            rows, _ = screen(source.name, batch, schema, options, Skipped())
            count, named = batch.first + len(batch), named or batch.ids is not None
            found.append(start + rows.records)
            ids.append(Ids.of_integers(found[-1]) if batch.ids is None else rows.ids)
        start += count
    places, names = np.concatenate(found), _joined(ids)
    if len(places) > nodes:
        if options.ids is not None and not named:
            names = _joined(
                i for file in resolve_files(options.ids) for i in read_ids(file, options)
            )
            names = names.take(places[places < len(names)])
        order = slice(None, None, -1 if options.on_duplicate_id == "last" else 1)
        names = names[order]
        first = np.asarray(pc.index_in(names, names.combine_chunks())) == np.arange(len(names))
        places = places[: len(first)][first[order]]
    _check_count(len(places), nodes)
    return places


def _check_ids(
    sources: list[Any], nodes: pa.ChunkedArray, places: np.ndarray | None, options: ReadOptions
) -> None:
    """Compares the inputs' IDs with the nodes, unless either are row numbers."""
    if pa.types.is_integer(nodes.type):
        if np.array_equal(nodes, np.arange(len(nodes)) if places is None else places):
            return
        nodes = nodes.cast(pa.string())
    batches = []
    for ids in (ids for source in sources for ids in _own_ids(source, options)):
        if ids is None:
            return
        batches.append(ids)
    given = _joined(batches) if places is None else _joined(batches).take(places)
    _check_count(len(given), len(nodes))
    stored = nodes.cast(pa.large_binary())
    if (node := pc.index(pc.equal(given, stored), False).as_py()) >= 0:
        ours, theirs = (quote(c[node].as_py().decode(errors="replace")) for c in (stored, given))
        raise InputError(
            f"Node {node} has the ID {ours} in the graph, but {theirs} in the inputs. {_REMEDY}"
        )


def _own_ids(source: Any, options: ReadOptions) -> Iterator[Ids | None]:
    """An ID for every record, sound or not; or None if the source has no IDs."""
    heading = source.heading(options) if hasattr(source, "heading") else None
    if heading is None:
        for batch in source.read(Span(getattr(source, "size", 0)), options):
            yield Ids.of_integers(batch.lengths) if batch.faults.all() else batch.ids
    elif not heading.empty:
        at = heading.find(source.name, options.id_feature)
        yield from [None] if at is None else column_ids(source, heading, at, options)
