"""A batch of IDs, as one buffer that native code reads in place. An integer takes 8 bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import IntEnum
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np

ID_BATCH_BYTES = 2 << 20  # The most that the IDs of one batch should take.


class Kind(IntEnum):
    """The type of IDs. A mix is stored as its highest kind. Matches csrc/io/nodes.hpp."""

    INTEGER = 0
    TEXT = 1  # Staging changes it to BINARY if the bytes are not UTF-8.
    BINARY = 2


@dataclass(frozen=True, eq=False)
class Ids:
    kind: Kind
    offsets: np.ndarray  # int64, from 0 to the size of `data`.
    data: np.ndarray  # uint8
    nulls: np.ndarray | None = None  # A mask; what stands in a null's place is arbitrary.
    digits: bool = False  # Whether they are integers as text, because one does not fit int64.
    untyped: bool = False  # Whether they come from a table, and so may mix with IDs of any kind.

    @classmethod
    def of_integers(cls, numbers: np.ndarray, nulls: np.ndarray | None = None) -> "Ids":
        if not np.can_cast(numbers.dtype, np.int64):
            given = numbers if nulls is None else numbers[~nulls]
            if len(given) and not -(2**63) <= int(given.min()) <= int(given.max()) < 2**63:
                return replace(cls.of_digits(numbers), nulls=nulls, digits=True)
        data = np.ascontiguousarray(numbers, np.int64).view(np.uint8)
        return cls(Kind.INTEGER, np.arange(0, len(data) + 1, 8, dtype=np.int64), data, nulls)

    @classmethod
    def of_floats(cls, numbers: np.ndarray, nulls: np.ndarray | None = None) -> "Ids":
        """IDs from whole floats, as pandas has after a join. Raises ValueError for other floats."""
        nulls = np.isnan(numbers) if nulls is None else nulls | np.isnan(numbers)
        numbers = np.where(nulls, 0, numbers)
        # From here on two integers may have been rounded to one float.
        rounded = abs(numbers) >= 2.0 ** min(53, np.finfo(numbers.dtype).nmant + 1)
        if len(odd := numbers[rounded | (numbers != np.rint(numbers))]):
            raise ValueError(f"the IDs are of type float, and {odd[0]} is no exact whole number")
        return cls.of_integers(numbers.astype(np.int64), nulls)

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

    def as_kind(self, kind: Kind) -> "Ids":
        """As IDs of this kind or a lower one are stored together: integers become digits."""
        ids = Ids.of_digits(self.integers) if self.kind == Kind.INTEGER != kind else self
        return ids if ids.kind == kind else replace(ids, kind=kind)

    def to_arrow(self) -> Any:
        """In the type of a graph's IDs."""
        import pyarrow as pa

        if self.kind == Kind.INTEGER:
            return pa.Array.from_buffers(pa.int64(), len(self), [None, pa.py_buffer(self.data)])
        large = len(self.data) >= 2**31
        kind = getattr(pa, "large_" * large + ("string" if self.kind == Kind.TEXT else "binary"))
        offsets = self.offsets if large else self.offsets.astype(np.int32)
        return pa.Array.from_buffers(
            kind(), len(self), [None, *map(pa.py_buffer, (offsets, self.data))]
        )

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
    """IDs from a sequence of str, bytes, whole numbers, UUIDs, dates or nulls.

    A mix of types becomes text. Raises ValueError for any other type.
    """
    if isinstance(ids, range):
        ids = np.asarray(ids)
    if type(ids) is np.ndarray and ids.ndim == 1:
        if ids.dtype.kind in "iuf":
            return (Ids.of_floats if ids.dtype.kind == "f" else Ids.of_integers)(ids)
        ids = ids.astype("datetime64[us]") if ids.dtype.kind == "M" else ids
    items = ids.tolist() if hasattr(ids, "tolist") else ids
    kinds, nulls = {_kind(given) for given in set(map(type, items))}, None
    if None in kinds:
        items = [item if _kind(type(item)) is not None else _plain(item) for item in items]
        kinds = {_kind(given) for given in set(map(type, items))} - {None}
        nulls = np.array([item is None for item in items])
        items = [0 if item is None else item for item in items]
    if kinds == {Kind.INTEGER}:
        return Ids.of_integers(np.array(list(map(int, items)), object), nulls)
    try:
        strings = [item if isinstance(item, bytes) else _text(item).encode() for item in items]
    except UnicodeError:
        raise ValueError("an ID holds a lone surrogate, which UTF-8 cannot encode") from None
    return Ids.of_strings(strings, bytes_are if Kind.BINARY in kinds else Kind.TEXT, nulls)


def _text(item: Any) -> str:
    return item if isinstance(item, str) else str(item)


def _kind(given: type) -> Kind | None:
    if issubclass(given, Integral) and given is not bool:
        return Kind.INTEGER
    if issubclass(given, str | UUID | date) and given.__name__ != "NaTType":
        return Kind.TEXT
    return Kind.BINARY if issubclass(given, bytes) else None


def _plain(item: Any) -> Any:
    """The ID that a float or a list of one stands for, or None for a null."""
    if isinstance(item, list | np.ndarray) and len(item) == 1:
        return item[0] if _kind(type(item[0])) is not None else _plain(item[0])
    if item is None or type(item).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(item, float | np.floating):
        return None if item != item else Ids.of_floats(np.array([item]))[0]
    raise ValueError(f"the IDs are of type {type(item).__name__}")


def _offsets(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
