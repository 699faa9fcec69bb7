"""Parquet files."""

from collections.abc import Iterable, Iterator
from io import FileIO
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.errors import InputError
from graphbuild.native._io import MAX_DIMENSION
from graphbuild.sources.formats.parquet_pages import (
    FOOTER_GROWTH,
    SMALL_CHUNK,
    footer_bytes,
    page_bytes,
    small_chunk,
)
from graphbuild.sources.records.batch import Batch, Batches, Span, batch_rows, text_id_rows
from graphbuild.sources.records.faults import Fault, damage
from graphbuild.sources.records.heading import Columns, Heading
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.tables import arrow
from graphbuild.sources.tables.choice import columns_in
from graphbuild.sources.tables.columns import field_in, ids_of, uuid_text

MAX_BATCH_ROWS = 16384
BYTES_PER_VALUE = 16  # What Arrow holds while it decodes a value: the value, its levels, copies.
BUFFER_BYTES = 1 << 20  # Arrow's read buffer for each column.


def opening_bytes(stream: BinaryIO) -> int:
    """The memory that parsing the footer takes, if that is more than any task has."""
    need = FOOTER_GROWTH * footer_bytes(stream)
    return need if need > SMALL_CHUNK else 0


def heading(name: str, stream: BinaryIO, options: ReadOptions) -> Heading:
    return _heading(_open(name, stream), options)


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    """Cuts the file into runs of row groups, each with the memory that its pages need."""
    opening, size = opening_bytes(stream), stream.seek(0, 2)
    try:
        file, columns = _open_columns(name, stream, options)
    except InputError:
        return [Span(size, memory=opening)]
    metadata, names = file.metadata, _roots(columns) if columns else []
    count, pages, small = metadata.num_row_groups, [], small_chunk(len(names))
    if any(metadata.row_group(group).total_byte_size > small for group in range(count)):
        pages = page_bytes(stream, names, every_page=isinstance(stream, FileIO) and len(names) <= 2)
    span_bytes = max(span_bytes, opening)  # Each span parses the footer again.
    found: list[Span] = []
    start = first = rows = 0
    for group in range(count):
        rows += metadata.row_group(group).num_rows
        share = size * rows // max(1, metadata.num_rows)
        if share >= span_bytes or group + 1 == count:
            memory = opening + max(pages[start : group + 1], default=0)
            found.append(Span(share, rows, start, group + 1, first, memory=memory))
            start, first, rows = group + 1, first + rows, 0
    return found


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    file, columns = _open_columns(name, stream, options)
    if columns is None:
        return
    groups = range(span.start, file.num_row_groups if span.stop is None else span.stop)
    total = max(1, span.records or file.metadata.num_rows)
    for batch in _RowGroupReader(file, columns, span.first, options).read(groups):
        batch.progress = (batch.first + len(batch) - span.first) / total
        yield batch


def column(name: str, stream: BinaryIO, at: int, options: ReadOptions) -> Iterator[Any]:
    file = _open(name, stream)
    found = arrow.heading_of(file.schema_arrow, file.metadata.num_rows, lambda at: [])
    is_uuid, wanted = _is_uuid(file, found.names[at]), _paths(file, found, [at])
    try:
        for table in file.iter_batches(1024, columns=wanted, use_threads=False):
            values = field_in(table.column(0), found.place(at)[1])
            yield uuid_text(values) if is_uuid else values
    except (pa.ArrowException, OSError) as error:
        raise _corrupt(name, error) from None


