"""Parquet files with an ID column and a column of lists or of Spark's vectors."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuild._io import MAX_DIMENSION
from graphbuild.errors import InputError
from graphbuild.sources import columns
from graphbuild.sources.batch import MAX_BATCH_ROWS, Batch, Batches, Span, batch_rows
from graphbuild.sources.faults import Fault, missing, quote
from graphbuild.sources.options import ReadOptions

BYTES_PER_VALUE = 16  # While Arrow decodes it: the value, its levels, and copies.


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    """Runs of row groups."""
    metadata, size = _open(name, stream, options).metadata, stream.seek(0, 2)
    found: list[Span] = []
    start = first = rows = 0
    for group in range(metadata.num_row_groups):
        rows += metadata.row_group(group).num_rows
        share = size * rows // max(1, metadata.num_rows)
        if share >= span_bytes or group + 1 == metadata.num_row_groups:
            found.append(Span(share, rows, start, group + 1, first))
            start, first, rows = group + 1, first + rows, 0
    return found


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    file = _open(name, stream, options)
    groups = range(span.start, file.num_row_groups if span.stop is None else span.stop)
    total, first = span.records or file.metadata.num_rows, span.first
    for group in groups:
        for batch in _read_group(name, file, group, first, options):
            first += len(batch)
            batch.progress = (first - span.first) / max(1, total)
            yield batch


def _open(name: str, stream: BinaryIO, options: ReadOptions) -> Any:
    try:
        # Without these two settings, pyarrow holds a whole row group, however large.
        file = pq.ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        schema = file.schema_arrow
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{name}: the Parquet file is truncated or corrupt ({_damage(error)}). "
            "Copy or write it again."
        ) from None
    wanted = {Fault.NO_EMBEDDING: options.embedding_feature, Fault.NO_ID: options.id_feature}
    for fault, column in wanted.items():
        if column not in schema.names and file.metadata.num_rows:
            vectors = fault == Fault.NO_EMBEDDING
            fit = {field.name for field in schema if columns.holds_vectors(field.type) == vectors}
            cause, remedy = missing(fault, "column", schema.names, options, fit.__contains__)
            raise InputError(f"{name}: {cause}. {remedy}.")
        if schema.names.count(column) > 1:
            raise InputError(f"{name}: two columns are named {quote(column)}. Rename one.")
    return file


def _read_group(name: str, file: Any, group: int, first: int, options: ReadOptions) -> Batches:
    metadata = file.metadata.row_group(group)
    if metadata.num_rows <= 0:
        return
    stop = first + metadata.num_rows
    width = _mean_width(file, metadata, options.embedding_feature)
    if width > MAX_DIMENSION:
        raise InputError(
            f"{name}, row group {group}: the embeddings average {width:,} values, and the limit "
            f"is {MAX_DIMENSION:,}. Reduce the dimension."
        )
    names = [options.id_feature, options.embedding_feature]
    rows = min(MAX_BATCH_ROWS // 4, batch_rows(width, BYTES_PER_VALUE))
    damage = "rows are missing"
    try:
        for table in file.iter_batches(rows, [group], names, use_threads=False):
            for batch in _convert(name, table, first, options):
                first += len(batch)
                yield batch
    except (pa.ArrowException, OSError) as error:
        damage = _damage(error)
    for start in range(first, stop, MAX_BATCH_ROWS):
        yield Batch.of_fault(start, Fault.BAD_PAGE, damage, min(MAX_BATCH_ROWS, stop - start))


def _mean_width(file: Any, group: Any, column: str) -> int:
    paths = file.reader.column_paths
    counts = [group.column(i).num_values for i, path in enumerate(paths) if path[0] == column]
    return max(1, max(counts, default=1) // group.num_rows)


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
    """pyarrow reports bad data as an OSError too. A failure of the storage is raised again."""
    if isinstance(error, MemoryError) or (
        isinstance(error, OSError) and (error.errno or type(error) is not OSError)
    ):
        raise error
    return quote(str(error).partition("\n")[0].rstrip(". "))[1:-1]
