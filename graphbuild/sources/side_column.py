"""One more column of a build's inputs, such as their text or a score."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.errors import InputError
from graphbuild.sources.faults import quote
from graphbuild.sources.file import File
from graphbuild.sources.resolve import resolve


def read_column(inputs: Any, name: str) -> pa.ChunkedArray:
    """The column's value for each record, in input order."""
    tables = [pa.table(inputs)] if hasattr(inputs, "columns") else resolve(inputs)
    chunks = []
    for table in tables:
        where = getattr(table, "name", "the table")
        if isinstance(table, File):
            with table.open() as stream:
                table = pq.read_table(stream) if stream.read(4) == b"PAR1" else None
        names = getattr(table, "column_names", [])
        if name not in names:
            listed = ", ".join(map(quote, names)) or "none"
            raise InputError(f"{where}: no column {quote(name)}; it has {listed}.")
        chunks += table[name].chunks
    return pa.chunked_array(chunks)
