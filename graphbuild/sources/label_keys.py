"""Turns the labels of `within` and `across` into keys. Labels are compared as text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuild.errors import InputError
from graphbuild.native import _io
from graphbuild.sources.records.one_pass import OnePass
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.sources.tables.columns import ids_of
from graphbuild.sources.values import format_of, values_in

_SECOND = np.uint8(0x5A)  # Turns the bytes into others, whose hash is a key's second word.


def keys_of(values: pa.Array, name: str) -> np.ndarray:
    """Two uint64 for each value, of which the first is 0 only for a null or a NaN."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    values = getattr(values, "storage", values)
    try:
        missing = pc.is_null(values, nan_is_null=True).to_numpy(zero_copy_only=False)
        is_bytes = "binary" in str(values.type) and not pa.types.is_nested(values.type)
        text = (values if is_bytes else values.cast(pa.large_string())).cast(pa.large_binary())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise InputError(
            f"{name} holds values of the type {values.type}, which are no labels. "
            "Give text, numbers, booleans or dates."
        ) from None
    ids = ids_of(text.fill_null(b""))
    keys = _hashed(ids.offsets, ids.data)
    keys[missing] = 0
    return keys


def column_keys(source: Any, names: Sequence[str], options: ReadOptions) -> Iterator[np.ndarray]:
    """The key that these columns together give each record. It is null if one of them is."""
    if isinstance(source, OnePass):
        raise InputError(
            f"{source.name} can be read only once, so its column {quote(names[0])} cannot be. "
            "Give a table or a file, or one label for each row."
        )
    columns = [_in_steps(_of_column(source, name, options)) for name in names]
    for parts in zip(*columns, strict=True):
        keys = parts[0]
        if len(parts) > 1:
            both = np.hstack(parts).reshape(-1).view(np.uint8)
            keys = _hashed(np.arange(len(keys) + 1) * 16 * len(parts), both)
            keys[np.any([part[:, 0] == 0 for part in parts], axis=0)] = 0
        yield keys


def unlabelled(sources: Sequence[Any], options: ReadOptions) -> np.ndarray:
    """The places, among all records, of those with a null in a column of labels."""
    parts = (keys for source in sources for keys in column_keys(source, options.labels, options))
    return np.flatnonzero(np.concatenate([np.empty(0, bool), *(own[:, 0] == 0 for own in parts)]))


def _of_column(source: Any, name: str, options: ReadOptions) -> Iterator[np.ndarray]:
    is_text = format_of(source) == "delimited"
    for values in values_in(source, name, options):
        if is_text and values.type != pa.null():  # There, an empty cell is the only null.
            values = pc.ascii_trim_whitespace(values.cast(pa.string()))
            values = pc.if_else(pc.equal(values, ""), None, values)
        yield keys_of(values, f"{source.name}: the column {quote(name)}")


def _in_steps(chunks: Iterable[np.ndarray], step: int = 1 << 16) -> Iterator[np.ndarray]:
    """The same rows in equal batches, as each column may come in batches of its own."""
    held, size = list[np.ndarray](), 0
    for chunk in chunks:
        held.append(chunk)
        if (size := size + len(chunk)) >= step:
            *whole, rest = np.split(np.concatenate(held), range(step, size + 1, step))
            yield from whole
            held, size = [rest], len(rest)
    if size:
        yield np.concatenate(held)


def _hashed(offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
    first = _io.hash_ids(offsets, data) | np.uint64(1)
    return np.column_stack([first, _io.hash_ids(offsets, data ^ _SECOND)])
