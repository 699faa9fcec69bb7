"""IDs and vectors from Arrow columns: lists, Spark's structs, text, bytes, or one per dimension.

Arrow's buffers are read in place, because `to_numpy` imports pandas and `cast` Arrow's kernels.
"""

from collections.abc import Iterator
from dataclasses import replace
from uuid import UUID

import numpy as np
import pyarrow as pa

from graphbuild.errors import InputError
from graphbuild.native._io import MAX_DIMENSION
from graphbuild.sources.records.batch import Batch, any_by_row, narrowed
from graphbuild.sources.records.dtypes import RAW_TYPES
from graphbuild.sources.records.faults import Fault
from graphbuild.sources.records.heading import SPARK_FIELDS, Keys
from graphbuild.sources.records.ids import Ids, Kind, from_python
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.sources.records.sparse import MAX_COLUMNS, SparseRows, places_in, suits_sparse

DENSE_VALUES = 1 << 18  # Sparse vectors are made dense this many values at a time.
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_LIST_VIEWS = (pa.ListViewType, pa.LargeListViewType)
_STRINGS = {
    pa.string(): (Kind.TEXT, np.int32),
    pa.large_string(): (Kind.TEXT, np.int64),
    pa.binary(): (Kind.BINARY, np.int32),
    pa.large_binary(): (Kind.BINARY, np.int64),
}


def is_number(kind: pa.DataType) -> bool:
    tests = ("floating", "integer", "decimal", "boolean", "null")
    return any(getattr(pa.types, f"is_{test}")(kind) for test in tests)


def is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(kind: pa.DataType) -> bool:
    fixed = isinstance(kind, pa.FixedSizeBinaryType) and not pa.types.is_decimal(kind)
    return fixed or kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, (*_LISTS, *_LIST_VIEWS))


