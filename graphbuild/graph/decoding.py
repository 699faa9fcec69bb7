"""Streams the rows of a Parquet file whose size is known."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from graphbuild.edges import Edges
from graphbuild.errors import GraphBuildError
from graphbuild.storage import Folder

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_EDGES = 1 << 18


def read_batches(
    folder: Folder, name: str, size: int, batch_size: int, columns: list[str] | None = None
) -> Iterator["pa.RecordBatch"]:
    """Yields no empty batch, unless the file is empty: then one, which carries the schema."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with folder.open(name) as file:
            if (found := file.seek(0, io.SEEK_END)) != size:
                raise ValueError(f"it has {found:,} bytes, not {size:,}")
            parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            if not parquet.metadata.num_rows:
                schema = parquet.read(columns).schema
                yield pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)
            # Asked for the whole file at once, Arrow holds on to every row group it has read.
            for group in range(parquet.num_row_groups):
                yield from parquet.iter_batches(batch_size, [group], columns, use_threads=False)
    except GraphBuildError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error).strip()
        raise GraphBuildError(
            f"{folder}/{name} cannot be read: {cause.rstrip('.')}. "
            "The graph is damaged, or was replaced while it was open."
        ) from error


def read_edges(folder: Folder, name: str, size: int, weights: bool = True) -> Iterator[Edges]:
    """Read-only batches, none empty. Without `weights`, each batch's `weight` is empty."""
    columns = ["src", "dst", "weight"] if weights else ["src", "dst"]
    for batch in read_batches(folder, name, size, BATCH_EDGES, columns):
        if len(batch):
            weight = _numbers(batch.column(2)) if weights else np.empty(0, np.float32)
            yield Edges(_numbers(batch.column(0)), _numbers(batch.column(1)), weight)


def _numbers(array: "pa.Array") -> np.ndarray:
    """`to_numpy` without its import of pandas."""
    dtype = np.dtype({"float": "float32", "double": "float64"}.get(name := str(array.type), name))
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
