"""IDs as bytes end to end, which native code reads in place. An integer is its eight bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral
from typing import Any

import numpy as np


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

    @classmethod
    def of_integers(cls, numbers: np.ndarray, nulls: np.ndarray | None = None) -> "Ids":
        """Makes integer IDs. Raises ValueError for a number that does not fit int64."""
        if not np.can_cast(numbers.dtype, np.int64):
            given = numbers if nulls is None else numbers[~nulls]
            if len(given) and not -(2**63) <= int(given.min()) <= int(given.max()) < 2**63:
                raise ValueError("an ID does not fit int64")
        data = np.ascontiguousarray(numbers, np.int64).view(np.uint8)
        return cls(Kind.INTEGER, np.arange(0, len(data) + 1, 8, dtype=np.int64), data, nulls)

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


def from_python(ids: Any) -> Ids:
    """A sequence of str, bytes or integers, and perhaps nulls. Raises ValueError for others."""
    if isinstance(ids, range):
        ids = np.asarray(ids)
    if type(ids) is np.ndarray and ids.ndim == 1 and ids.dtype.kind in "iu":
        return Ids.of_integers(ids)
    items = ids.tolist() if hasattr(ids, "tolist") else getattr(ids, "to_pylist", lambda: ids)()
    kinds = {_kind(given) for given in set(map(type, items))}
    nulls = None
    if None in kinds:
        nulls = np.array([_kind(type(item)) is None and _check_null(item) for item in items])
        blank = 0 if Kind.INTEGER in kinds else ""
        items = [blank if null else item for item, null in zip(items, nulls, strict=True)]
    if Kind.INTEGER not in kinds:
        try:
            strings = [item.encode() if isinstance(item, str) else item for item in items]
        except UnicodeError:
            raise ValueError("an ID holds a lone surrogate, which UTF-8 cannot encode") from None
        return Ids.of_strings(strings, Kind.BINARY if Kind.BINARY in kinds else Kind.TEXT, nulls)
    if kinds - {Kind.INTEGER, None}:
        raise ValueError("some IDs are integers and some are strings")
    return Ids.of_integers(np.array(list(map(int, items)), object), nulls)


def _kind(given: type) -> Kind | None:
    if issubclass(given, Integral) and given is not bool:
        return Kind.INTEGER
    return (
        Kind.TEXT if issubclass(given, str) else Kind.BINARY if issubclass(given, bytes) else None
    )


def _check_null(item: Any) -> bool:
    """True for None, NaN and pandas' NA. Anything else is no usable ID, and raises."""
    if item is None or type(item).__name__ == "NAType" or (type(item) is float and item != item):
        return True
    raise ValueError(f"the IDs are of type {type(item).__name__}")


def _offsets(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
