"""Matches the records of the inputs to the nodes of the graph that was built from them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuild.errors import InputError
from graphbuild.native import _io
from graphbuild.sources.files.file import File
from graphbuild.sources.files.shards import check_order, in_order
from graphbuild.sources.id_lists import column_ids, read_ids
from graphbuild.sources.records.batch import Span
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.one_pass import OnePass
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.sources.records.rules import Skipped, find_schema, screen
from graphbuild.sources.resolve import id_lists_of
from graphbuild.sources.tables.choice import with_columns
from graphbuild.sources.tables.columns import ids_of
from graphbuild.sources.tables.rule import id_of

_REMEDY = "Give the inputs of the build, in the same order."


def values_of_nodes(
    chunks: Callable[[], Iterator[pa.Array]],
    sources: list[Any],
    nodes: pa.ChunkedArray,
    options: ReadOptions,
    unlabelled: np.ndarray | None = None,
) -> Iterator[pa.Array]:
    """Yields the chunks without the records that the build dropped, so one value for each node.

    Raises if the remaining records are not the graph's nodes.
    """
    sources, places, start = _inspected(sources, options), None, 0
    if not any(isinstance(source, OnePass) for source in sources):
        may_drop = options.on_bad_record != "error" or options.on_duplicate_id != "error"
        if may_drop and sum(map(len, chunks())) != len(nodes):
            places, _ = _kept_records(sources, len(nodes), options, unlabelled)
        if not _same_ids(sources, nodes, places, options):
            check_order(sources, options, of_ids=True)
    for chunk in chunks():
        stop = start + len(chunk)
        if places is not None:
            chunk = chunk.take(places[slice(*np.searchsorted(places, [start, stop]))] - start)
        yield chunk
        start = stop
    _check_count(start if places is None else int((places < start).sum()), len(nodes))


def has_ids_of(sources: list[Any], nodes: pa.ChunkedArray, options: ReadOptions) -> bool:
    """Whether the inputs' IDs show either that the rows are these nodes, or that they are not."""
    with suppress(InputError):
        return _same_ids(_inspected(in_order(sources, options), options), nodes, None, options)
    return True


def digests(
    sources: list[Any], nodes: pa.ChunkedArray, first: int, dim: int, options: ReadOptions
) -> set[int]:
    """The possible shares of these rows in a graph's `input_digest`, as nodes from `first` on.

    IDs of digits may have been integers, which gives a second value. The set is empty if the
    inputs have no vectors of the graph's dimension.
    """
    sources = _inspected(in_order(sources, options), options)
    try:
        if find_schema(with_columns([sources], options)[0], options).dim != dim:
            return set()
    except InputError:
        return set()
    hashes, forms = _kept_records(sources, len(nodes), options)[1], [nodes.combine_chunks()]
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        forms.append(forms[0].cast(pa.int64()))
    id_hashes = (_io.hash_ids(ids.offsets, ids.data) for ids in map(ids_of, forms))
    return {_io.hash_nodes(first, own, hashes) for own in id_hashes}


def _inspected(sources: list[Any], options: ReadOptions) -> list[Any]:
    return [replace(s, format=s.inspect(options)[0]) if isinstance(s, File) else s for s in sources]


def as_bytes(ids: Ids) -> pa.Array:
    """The IDs as an Arrow binary array. Integers become digits, as in a graph with both kinds."""
    if ids.kind == Kind.INTEGER:
        return pa.array(ids.integers).cast(pa.large_string()).cast(pa.large_binary())
    buffers = [None, pa.py_buffer(ids.offsets), pa.py_buffer(ids.data)]
    return pa.Array.from_buffers(pa.large_binary(), len(ids), buffers)


def _joined(batches: Iterable[Ids]) -> pa.ChunkedArray:
    return pa.chunked_array(list(map(as_bytes, batches)), pa.large_binary())


def _check_count(rows: int, nodes: int) -> None:
    if rows != nodes:
        raise InputError(f"The inputs give {rows:,} rows, and the graph has {nodes:,}. {_REMEDY}")


def _kept_records(
    sources: list[Any], nodes: int, options: ReadOptions, unlabelled: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The positions and hashes of the rows that a build keeps, found by reading as it does."""
    (sources,) = with_columns([sources], options)
    schema, start, named = find_schema(sources, options), 0, False
    options = replace(options, sparse=schema.sparse)
    found, hashes, ids = [np.empty(0, np.int64)], [np.empty(0, np.uint64)], []
    for source in sources:
        count = 0
        for batch in source.read(Span(getattr(source, "size", 0)), options):
            rows, _ = screen(source.name, batch, schema, options, Skipped())
            count, named = batch.first + len(batch), named or batch.ids is not None
            found.append(start + rows.records)
            hashes.append(rows.hashes)
            ids.append(Ids.of_integers(found[-1]) if batch.ids is None else rows.ids)
        start += count
    places, names = np.concatenate(found), _joined(ids)
    if len(places) > nodes:
        if options.ids is not None and not named:
            names = _joined(i for file in id_lists_of(options) for i in read_ids(file, options))
            names = names.take(places[places < len(names)])
        order = slice(None, None, -1 if options.on_duplicate_id == "last" else 1)
        names = names[order]
        first = np.asarray(pc.index_in(names, names.combine_chunks())) == np.arange(len(names))
        places = places[: len(first)][first[order]]
    places = places if unlabelled is None else np.setdiff1d(places, unlabelled, True)
    _check_count(len(places), nodes)
    return places, np.concatenate(hashes)[np.concatenate(found).searchsorted(places)]


def _same_ids(
    sources: list[Any], nodes: pa.ChunkedArray, places: np.ndarray | None, options: ReadOptions
) -> bool:
    """Whether the inputs' IDs show that they are the nodes. Raises if they show otherwise."""
    batches = []
    for ids in (ids for source in sources for ids in _own_ids(source, options)):
        if ids is None:
            return False
        batches.append(ids)
    given = _joined(batches) if places is None else _joined(batches).take(places)
    _check_count(len(given), len(nodes))
    numbered = pa.types.is_integer(nodes.type)
    stored = (nodes.cast(pa.string()) if numbered else nodes).cast(pa.large_binary())
    if (node := pc.index(pc.equal(given, stored), False).as_py()) < 0:
        return True
    numbered = numbered and np.array_equal(
        nodes, np.arange(len(nodes)) if places is None else places
    )
    if numbered and not pc.all(pc.is_in(given, stored.combine_chunks())).as_py():
        return False  # The graph has row numbers, and these are other IDs.
    ours, theirs = (quote(c[node].as_py().decode(errors="replace")) for c in (stored, given))
    raise InputError(
        f"Node {node} has the ID {ours} in the graph, but {theirs} in the inputs. {_REMEDY}"
    )


def _own_ids(source: Any, options: ReadOptions) -> Iterator[Ids | None]:
    """Yields the IDs of all records, bad ones included, or None if the source has no IDs."""
    heading = source.heading(options) if hasattr(source, "heading") else None
    if heading is None:
        for batch in source.read(Span(getattr(source, "size", 0)), options):
            yield Ids.of_integers(batch.lengths) if batch.faults.all() else batch.ids
    elif not heading.empty:
        at = heading.find(source.name, options.features[0])
        at = at if options.id_feature else id_of(source.name, heading, options)
        yield from [None] if at is None else column_ids(source, heading, at, options)
