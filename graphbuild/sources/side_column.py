"""Reads a column of the inputs other than the ID and embedding, such as a text or a score."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphbuild.config import Settings
from graphbuild.sources import alignment
from graphbuild.sources.files.changes import unchanged
from graphbuild.sources.files.file import File
from graphbuild.sources.files.shards import in_order
from graphbuild.sources.label_keys import unlabelled
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.sources.values import format_of, mixed, values_in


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
        raise mixed(name, error) from None
    if pa.types.is_string(column.type) and all(format_of(s) == "delimited" for s in sources):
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
        return (chunk for source in sources for chunk in values_in(source, name, options))

    with unchanged(sources):
        if nodes is None:
            yield from chunks()
            return
        skips = options.labels and options.on_bad_record == "skip"
        nulls = unlabelled(sources, options) if skips else None
        yield from alignment.values_of_nodes(chunks, sources, nodes, options, nulls)
