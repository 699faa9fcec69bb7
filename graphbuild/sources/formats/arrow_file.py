"""Arrow's file and stream formats: Feather, and the shards of a Hugging Face data set."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from typing import Any, BinaryIO

import pyarrow as pa

from graphbuild.errors import InputError
from graphbuild.sources.formats.arrow_messages import survey
from graphbuild.sources.records.batch import Batches, Span
from graphbuild.sources.records.faults import damage
from graphbuild.sources.records.heading import Heading
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.tables import arrow
from graphbuild.sources.tables.choice import columns_in
from graphbuild.sources.tables.columns import field_in

USUAL_BYTES = 8 << 20  # A task has room for a record batch of this size.


def opening_bytes(stream: BinaryIO) -> int:
    """The memory for two record batches, as Arrow holds one while it reads the next."""
    need = 2 * survey(stream, whole=isinstance(stream, FileIO))[1]
    return need if need > USUAL_BYTES else 0


def heading(name: str, stream: BinaryIO, options: ReadOptions) -> Heading:
    with _opened(name, stream) as (schema, batches):
        first = None if options.columns else next(filter(len, batches), None)
    # Only the number of rows shows whether pandas' RangeIndex still holds.
    rows = survey(stream, whole=b"pandas" in (schema.metadata or ()))[0]
    if first is None:
        return arrow.heading_of(schema, rows, lambda at: [])
    return arrow.heading_of_sample(first, rows)


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    rows = survey(stream, whole=isinstance(stream, FileIO))[0]
    return [Span(stream.seek(0, 2), rows, memory=opening_bytes(stream))]


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    found = heading(name, stream, options)
    if found.empty:
        return
    with _opened(name, stream) as (_, batches):
        for batch in arrow.stream(batches, columns_in(name, found, options), options):
            batch.progress = min(1.0, (batch.first + len(batch)) / (span.records or 2**62))
            yield batch


def column(name: str, stream: BinaryIO, at: int, options: ReadOptions) -> Iterator[Any]:
    stored, keys = heading(name, stream, options).place(at)
    with _opened(name, stream) as (_, batches):
        yield from (field_in(batch.column(stored), keys) for batch in batches)


def tables(name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Any]:
    with _opened(name, stream) as (_, batches):
        yield from batches


@contextmanager
def _opened(name: str, stream: BinaryIO) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    def checked(batch: pa.RecordBatch) -> pa.RecordBatch:
        batch.validate(full=True)  # The format has no checksum, and a wrong offset would crash.
        return batch

    stream.seek(0)
    is_file, how = stream.read(6) == b"ARROW1", pa.ipc.IpcReadOptions(use_threads=False)
    stream.seek(0)
    try:
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=how)
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        yield reader.schema, map(checked, batches)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{name}: the Arrow file is truncated or corrupt ({damage(error)}). "
            "Copy or write it again."
        ) from None