def tables(name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Any]:
    file = _open(name, stream, BUFFER_BYTES // 16)
    try:
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            values = sum(group.column(at).num_values for at in range(group.num_columns))
            size = max(1, group.total_byte_size, 4 * values)
            rows = min(MAX_BATCH_ROWS, 1 + (1 << 20) * group.num_rows // size)
            yield from file.iter_batches(rows, [number], use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise _corrupt(name, error) from None


def _open(name: str, stream: BinaryIO, buffer_bytes: int = BUFFER_BYTES) -> Any:
    try:
        # Without these two settings, pyarrow holds a whole row group, however large.
        file = pq.ParquetFile(
            stream, buffer_size=buffer_bytes, pre_buffer=False, page_checksum_verification=True
        )
        _, metadata = file.schema_arrow, file.metadata
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise _corrupt(name, error) from None
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    if sum(max(0, group.num_rows) for group in groups) != metadata.num_rows:
        raise InputError(f"{name}: the Parquet file's row counts are corrupt. Copy it again.")
    return file


def _roots(columns: Columns) -> list[str]:
    """The names of the stored columns in which the ID and the embedding lie."""
    return columns.named(dict.fromkeys(columns.heading.place(at)[0] for at in columns.stored))


def _paths(file: Any, heading: Heading, positions: list[int]) -> list[str]:
    """The column paths to ask pyarrow for, so that it reads a nested field without its siblings."""
    found = [heading.names[at] for at in positions if at not in heading.nested]
    for column, keys in (heading.nested[at] for at in positions if at in heading.nested):
        for root, *rest in file.reader.column_paths:
            steps = iter(rest)  # Among the keys, a path has the wrappers of each list on the way.
            if root == heading.names[column] and all(name in steps for name in keys):
                found.append(".".join((root, *rest)))
    return found


def _chunks(file: Any, paths: list[str]) -> list[int]:
    """The numbers of the column chunks that hold these paths."""
    leaves = enumerate(file.reader.column_paths)
    return [at for at, path in leaves if path[0] in paths or ".".join(path) in paths]


def _is_uuid(file: Any, name: str | None) -> bool:
    """Whether Parquet marks the column as UUIDs, which older pyarrow gives as plain bytes."""
    leaves = (at for at, path in enumerate(file.reader.column_paths) if path == [name])
    return any(file.schema.column(at).logical_type.type == "UUID" for at in leaves)


def _corrupt(name: str, error: Exception) -> InputError:
    return InputError(
        f"{name}: the Parquet file is truncated or corrupt ({damage(error)}). "
        "Copy or write it again."
    )


def _heading(file: Any, options: ReadOptions) -> Heading:
    schema = file.schema_arrow
    # Text is looked at only if the embedding has yet to be found, as that reads a page of it.
    looks = not options.columns and options.features[1] not in schema.names

    def first_values(at: int) -> list[Any]:
        try:
            found = (
                file.iter_batches(arrow.SAMPLE_ROWS, columns=[schema.names[at]]) if looks else ()
            )
            return next((table.column(0).to_pylist() for table in found), [])
        except (pa.ArrowException, OSError, UnicodeError) as error:
            damage(error)
            return []

    return arrow.heading_of(schema, file.metadata.num_rows, first_values)


def _open_columns(name: str, stream: BinaryIO, options: ReadOptions) -> tuple[Any, Columns | None]:
    """The file, and its ID and embedding unless it has no rows."""
    count = len(options.columns.stored) if options.columns else 2
    file = _open(name, stream, max(4096, min(BUFFER_BYTES, 4 * BUFFER_BYTES // count)))
    found = _heading(file, options)
    if found.empty:
        return file, None
    columns = columns_in(name, found, options)
    if len(set(found.names)) < len(found.names):  # pyarrow can only be asked for one by its name.
        for wanted in columns.named(columns.stored):
            found.find(name, wanted)
    return file, columns


class _RowGroupReader:
    """Reads row groups in order. Damage costs the rest of the group that holds it."""

    def __init__(self, file: Any, columns: Columns, first: int, options: ReadOptions) -> None:
        self._file, self._columns, self._first, self._options = file, columns, first, options
        self._names = columns.named(columns.stored)
        self._paths = _paths(file, columns.heading, columns.stored)
        id = columns.stored[: -len(columns.embedding)]
        self._id_chunks, self._vector_chunks = (
            _chunks(file, _paths(file, columns.heading, own)) for own in (id, columns.stored[-1:])
        )
        is_uuid = id and _is_uuid(file, self._names[0])
        self._ids_of = (lambda ids: ids_of(uuid_text(ids))) if is_uuid else ids_of
        self._batch_rows = 0  # The batch size that suited the last group that was read alone.

    def read(self, groups: range) -> Batches:
        """Reads small groups together, because opening one costs as much as hundreds of rows."""
        held: list[int] = []
        rows = size = 0
        for group in groups:
            about = self._file.metadata.row_group(group)
            if about.num_rows <= 0:
                continue
            if not self._fits(rows + about.num_rows, size + about.total_byte_size):
                yield from self._together(held, rows)
                held, rows, size = [], 0, 0
            if self._fits(about.num_rows, about.total_byte_size):
                held.append(group)
                rows, size = rows + about.num_rows, size + about.total_byte_size
            else:
                yield from self._alone(group)
        yield from self._together(held, rows)

    def _fits(self, rows: int, size: int) -> bool:
        return rows <= self._batch_rows and 0 <= size <= self._options.tuning.batch_bytes

    def _together(self, groups: list[int], rows: int) -> Batches:
        try:
            found = list(self._tables(groups, rows)) if groups else []
        except (pa.ArrowException, OSError) as error:
            damage(error)
            found = []
        if sum(map(len, found)) == rows:
            yield from self._batches(found)
        else:
            for group in groups:
                yield from self._alone(group)

    def _alone(self, group: int) -> Batches:
        stop = self._first + self._file.metadata.row_group(group).num_rows
        cause = "rows are missing"
        try:
            self._batch_rows = self._rows_in_a_batch(group)
            yield from self._batches(self._tables([group], self._batch_rows))
        except (pa.ArrowException, OSError) as error:
            cause = damage(error)
        while count := min(MAX_BATCH_ROWS, max(0, stop - self._first)):
            yield Batch.of_fault(self._first, Fault.BAD_PAGE, cause, count)
            self._first += count

    def _rows_in_a_batch(self, group: int) -> int:
        about, options = self._file.metadata.row_group(group), self._options
        # If a column's metadata is corrupt, pyarrow ends the process when asked for it, but raises
        # when asked for a row. So a row is asked for first, unless it may be past the limit.
        first = None
        if about.total_byte_size // about.num_rows <= 8 * MAX_DIMENSION:
            first = next(self._tables([group], 1), None)
        first, columns = first and self._selected(first), self._columns
        vectors, ids = (
            list(map(about.column, own)) for own in (self._vector_chunks, self._id_chunks)
        )
        width = max((chunk.num_values for chunk in vectors), default=1) // about.num_rows
        width *= len(columns.embedding)
        if width > MAX_DIMENSION:
            raise InputError(
                f"{columns.source}, row group {group}: the embeddings average {width:,} values, "
                f"and the limit is {MAX_DIMENSION:,}. Reduce the dimension."
            )
        if vectors and "BYTE_ARRAY" in vectors[0].physical_type and width == 1:  # Text or bytes.
            seen = first.columns[-1].nbytes if first else 0
            width = max(seen, vectors[0].total_uncompressed_size // about.num_rows)
        rows = min(MAX_BATCH_ROWS, batch_rows(options.tuning, width, BYTES_PER_VALUE))
        if ids and "BYTE_ARRAY" in ids[0].physical_type:
            # IDs that are stored without their common prefix are longer than their mean.
            seen = first.column(0).nbytes if first else 0
            mean = ids[0].total_uncompressed_size // about.num_rows
            rows = min(rows, text_id_rows(max(seen, mean)))
        return rows

    def _tables(self, groups: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        return self._file.iter_batches(rows, groups, self._paths, use_threads=False)

    def _selected(self, table: pa.RecordBatch) -> pa.RecordBatch:
        if not (heading := self._columns.heading).nested:
            return table.select(self._names)
        return arrow.selected(self._columns, lambda at: table.column(heading.names[at]))

    def _batches(self, found: Iterable[pa.RecordBatch]) -> Batches:
        how = (self._columns, self._options, self._ids_of)
        for table in found:
            for batch in arrow.batches(self._first, self._selected(table), *how):
                self._first += len(batch)
                yield batch
