"""Files of several named arrays. Each is a table's column, or else one item's vector."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, BinaryIO, TypeAlias

from graphbuild.errors import InputError
from graphbuild.sources.memory.arrays import Array
from graphbuild.sources.records.batch import Batches, Span, as_floats, is_matrix
from graphbuild.sources.records.heading import Heading, Holds, key
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote
from graphbuild.sources.tables.choice import columns_in

COLUMN_ROWS, TABLE_ROWS = 4096, 512
ITEM_BYTES = 3000  # The memory for each array that a file lists.
FREE_ITEMS = 1000  # Any task has room for this many arrays.

# A file's arrays by name. Slicing one reads it from the file. Each has a `shape` and a `dtype`,
# unless it is a list of vectors of variable length.
Arrays: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class NamedArrays:
    opened: Callable[[str, BinaryIO, ReadOptions], AbstractContextManager[Arrays]]
    held_bytes: Callable[[Any], int] = lambda array: 0  # The extra memory to read an array.

    def heading(self, name: str, stream: BinaryIO, options: ReadOptions) -> Heading | None:
        with self.opened(name, stream, options) as arrays:
            return None if _are_items(arrays, options) else _heading(arrays)

    def spans(
        self, name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions
    ) -> list[Span]:
        size = stream.seek(0, 2)
        with self.opened(name, stream, options) as arrays:
            source = _chosen(name, arrays, options)
            listed = ITEM_BYTES * max(0, len(arrays) - FREE_ITEMS)
            return [Span(size, len(source), memory=listed + self.held_bytes(source.rows))]

    def read(self, name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
        with self.opened(name, stream, options) as arrays:
            yield from _chosen(name, arrays, options).read(span, options)

    def column(self, name: str, stream: BinaryIO, at: int, options: ReadOptions) -> Iterator[Any]:
        with self.opened(name, stream, options) as arrays:
            array = _sequence(name, arrays, list(arrays)[at])
            for start in range(0, len(array), COLUMN_ROWS):
                yield array[start : start + COLUMN_ROWS]

    def tables(self, name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Any]:
        from graphbuild.sources.tables.by_column import side_by_side

        def batches(array: Any) -> Iterator[Any]:
            rows = len(array) if getattr(array, "shape", True) else 0
            return (array[start : start + TABLE_ROWS] for start in range(0, rows, TABLE_ROWS))

        with self.opened(name, stream, options) as arrays:
            yield from side_by_side(name, list(arrays), map(batches, arrays.values()))


@dataclass(frozen=True)
class _Items:
    arrays: list[Any]

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, rows: slice) -> list[Any]:
        return [as_floats(array[:]) for array in self.arrays[rows]]


def _are_items(arrays: Arrays, options: ReadOptions) -> bool:
    """Whether every array is one item's vector. In a vocabulary, an item may be named "id"."""
    shapes = {getattr(array, "shape", None) or (0, 0) for array in arrays.values()}
    if (
        options.embedding_feature
        or not arrays
        or any(shape[:-1] not in ((), (1,)) for shape in shapes)
    ):
        return False
    if len(arrays) < 3 and set(options.features) & set(map(key, arrays)):
        return False
    ids = arrays.get(options.features[0])
    real = all(is_matrix((1, *array.shape), array.dtype) for array in arrays.values())
    return (
        real
        and (ids is None or ids.dtype.kind == "f")
        and (len(arrays) > 1 or len(min(shapes)) == 1)
    )


def _heading(arrays: Arrays) -> Heading:
    matrices = (not hasattr(a, "shape") or is_matrix(a.shape, a.dtype) for a in arrays.values())
    return Heading(list(arrays), [Holds.VECTORS if m else Holds.OTHER for m in matrices], "array")


def _chosen(name: str, arrays: Arrays, options: ReadOptions) -> Array:
    if _are_items(arrays, options):
        return Array(name, _Items(list(arrays.values())), _own_names(list(arrays)), stored=True)
    columns = columns_in(name, _heading(arrays), options)
    *id_key, key = columns.named(columns.stored)
    ids = _sequence(name, arrays, id_key[0]) if id_key else None
    return Array(f"{name}, array {quote(key)}", arrays[key], ids, stored=True)


def _own_names(paths: list[str]) -> list[str]:
    """The paths without the parts that all share: "vectors/cat/embedding" becomes "cat"."""
    parts = [path.split("/") for path in paths]
    levels = zip(*(own[:-1] for own in parts), strict=False)
    first = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, levels))
    shared = len(parts) > 1 and len({own[-1] for own in parts}) == 1
    return ["/".join(own[first : len(own) - shared]) for own in parts]


def _sequence(name: str, arrays: Arrays, key: str) -> Any:
    array = arrays[key]
    if len(shape := getattr(array, "shape", None) or ()) != 1:
        raise InputError(
            f"{name}, array {quote(key)}: its shape is {shape}, and it must have one value "
            "for each row. Name another."
        )
    return array
