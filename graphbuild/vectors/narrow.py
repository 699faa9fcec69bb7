"""Rows that are stored in a narrower type than float32, which holds each of their values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphbuild.lazy import lazy
from graphbuild.native import _cpu
from graphbuild.vectors.stack import NARROW_TYPES, OpenFile, Piece, Stack, type_number
from graphbuild.vectors.table import Table


def narrowed(rows: np.ndarray, stored: str) -> np.ndarray | None:
    """The bits of finite rows in one of NARROW_TYPES; None unless that holds them to the bit."""
    with np.errstate(over="ignore"):
        floats = np.ascontiguousarray(rows, np.float32)
    if rows.itemsize > 4 and not np.array_equal(floats, rows):
        return None
    bits = np.empty(rows.shape, f"u{NARROW_TYPES[stored]}")
    return bits if _cpu.narrow(type_number(stored), floats, bits.view(np.uint8)) else None


@dataclass(frozen=True, eq=False)
class NarrowTable(Table):
    """It is read as float32, and written through its `file`."""

    narrow: str = "float16"

    @property
    def stored(self) -> str:
        return self.narrow

    @property
    def nbytes(self) -> int:
        return self.count * self.width * NARROW_TYPES[self.narrow]

    @property
    def file(self) -> Table:
        return self._file

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._stack.read(start, stop)

    @lazy
    def native(self) -> Any:
        return self._stack.native

    @lazy
    def _file(self) -> Table:
        bits = np.dtype(f"u{NARROW_TYPES[self.narrow]}")
        return Table(self.path, bits, self.count, self.width, self.resident)

    @lazy
    def _stack(self) -> Stack:
        read = Piece(OpenFile(self.path), 0, self.narrow, self.count)
        return Stack.of([Piece.of_rows(self, 0, self.count) if self.resident else read], self.width)
