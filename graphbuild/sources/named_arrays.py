"""Files of several arrays, among which the ID and the embedding are chosen as columns are."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeAlias

from graphbuild.errors import InputError
from graphbuild.sources.arrays import Array
from graphbuild.sources.batch import Batches, Span, is_matrix
from graphbuild.sources.faults import quote
from graphbuild.sources.heading import Heading, Holds, columns_in
from graphbuild.sources.options import ReadOptions

COLUMN_ROWS = 4096

# Each has a `shape` and a `dtype`, and a slice of it is read from the file.
Arrays: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class NamedArrays:
    opened: Callable[[str, BinaryIO, ReadOptions], AbstractContextManager[Arrays]]
    held_bytes: Callable[[Any], int] = lambda array: 0  # What reading an array holds whole.

    def heading(self, name: str, stream: BinaryIO, options: ReadOptions) -> Heading:
        with self.opened(name, stream, options) as arrays:
            return _heading(arrays)

    def spans(
        self, name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions
    ) -> list[Span]:
        size = stream.seek(0, 2)
        with self.opened(name, stream, options) as arrays:
            source = _chosen(name, arrays, options)
            return [Span(size, len(source), memory=self.held_bytes(source.rows))]

    def read(self, name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
        with self.opened(name, stream, options) as arrays:
            yield from _chosen(name, arrays, options).read(span, options)

    def column(self, name: str, stream: BinaryIO, at: int, options: ReadOptions) -> Iterator[Any]:
        with self.opened(name, stream, options) as arrays:
            array = _sequence(name, arrays, list(arrays)[at])
            for start in range(0, len(array), COLUMN_ROWS):
                yield array[start : start + COLUMN_ROWS]


def _heading(arrays: Arrays) -> Heading:
    holds = [Holds.VECTORS if is_matrix(a.shape, a.dtype) else Holds.OTHER for a in arrays.values()]
    return Heading(list(arrays), holds, "array")


def _chosen(name: str, arrays: Arrays, options: ReadOptions) -> Array:
    columns = columns_in(name, _heading(arrays), options)
    *id_key, key = columns.named(columns.stored)
    ids = _sequence(name, arrays, id_key[0]) if id_key else None
    return Array(f"{name}, array {quote(key)}", arrays[key], ids, stored=True)


def _sequence(name: str, arrays: Arrays, key: str) -> Any:
    array = arrays[key]
    if len(array.shape or ()) != 1:
        raise InputError(
            f"{name}, array {quote(key)}: its shape is {array.shape}, and it must have one value "
            "for each row. Name another."
        )
    return array
