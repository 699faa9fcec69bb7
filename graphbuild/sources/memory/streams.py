"""A stream of Arrow batches as a source: a reader, a scan, a query's result."""

import itertools
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

from graphbuild.errors import InputError
from graphbuild.sources.memory.slices import library_of
from graphbuild.sources.records.batch import Batch
from graphbuild.sources.records.heading import Columns, Heading
from graphbuild.sources.records.one_pass import OnePass
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.tables.choice import columns_in

STREAMED_ROWS = 1024  # The rows in each batch that is asked of Hugging Face.


def is_stream(item: Any) -> bool:
    library = library_of(item)
    if library == "datasets":
        return type(item).__name__ == "IterableDataset"
    if library == "pyarrow" and hasattr(item, "to_batches"):
        return True
    return hasattr(item, "__arrow_c_stream__") and not hasattr(item, "__array__")


class Stream(OnePass):
    format = "frame"

    def __init__(self, name: str, stream: Any) -> None:
        super().__init__(name)
        self._stream, self._columns = stream, list[Columns]()
        self._started: list[tuple[Heading, Iterator[Any]]] = []  # Its copies share this.

    def heading(self, options: ReadOptions) -> Heading:
        from graphbuild.sources.tables.arrow import heading_of_sample

        if not self._started:
            batches = filter(len, self._batches())
            if (first := next(batches, None)) is None:
                raise InputError(
                    f"{self.name}: it has no rows. A stream can be read only once, so open it "
                    "again, or give a table."
                )
            heading = heading_of_sample(first, None)
            layout: Any = getattr(self._stream, "partitioning", None)
            if type(layout).__name__ == "HivePartitioning":
                heading = replace(heading, partitions=tuple(layout.schema.names))
            self._started.append((heading, itertools.chain([first], batches)))
        return self._started[0][0]

    def column(self, at: int, options: ReadOptions) -> Iterator[Any]:
        from graphbuild.sources.tables.columns import field_in

        stored, keys = self.heading(options).place(at)
        return (field_in(batch.column(stored), keys) for batch in self._started.pop()[1])

    def with_columns(self, chosen: Columns, options: ReadOptions) -> "Stream":
        stream, options = copy(self), replace(options, columns=chosen)
        stream._columns = [columns_in(self.name, self.heading(options), options)]
        return stream

    def _iterate(self, options: ReadOptions) -> Iterator[Batch]:
        from graphbuild.sources.tables import arrow

        self.heading(options)
        return arrow.stream(self._started.pop()[1], self._columns[0], options)

    def _batches(self) -> Iterator[Any]:
        import pyarrow as pa

        stream = self._stream
        if library_of(stream) == "datasets":
            tables = stream.with_format("arrow").iter(STREAMED_ROWS)
            return (batch for table in tables for batch in table.to_batches())
        if hasattr(stream, "to_batches"):
            return iter(stream.to_batches())
        own = isinstance(stream, pa.RecordBatchReader)
        return iter(stream if own else pa.RecordBatchReader.from_stream(stream))
