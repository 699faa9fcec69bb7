"""Parquet files with an ID column and a column of lists or of Spark's vectors."""

from collections.abc import Iterable, Iterator
from io import FileIO
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild.errors import InputError, raise_if_exhausted
from graphbuild.native._io import MAX_DIMENSION
from graphbuild.sources import columns
from graphbuild.sources.batch import Batch, Batches, Span, batch_rows, text_id_rows
from graphbuild.sources.faults import Fault, missing, quote
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.parquet_pages import FOOTER_GROWTH, SMALL_CHUNK, footer_bytes, page_bytes

MAX_BATCH_ROWS = 16384
BYTES_PER_VALUE = 16  # While Arrow decodes it: the value, its levels, and copies.


def opening_bytes(stream: BinaryIO) -> int:
    """The memory that parsing the footer takes, if that is more than any task has."""
    need = FOOTER_GROWTH * footer_bytes(stream)
    return need if need > SMALL_CHUNK else 0


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    """Cuts the file into runs of row groups, each with the memory that its pages need."""
    opening, size = opening_bytes(stream), stream.seek(0, 2)
    try:
        metadata = _open(name, stream, options).metadata
    except InputError:
        return [Span(size, memory=opening)]
    count, pages = metadata.num_row_groups, []
    if any(metadata.row_group(group).total_byte_size > SMALL_CHUNK for group in range(count)):
        names, local = (options.id_feature, options.embedding_feature), isinstance(stream, FileIO)
        pages = page_bytes(stream, names, every_page=local)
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
    file = _open(name, stream, options)
    groups = range(span.start, file.num_row_groups if span.stop is None else span.stop)
    total = max(1, span.records or file.metadata.num_rows)
    for batch in _Groups(name, file, span.first, options).read(groups):
        batch.progress = (batch.first + len(batch) - span.first) / total
        yield batch


def _open(name: str, stream: BinaryIO, options: ReadOptions) -> Any:
    try:
        # Without these two settings, pyarrow holds a whole row group, however large.
        file = pq.ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        schema, metadata = file.schema_arrow, file.metadata
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{name}: the Parquet file is truncated or corrupt ({_damage(error)}). "
            "Copy or write it again."
        ) from None
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    if sum(max(0, group.num_rows) for group in groups) != metadata.num_rows:
        raise InputError(f"{name}: the Parquet file's row counts are corrupt. Copy it again.")
    wanted = {Fault.NO_EMBEDDING: options.embedding_feature, Fault.NO_ID: options.id_feature}
    for fault, column in wanted.items():
        if column not in schema.names and metadata.num_rows:
            vectors = fault == Fault.NO_EMBEDDING
            fit = {field.name for field in schema if columns.holds_vectors(field.type) == vectors}
            cause, remedy = missing(fault, "column", schema.names, options, fit.__contains__)
            raise InputError(f"{name}: {cause}. {remedy}.")
        if schema.names.count(column) > 1:
            raise InputError(f"{name}: two columns are named {quote(column)}. Rename one.")
    return file


class _Groups:
    """Reads row groups in order. Damage costs the rest of the group that holds it."""

    def __init__(self, name: str, file: Any, first: int, options: ReadOptions) -> None:
        self._name, self._file, self._first, self._options = name, file, first, options
        self._batch_rows = 0  # For the width of the last group that was read alone.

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
            tables = list(self._tables(groups, rows)) if groups else []
        except (pa.ArrowException, OSError) as error:
            _damage(error)
            tables = []
        if sum(map(len, tables)) == rows:
            yield from self._batches(tables)
        else:
            for group in groups:
                yield from self._alone(group)

    def _alone(self, group: int) -> Batches:
        stop = self._first + self._file.metadata.row_group(group).num_rows
        damage = "rows are missing"
        try:
            self._batch_rows = self._rows_in_a_batch(group)
            yield from self._batches(self._tables([group], self._batch_rows))
        except (pa.ArrowException, OSError) as error:
            damage = _damage(error)
        while count := min(MAX_BATCH_ROWS, max(0, stop - self._first)):
            yield Batch.of_fault(self._first, Fault.BAD_PAGE, damage, count)
            self._first += count

    def _rows_in_a_batch(self, group: int) -> int:
        about, options = self._file.metadata.row_group(group), self._options
        # If a column's metadata is corrupt, pyarrow ends the process when asked for it, but raises
        # when asked for a row. So a row is asked for first, unless it may be past the limit.
        first = None
        if about.total_byte_size // about.num_rows <= 8 * MAX_DIMENSION:
            first = next(self._tables([group], 1), None)
        paths = list(enumerate(self._file.reader.column_paths))
        vectors, ids = (
            [about.column(index) for index, path in paths if path[0] == name]
            for name in (options.embedding_feature, options.id_feature)
        )
        width = max((chunk.num_values for chunk in vectors), default=1) // about.num_rows
        if width > MAX_DIMENSION:
            raise InputError(
                f"{self._name}, row group {group}: the embeddings average {width:,} values, and "
                f"the limit is {MAX_DIMENSION:,}. Reduce the dimension."
            )
        rows = min(MAX_BATCH_ROWS, batch_rows(options.tuning, width, BYTES_PER_VALUE))
        if ids and "BYTE_ARRAY" in ids[0].physical_type:
            # IDs that are stored without their common prefix are longer than their mean.
            seen = first.column(options.id_feature).nbytes if first else 0
            mean = ids[0].total_uncompressed_size // about.num_rows
            rows = min(rows, text_id_rows(max(seen, mean)))
        return rows

    def _tables(self, groups: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = [self._options.id_feature, self._options.embedding_feature]
        return self._file.iter_batches(rows, groups, names, use_threads=False)

    def _batches(self, tables: Iterable[pa.RecordBatch]) -> Batches:
        for table in tables:
            for batch in _convert(self._name, table, self._first, self._options):
                self._first += len(batch)
                yield batch


def _convert(name: str, table: Any, first: int, options: ReadOptions) -> Iterator[Batch]:
    embeddings = table.column(options.embedding_feature)
    if not columns.holds_vectors(embeddings.type):
        raise InputError(
            f"{name}, column {quote(options.embedding_feature)}: its type is {embeddings.type}, "
            "not a list of numbers or a Spark vector. Choose another with --embedding-feature."
        )
    try:
        yield from columns.read(first, table.column(options.id_feature), embeddings)
    except pa.ArrowException:
        raise
    except ValueError as error:
        raise InputError(
            f"{name}, column {quote(options.id_feature)}: {error}. Store IDs as strings, binary "
            "or int64, or choose another column with --id-feature."
        ) from None


def _damage(error: Exception) -> str:
    """Describes corrupt data. pyarrow's OSError may also be the storage's, which is re-raised."""
    raise_if_exhausted(error)
    if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
        raise error
    return quote(str(error).partition("\n")[0].rstrip(". "))[1:-1]
