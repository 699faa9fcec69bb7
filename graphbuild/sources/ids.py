"""IDs as bytes end to end, which native code reads in place. An integer is its eight bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from numbers import Integral
from typing import Any

import numpy as np

ID_BATCH_BYTES = 2 << 20  # Of the IDs in a batch.


class Kind(IntEnum):
    """The type of IDs. A mix is stored as its highest kind. Matches csrc/io/nodes.hpp."""

    INTEGER = 0
    TEXT = 1  # It may yet prove not to be UTF-8.
    BINARY = 2


@dataclass(frozen=True, eq=False)
class Ids:
    kind: Kind
    offsets: np.ndarray  # int64, from 0 to the size of `data`.
    data: np.ndarray  # uint8
    nulls: np.ndarray | None = None  # A mask; what stands in a null's place is arbitrary.
    digits: bool = False  # Whether they are integers as text, because one does not fit int64.
    untyped: bool = False  # Whether they are cells of text, which agree with IDs of any kind.

    @classmethod
    def of_integers(cls, numbers: np.ndarray, nulls: np.ndarray | None = None) -> "Ids":
        if not np.can_cast(numbers.dtype, np.int64):
            given = numbers if nulls is None else numbers[~nulls]
            if len(given) and not -(2**63) <= int(given.min()) <= int(given.max()) < 2**63:
                return replace(cls.of_digits(numbers), nulls=nulls, digits=True)
        data = np.ascontiguousarray(numbers, np.int64).view(np.uint8)
        return cls(Kind.INTEGER, np.arange(0, len(data) + 1, 8, dtype=np.int64), data, nulls)

    @classmethod
    def of_digits(cls, numbers: np.ndarray) -> "Ids":
        return cls.of_strings([b"%d" % number for number in numbers.tolist()])

    @classmethod
    def of_strings(
        cls, strings: Sequence[bytes], kind: Kind = Kind.TEXT, nulls: np.ndarray | None = None
    ) -> "Ids":
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        return cls(kind, _offsets(lengths), np.frombuffer(b"".join(strings), np.uint8), nulls)

    @classmethod
    def join(cls, parts: Sequence["Ids"]) -> "Ids":
        if len(parts) == 1:
            return parts[0]
        offsets = _offsets(np.concatenate([part.lengths for part in parts]))
        data = np.concatenate([part.data for part in parts])
        return cls(max(part.kind for part in parts), offsets, data)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> int | bytes:
        if self.kind == Kind.INTEGER:
            return int(self.integers[index])
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()

    @property
    def integers(self) -> np.ndarray:
        return self.data.view(np.int64)

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def is_large(self) -> bool:
        return len(self.data) > ID_BATCH_BYTES

    def between(self, start: int, stop: int) -> "Ids":
        offsets = self.offsets[start : stop + 1]
        nulls = None if self.nulls is None else self.nulls[start:stop]
        data = self.data[offsets[0] : offsets[-1]]
        return replace(self, offsets=offsets - offsets[0], data=data, nulls=nulls)

    def select(self, keep: np.ndarray) -> "Ids":
        lengths = self.lengths
        return Ids(self.kind, _offsets(lengths[keep]), self.data[np.repeat(keep, lengths)])

    def is_utf8(self) -> bool:
        """Whether all IDs are UTF-8: their bytes are, and no ID starts inside a character."""
        if self.data.max(initial=0) < 0x80:
            return True
        try:
            str(self.data.data, "utf-8")
        except UnicodeDecodeError:
            return False
        return not (self.data[self.offsets[self.offsets < len(self.data)]] & 0xC0 == 0x80).any()


def from_python(ids: Any, bytes_are: Kind = Kind.BINARY) -> Ids:
    """A sequence of str, bytes, integers or UUIDs, and nulls. Raises ValueError for others."""
    if isinstance(ids, range):
        ids = np.asarray(ids)
    if type(ids) is np.ndarray and ids.ndim == 1 and ids.dtype.kind in "iu":
        return Ids.of_integers(ids)
    items = ids.tolist() if hasattr(ids, "tolist") else ids
    kinds = {_kind(given) for given in set(map(type, items))}
    nulls = None
    if None in kinds:
        nulls = np.array([_kind(type(item)) is None and _check_null(item) for item in items])
        blank = 0 if Kind.INTEGER in kinds else ""
        items = [blank if null else item for item, null in zip(items, nulls, strict=True)]
    if Kind.INTEGER not in kinds:
        try:
            strings = [
                item
                if isinstance(item, bytes)
                else (item if isinstance(item, str) else str(item)).encode()
                for item in items
            ]
        except UnicodeError:
            raise ValueError("an ID holds a lone surrogate, which UTF-8 cannot encode") from None
        return Ids.of_strings(strings, bytes_are if Kind.BINARY in kinds else Kind.TEXT, nulls)
    if kinds - {Kind.INTEGER, None}:
        raise ValueError("some IDs are integers and some are strings")
    return Ids.of_integers(np.array(list(map(int, items)), object), nulls)


def _kind(given: type) -> Kind | None:
    if issubclass(given, Integral) and given is not bool:
        return Kind.INTEGER
    if issubclass(given, str) or given.__name__ == "UUID":
        return Kind.TEXT
    return Kind.BINARY if issubclass(given, bytes) else None


def _check_null(item: Any) -> bool:
    """True for None, NaN and pandas' NA. Anything else is no usable ID, and raises."""
    if item is None or type(item).__name__ == "NAType" or (type(item) is float and item != item):
        return True
    raise ValueError(f"the IDs are of type {type(item).__name__}")


def _offsets(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
