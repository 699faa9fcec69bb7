"""Streams the rows of a stored Parquet file, once it has passed its checksum."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from graphbuild.errors import GraphBuildError, raise_if_exhausted
from graphbuild.graph.edges import Edges
from graphbuild.storage.checksums import StoredFile

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_EDGES = 1 << 18
BATCH_NODES = 1 << 16
BATCH_BYTES = 8 << 20  # Of stored data. It limits a batch of long IDs.


def read_batches(
    stored: StoredFile,
    batch_size: int,
    columns: list[str] | None = None,
    scratch: Path | None = None,
) -> Iterator["pa.RecordBatch"]:
    """Yields the file's rows. Only an empty file gives an empty batch, which has the schema."""
    import pyarrow as pa

    with stored.opened(scratch) as (file, check_unchanged), _decoding(stored, file) as parquet:
        if not parquet.metadata.num_rows:
            schema = parquet.read(columns, use_threads=False).schema
            yield pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)
        # Asked for the whole file at once, Arrow holds on to every row group it has read.
        for group in range(parquet.num_row_groups):
            about = parquet.metadata.row_group(group)
            rows = min(batch_size, 1 + about.num_rows * BATCH_BYTES // (1 + about.total_byte_size))
            for batch in parquet.iter_batches(rows, [group], columns, use_threads=False):
                check_unchanged()
                yield batch


def reading_bytes(stored: StoredFile) -> int:
    """The memory that `read_batches` needs beyond its batches, for a file of very large pages."""
    if stored.bytes <= 2 * BATCH_BYTES:
        return 0
    try:
        with stored.folder.open(stored.name) as file, _decoding(stored, file) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            largest = max((group.total_byte_size for group in groups), default=0)
    except (OSError, GraphBuildError):
        return 0  # Reading the file will check it, and say what is wrong.
    return 2 * min(largest, stored.bytes) if largest > BATCH_BYTES else 0


def read_edges(
    stored: StoredFile, weights: bool = True, scratch: Path | None = None
) -> Iterator[Edges]:
    """Read-only batches, none empty. Without `weights`, each batch's `weight` is empty."""
    columns = ["src", "dst", "weight"] if weights else ["src", "dst"]
    for batch in read_batches(stored, BATCH_EDGES, columns, scratch):
        if len(batch):
            weight = _numbers(batch.column(2)) if weights else np.empty(0, np.float32)
            yield Edges(_numbers(batch.column(0)), _numbers(batch.column(1)), weight)


def joined(ids: "pa.ChunkedArray") -> "pa.Array":
    """The IDs as one array, of a type with 64-bit offsets if they need those."""
    import pyarrow as pa

    if ids.nbytes >= 2**31 and ids.type != pa.int64():
        ids = ids.cast(pa.large_string() if ids.type == pa.string() else pa.large_binary())
    return ids.combine_chunks()


@contextmanager
def _decoding(stored: StoredFile, file: BinaryIO) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        yield pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
    except GraphBuildError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        raise_if_exhausted(error)
        raise stored.damaged(f"does not decode ({str(error).strip().rstrip('.')})") from error


def _numbers(array: "pa.Array") -> np.ndarray:
    """`to_numpy` without its import of pandas."""
    dtype = np.dtype({"float": "float32", "double": "float64"}.get(name := str(array.type), name))
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
