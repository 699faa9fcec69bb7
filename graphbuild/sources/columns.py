"""Vectors from an Arrow column: lists of numbers, or Spark's struct for dense and sparse ones."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from graphbuild._io import MAX_DIMENSION
from graphbuild.sources.batch import BATCH_VALUES, Batch
from graphbuild.sources.faults import Fault
from graphbuild.sources.ids import nulls, to_numpy

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType)
_SPARK_FIELDS = ["type", "size", "indices", "values"]


def holds_vectors(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return holds_vectors(kind.storage_type)
    if pa.types.is_struct(kind):
        return (
            [field.name for field in kind] == _SPARK_FIELDS
            and all(pa.types.is_integer(kind[i].type) for i in (0, 1))
            and all(_is_list_of_numbers(kind[i].type) for i in (2, 3))
        )
    return pa.types.is_null(kind) or _is_list_of_numbers(kind)


def read(first: int, ids: pa.Array, column: pa.Array) -> Iterator[Batch]:
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_null(column.type):
        yield Batch.of_fault(first, Fault.NULL_EMBEDDING, count=len(column))
    elif pa.types.is_struct(column.type):
        # A sparse row grows to its size, so only a few may be expanded at once.
        widest = int(np.clip(_numbers(column.field("size")), 1, MAX_DIMENSION).max(initial=1))
        step = BATCH_VALUES // widest
        for start in range(0, len(column), step):
            yield _from_spark(first + start, ids.slice(start, step), column.slice(start, step))
    else:
        yield _from_lists(first, ids, column)


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    tests = ("floating", "integer", "decimal", "boolean", "null")
    return isinstance(kind, (*_LISTS, pa.LargeListViewType)) and any(
        getattr(pa.types, f"is_{test}")(kind.value_type) for test in tests
    )


def _numbers(array: pa.Array) -> np.ndarray:
    """With 0 for a null."""
    if not (pa.types.is_floating(array.type) or pa.types.is_integer(array.type)):
        array = array.cast(pa.float64() if pa.types.is_decimal(array.type) else pa.int8())
    return np.where(nulls(array), 0, to_numpy(array)) if array.null_count else to_numpy(array)


def _flatten(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    import pyarrow.compute as pc

    return pc.list_flatten(lists), _numbers(pc.list_value_length(lists)).astype(np.int64)


def _any_by_row(flags: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(lengths), bool)
    rows[np.searchsorted(np.cumsum(lengths), np.flatnonzero(flags), "right")] = True
    return rows


def _from_lists(first: int, ids: pa.Array, lists: pa.Array) -> Batch:
    values, lengths = _flatten(lists)
    batch = Batch.of(first, ids, _numbers(values), lengths)
    batch.mark(nulls(lists), Fault.NULL_EMBEDDING)
    if values.null_count:
        batch.mark(_any_by_row(nulls(values), lengths), Fault.NULL_VALUE)
    return batch


def _from_spark(first: int, ids: pa.Array, vectors: pa.Array) -> Batch:
    """`type` is 1 for a dense vector, which has only `values`, and 0 for a sparse one."""
    kinds, sizes, index_lists, value_lists = vectors.flatten()
    batch = _from_lists(first, ids, value_lists)
    sparse = (_numbers(kinds) == 0) & (batch.faults == 0)
    if not sparse.any():
        return batch
    size = _numbers(sizes).astype(np.int64)
    index_array, counts = _flatten(index_lists)
    indices, owners = _numbers(index_array).astype(np.int64), np.repeat(range(len(batch)), counts)
    misplaced = nulls(index_array) | (indices < 0) | (indices >= size[owners])
    misplaced[1:] |= (indices[1:] <= indices[:-1]) & (owners[1:] == owners[:-1])
    if (huge := sparse & (size > MAX_DIMENSION)).any():
        batch.mark(huge, Fault.TOO_MANY_VALUES, str(size[huge][0]))
    unfit = _any_by_row(misplaced, counts) | (counts != batch.lengths) | (size < 0)
    batch.mark(sparse & unfit, Fault.BAD_SPARSE)

    sparse &= batch.faults == 0
    lengths = np.where(sparse, size, batch.lengths)
    starts = np.cumsum(lengths) - lengths
    given = np.repeat(sparse, batch.lengths)
    values = np.zeros(lengths.sum(), batch.values.dtype)
    values[np.repeat(~sparse, lengths)] = batch.values[~given]
    values[(starts[owners] + indices)[sparse[owners]]] = batch.values[given]
    batch.values, batch.lengths = values, lengths
    return batch
