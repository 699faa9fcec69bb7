"""Reads a column of the inputs other than the ID and embedding, such as a text or a score."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.sources import alignment
from graphbuild.sources.files.changes import unchanged
from graphbuild.sources.files.file import File
from graphbuild.sources.files.shards import in_order
from graphbuild.sources.records.batch import Span
from graphbuild.sources.records.faults import Fault
from graphbuild.sources.records.ids import Kind
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import listed, quote
from graphbuild.sources.resolve import resolve


def read_column(
    inputs: Any,
    name: str,
    *,
    settings: Settings | None = None,
    nodes: pa.ChunkedArray | None = None,
    is_ours: Callable[[File], bool] | None = None,
) -> pa.ChunkedArray:
    """Joins `column_batches` into one column. CSV cells become numbers if all are numeric."""
    sources = resolve(inputs, is_ours)
    chunks = list(column_batches(sources, name, settings=settings, nodes=nodes)) or [pa.nulls(0)]
    tables = [pa.table([chunk], [name]) for chunk in chunks]
    try:
        column = pa.concat_tables(tables, promote_options="permissive").column(0)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise _mixed(name, error) from None
    if pa.types.is_string(column.type) and all(_format(s) == "delimited" for s in sources):
        cells = pc.ascii_trim_whitespace(column)
        for kind in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                return pc.if_else(pc.equal(cells, ""), None, cells).cast(kind)
    return column


def column_batches(
    inputs: Any,
    name: str,
    *,
    settings: Settings | None = None,
    nodes: pa.ChunkedArray | None = None,
    is_ours: Callable[[File], bool] | None = None,
) -> Iterator[pa.Array]:
    """The column's value for each record, in input order.

    `nodes` are the IDs of a graph that was built from these inputs with `settings`. Given them,
    there is one value for each node, and inputs that are not the graph's are refused.
    """
    options = ReadOptions.of(settings or Settings())
    sources = in_order(resolve(inputs, is_ours), options)

    def chunks() -> Iterator[pa.Array]:
        return (chunk for source in sources for chunk in _values(source, name, options))

    with unchanged(sources):
        yield from (
            chunks()
            if nodes is None
            else alignment.values_of_nodes(chunks, sources, nodes, options)
        )


def _format(source: Any) -> str:
    return source.inspect(ReadOptions())[0] if isinstance(source, File) else ""


def _values(source: Any, name: str, options: ReadOptions) -> Iterator[pa.Array]:
    heading = source.heading(options) if hasattr(source, "heading") else None
    if heading is None and _format(source) == "tfrecord":
        yield from _feature(source, name, options)
    elif heading is None:
        raise InputError(
            f"{source.name}: no column {quote(name)}, as it holds only vectors. "
            "Give a table that has the same rows."
        )
    elif not heading.empty:
        at = heading.require(source.name, name)
        for chunk in [heading.ranges[at]] if at in heading.ranges else source.column(at, options):
            try:
                yield chunk if isinstance(chunk, pa.Array) else pa.array(chunk, from_pandas=True)
            except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
                raise _mixed(name, error) from None


def _feature(file: File, name: str, options: ReadOptions) -> Iterator[pa.Array]:
    """Yields a TFRecord feature's one value for each record, or null if it has not exactly one.

    The decoder reads only an ID and an embedding, so a float is read as the embedding, and any
    other value as the ID.
    """
    options = replace(options, id_feature=name, ids=None)
    with closing(file.peek(options)) as batches:
        if (first := next(batches, None)) is None:
            return
    if first.faults.all() and (names := first.details.get(Fault.NO_ID)):
        raise InputError(f"{file.name}: no feature {quote(name)}; it has {listed(names)}.")
    if floats := Fault.FLOAT_ID in first.details:
        options = replace(options, id_feature="", embedding_feature=name, ids=())
    elif first.faults.all() and (names := first.details.get(Fault.NO_EMBEDDING)):
        raise InputError(f"{file.name}: it has {listed(names)}. Give --embedding-feature.")
    for batch in file.read(Span(file.size), options):
        if floats:
            padded = np.concatenate([batch.values, np.zeros(1)])  # The last record may be empty.
            yield pa.array(
                padded[np.cumsum(batch.lengths) - batch.lengths], mask=batch.lengths != 1
            )
        elif batch.ids is None or batch.faults.all():
            yield pa.nulls(len(batch))
        elif batch.ids.kind == Kind.INTEGER:
            yield pa.array(batch.ids.integers, mask=batch.faults > 0)
        else:
            text = pc.if_else(batch.faults > 0, None, alignment.as_bytes(batch.ids))
            yield text.cast(pa.large_string()) if batch.ids.is_utf8() else text


def _mixed(name: str, error: Exception) -> InputError:
    return InputError(f"The column {quote(name)} has values of several types ({error}). Use one.")