def holds_vectors(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return holds_vectors(kind.storage_type)
    if is_list(kind) and is_list(kind.value_type):  # A list of one vector stands for it.
        return holds_vectors(kind.value_type)
    if pa.types.is_struct(kind):
        return (
            [field.name for field in kind] == SPARK_FIELDS
            and all(pa.types.is_integer(kind[i].type) for i in (0, 1))
            and all(_is_list_of_numbers(kind[i].type) for i in (2, 3))
        )
    return pa.types.is_null(kind) or _is_list_of_numbers(kind)


def read(
    place: str, first: int, ids: Ids | None, column: pa.Array, options: ReadOptions
) -> Iterator[Batch]:
    """Yields the rows of a column of vectors as batches, numbered from `first`."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from read(place, first, ids, column.storage, options)
    elif _is_wrapper(kind):
        yield from read(place, first, ids, column.flatten()[0], options)
    elif pa.types.is_dictionary(kind):
        yield from read(place, first, ids, column.dictionary_decode(), options)
    elif is_list(kind) and is_list(kind.value_type):
        vectors, several = _only_items(column)
        for batch in read(place, first, ids, vectors, options):
            batch.faults[several] = Fault.SEVERAL
            batch.details[Fault.SEVERAL] = []
            yield batch
    elif is_list(kind) and is_string(kind.value_type):
        import pyarrow.compute as pc

        yield _from_text(first, ids, pc.binary_join(column.cast(pa.list_(pa.string())), ";"))
    elif is_string(kind):
        yield _from_text(first, ids, column)
    elif is_bytes(kind) and options.dtype:
        yield _from_bytes(first, ids, column, RAW_TYPES[options.dtype].numpy)
    elif is_bytes(kind):
        raise InputError(
            f"{place}: the embeddings are raw bytes of no stated type. Give their type with "
            "--dtype, such as --dtype float32."
        )
    elif not holds_vectors(kind):
        raise InputError(
            f"{place}: its type is {kind}, not a list of numbers or a Spark vector. "
            "Give vectors, or choose another column with --embedding-feature."
        )
    elif pa.types.is_null(kind):
        yield replace(Batch.of_fault(first, Fault.NULL_EMBEDDING, count=len(column)), ids=ids)
    elif pa.types.is_struct(kind):
        yield from _from_spark(first, ids, column, options)
    else:
        yield _from_lists(first, ids, column)


def field_in(column: pa.Array, keys: Keys) -> pa.Array:
    """The field that `keys` lead to. Lists on the way stay lists, unless each holds one item."""
    if not keys:
        return column
    if not is_list(column.type):
        return field_in(column.flatten()[column.type.get_field_index(keys[0])], keys[1:])
    items, lengths = _flatten(column)
    found = field_in(items, keys)
    if (lengths == 1).all():
        return found
    return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), found)


def from_dimensions(first: int, ids: Ids | None, columns: list[pa.Array]) -> Batch:
    batch = Batch.of_matrix(first, ids, matrix_of(columns))
    for column in columns:
        if column.null_count:
            batch.mark(_nulls(column), Fault.NULL_VALUE)
    return batch


def matrix_of(columns: list[pa.Array]) -> np.ndarray:
    """A matrix of these numeric columns side by side, with NaN for a null."""
    if widened := any(column.type not in (pa.float32(), pa.float64()) for column in columns):
        columns = [column.cast(pa.float64(), safe=False) for column in columns]
    table = pa.RecordBatch.from_arrays(columns, [""] * len(columns))
    rows = table.to_tensor(null_to_nan=True, row_major=True).to_numpy()
    return narrowed(rows.ravel()).reshape(rows.shape) if widened else rows


def ids_of(column: pa.Array) -> Ids:
    kind, types = column.type, pa.types
    missing = _nulls(column) if column.null_count else None
    if getattr(kind, "extension_name", "") == "arrow.uuid":
        return ids_of(uuid_text(column))
    if isinstance(kind, pa.BaseExtensionType):
        return ids_of(column.storage)
    if types.is_dictionary(kind):
        return ids_of(column.dictionary_decode())
    if types.is_integer(kind):
        return Ids.of_integers(_numbers(column), missing)
    if types.is_floating(kind):
        return Ids.of_floats(_numbers(column), missing)
    if is_list(kind) or types.is_date(kind) or types.is_timestamp(kind):
        return from_python(column.to_pylist())
    if types.is_decimal(kind) and kind.scale == 0:
        return Ids.of_integers(np.array([int(x or 0) for x in column.to_pylist()], object), missing)
    if kind in (pa.string_view(), pa.null()):
        return ids_of(column.cast(pa.large_string()))
    if kind == pa.binary_view() or types.is_fixed_size_binary(kind):
        return ids_of(column.cast(pa.large_binary()))
    if kind not in _STRINGS:
        raise ValueError(f"the IDs are of type {kind}")
    (id_kind, width), (_, bounds, data) = _STRINGS[kind], column.buffers()
    offsets = np.frombuffer(bounds, width)[column.offset :][: len(column) + 1].astype(np.int64)
    text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return Ids(id_kind, offsets - offsets[0], text, missing)


def uuid_text(column: pa.Array) -> pa.Array:
    raw = getattr(column, "storage", column).to_pylist()
    return pa.array([own and str(UUID(bytes=own)) for own in raw], pa.string())


def _is_wrapper(kind: pa.DataType) -> bool:
    """BigQuery wraps a list, and each of its values, in a struct with one field."""
    return pa.types.is_struct(kind) and kind.num_fields == 1


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    if not is_list(kind):
        return False
    value = kind.value_type
    return is_number(value[0].type if _is_wrapper(value) else value)


def _nulls(array: pa.Array) -> np.ndarray:
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count > 0)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)] == 0


def _numbers(array: pa.Array) -> np.ndarray:
    """The array's values in NumPy, with 0 in place of each null."""
    if not (pa.types.is_floating(array.type) or pa.types.is_integer(array.type)):
        array = array.cast(pa.float64() if pa.types.is_decimal(array.type) else pa.int8())
    name = str(array.type)
    dtype = np.dtype({"halffloat": "f2", "float": "f4", "double": "f8"}.get(name, name))
    if not len(array):
        return np.empty(0, dtype)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    return np.where(_nulls(array), 0, values) if array.null_count else values


def _flatten(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The values end to end, and each list's length."""
    if lists.null_count or not isinstance(lists.type, _LISTS):
        import pyarrow.compute as pc

        return pc.list_flatten(lists), _numbers(pc.list_value_length(lists)).astype(np.int64)
    if isinstance(lists.type, pa.FixedSizeListType):
        bounds = (lists.offset + np.arange(len(lists) + 1)) * lists.type.list_size
    else:
        bounds = _numbers(lists.offsets).astype(np.int64)
    return lists.values[bounds[0] : bounds[-1]], np.diff(bounds)


def _only_items(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each list's only item (null unless it has one), and a mask of the lists with several."""
    items, lengths = _flatten(lists)
    if (lengths != 1).any():
        items = items.take(pa.array(np.cumsum(lengths) - lengths, mask=lengths != 1))
    return items, lengths > 1


def _from_lists(first: int, ids: Ids | None, lists: pa.Array) -> Batch:
    values, lengths = _flatten(lists)
    values = values.flatten()[0] if _is_wrapper(values.type) else values
    batch = Batch.of(first, ids, _numbers(values), lengths)
    batch.mark(_nulls(lists), Fault.NULL_EMBEDDING)
    if values.null_count:
        batch.mark(batch.rows_with(_nulls(values)), Fault.NULL_VALUE)
    return batch


def _from_text(first: int, ids: Ids | None, cells: pa.Array) -> Batch:
    from graphbuild.sources.tables import number_lists

    lists, odd, example = number_lists.parse(cells)
    batch = _from_lists(first, ids, lists)
    batch.values = narrowed(batch.values)
    if len(odd):
        batch.mark(np.isin(np.arange(len(batch)), odd), Fault.NOT_A_NUMBER, quote(example))
    return batch


def _from_bytes(first: int, ids: Ids | None, column: pa.Array, dtype: np.dtype) -> Batch:
    raw = ids_of(column)
    lengths, rest = np.divmod(raw.lengths, dtype.itemsize)
    data = raw.data[np.repeat(rest == 0, raw.lengths)] if rest.any() else raw.data
    batch = Batch.of(first, ids, data.view(dtype), np.where(rest, 0, lengths))
    batch.mark(_nulls(column), Fault.NULL_EMBEDDING)
    batch.mark(rest > 0, Fault.RAW_BYTES)
    return batch


def _from_spark(
    first: int, ids: Ids | None, vectors: pa.Array, options: ReadOptions
) -> Iterator[Batch]:
    dim = int(_numbers(vectors.field("size")).max(initial=1))
    entries = len(_flatten(vectors.field("values"))[0])
    stays = suits_sparse(dim, len(vectors), entries) if options.sparse is None else options.sparse
    stays = stays or dim > MAX_DIMENSION
    # A row that is made dense grows to its size, so only a few may be at once.
    step = max(1, len(vectors) if stays else DENSE_VALUES // dim)
    for start in range(0, len(vectors), step):
        some = None if ids is None else ids.between(start, start + step)
        yield _spark_batch(first + start, some, vectors.slice(start, step), stays)


def _spark_batch(first: int, ids: Ids | None, vectors: pa.Array, stays: bool) -> Batch:
    """A vector's `type` is 1 if it is dense, with only `values`, and 0 if it is sparse."""
    kinds, sizes, index_lists, value_lists = vectors.flatten()
    batch = _from_lists(first, ids, value_lists)
    sparse = (_numbers(kinds) == 0) & (batch.faults == 0)
    if not sparse.any():
        return batch
    size = _numbers(sizes).astype(np.int64)
    index_array, counts = _flatten(index_lists)
    indices, owners = _numbers(index_array).astype(np.int64), np.repeat(range(len(batch)), counts)
    misplaced = _nulls(index_array) | (indices < 0) | (indices >= size[owners])
    misplaced[1:] |= (indices[1:] <= indices[:-1]) & (owners[1:] == owners[:-1])
    unfit = any_by_row(misplaced, counts) | (counts != batch.lengths)
    batch.mark(sparse & (unfit | (size < 0) | (size > MAX_COLUMNS)), Fault.BAD_SPARSE)

    sparse &= batch.faults == 0
    columns, lengths = places_in(batch.lengths), np.where(sparse, size, batch.lengths)
    columns[sparse.repeat(batch.lengths)] = indices[sparse[owners]]
    if stays:
        rows = SparseRows.of(batch.lengths, columns, batch.values)
        return replace(batch, values=batch.values[:0], lengths=lengths, sparse=rows)
    values = np.zeros(lengths.sum(), batch.values.dtype)
    values[(np.cumsum(lengths) - lengths).repeat(batch.lengths) + columns] = batch.values
    return replace(batch, values=values, lengths=lengths)
