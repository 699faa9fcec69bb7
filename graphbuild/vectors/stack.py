"""A read-only table whose rows lie in several places, each in its own type."""

import mmap
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from graphbuild.lazy import lazy
from graphbuild.native import _cpu
from graphbuild.vectors.table import Table

# The types that a piece may be widened from, with their sizes, numbered as in kernels.hpp.
NARROW_TYPES = {"int8": 1, "uint8": 1, "float16": 2, "bfloat16": 2, "float32": 4}


def type_number(stored: str) -> int:
    return 1 + list(NARROW_TYPES).index(stored)


class OpenFile:
    """A file that stays readable after it is deleted. It pickles as its path."""

    def __init__(self, path: Path) -> None:
        self.path, self.descriptor = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)

    @lazy
    def pages(self) -> np.ndarray:
        """The mapped bytes, which become resident as they are read."""
        return np.frombuffer(mmap.mmap(self.descriptor, 0, prot=mmap.PROT_READ), np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenFile, (self.path,)


class Checks:
    """The checksums of a file's blocks. Reading a damaged one raises `message`."""

    def __init__(self, sums: np.ndarray, size: int, message: str) -> None:
        self._given = sums, size, message
        self.native = _cpu.Checks(sums, size, message.encode(errors="backslashreplace").decode())

    def __reduce__(self) -> tuple[Any, ...]:
        return Checks, self._given


@dataclass(frozen=True, eq=False)
class Piece:
    source: np.ndarray | OpenFile  # Bytes in memory, or a file.
    offset: int
    dtype: str  # Of its stored values.
    stored: int  # Its rows,
    picked: np.ndarray | None = None  # and the ascending int32 ones that count, if not all.
    mapped: bool = False  # Whether a file is mapped, or read by position.
    checks: Checks | None = None

    @classmethod
    def of_array(cls, rows: np.ndarray) -> "Piece":
        values = np.ascontiguousarray(rows).reshape(-1)
        return cls(values.view(np.uint8), 0, rows.dtype.name, len(rows))

    @classmethod
    def of_table(cls, table: Table, picked: np.ndarray | None = None) -> "Piece":
        """Of a scratch table, which is mapped if that is."""
        return cls(OpenFile(table.path), 0, table.stored, table.count, picked, table.resident)

    @classmethod
    def of_rows(cls, table: Table, start: int, stop: int) -> "Piece":
        """Of some rows of a scratch table, which are mapped while it lives."""
        return replace(cls.of_array(table.file.window(start, stop)), dtype=table.stored)

    @property
    def pages(self) -> np.ndarray | None:
        if isinstance(self.source, np.ndarray):
            return self.source
        return self.source.pages if self.mapped else None

    @property
    def count(self) -> int:
        return self.stored if self.picked is None else len(self.picked)


@dataclass(frozen=True, eq=False)
class Stack(Table):
    """Its `path` only names it. Whoever makes the pieces decides which are in memory."""

    pieces: tuple[Piece, ...] = ()

    @classmethod
    def of(cls, pieces: Sequence[Piece], width: int, dtype: Any = None) -> "Stack":
        """By default its type is float32, unless a piece is float64."""
        wide = any(piece.dtype == "float64" for piece in pieces)
        dtype = np.dtype(dtype or (np.float64 if wide else np.float32))
        pieces = [piece for piece in pieces if piece.count]
        resident = all(piece.pages is not None for piece in pieces)
        count = sum(piece.count for piece in pieces)
        return cls(Path("stack"), dtype, count, width, resident, pieces=tuple(pieces))

    @classmethod
    def of_array(cls, rows: np.ndarray) -> "Stack":
        return cls.of([Piece.of_array(rows)], rows.shape[1], rows.dtype)

    def held(self, resident: bool = True) -> "Stack":
        return self

    def read(self, start: int, stop: int) -> np.ndarray:
        rows = np.empty((min(stop, self.count) - start, self.width), self.dtype)
        self.native.read(start, rows.view(np.uint8))
        return rows

    def copied(self, path: Path, map: Any) -> Table:
        """The same rows as one scratch table. `map` is an executor's."""
        copy = Table.create(path, self.dtype, self.count, self.width)
        spans = copy.even_spans((4 << 20) // max(1, self.row_bytes))
        map(lambda span: copy.write(span[0], self.read(*span)), spans)
        return copy

    @lazy
    def native(self) -> Any:
        def described(piece: Piece) -> tuple[Any, ...]:
            same = piece.dtype == self.dtype.name
            kind = 0 if same else type_number(piece.dtype)
            size = self.dtype.itemsize if same else NARROW_TYPES[piece.dtype]
            where = piece.pages, getattr(piece.source, "descriptor", -1), piece.offset
            checks = piece.checks and piece.checks.native
            return *where, kind, size, piece.stored, piece.picked, checks, piece.source

        return _cpu.Table(list(map(described, self.pieces)), self.width, self.dtype.itemsize)


def pieces_of(table: Table) -> tuple[Piece, ...]:
    return table.pieces if isinstance(table, Stack) else (Piece.of_table(table),)
