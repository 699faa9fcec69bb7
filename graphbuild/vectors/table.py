"""A matrix in a headerless file, which a process maps only if its budget has room."""

import mmap
import os
import secrets
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from graphbuild.errors import GraphBuildError
from graphbuild.lazy import lazy

CALL_BYTES = 8192  # Moving this much in vain is cheaper than another call.


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of `width` values. Pickles as its description, so workers share it through storage."""

    path: Path
    dtype: np.dtype
    count: int
    width: int
    resident: bool = False  # Mapped pages count against the budget; positional reads do not.
    # The same in every copy of this object, and in no other table, even one at the same path.
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    @classmethod
    def create(cls, path: Path, dtype: Any, count: int, width: int) -> "Table":
        """An all-zero table, which any thread or worker may fill through `write`."""
        table = cls(path, np.dtype(dtype), count, width)
        path.unlink(missing_ok=True)
        with open(path, "wb") as file:
            file.truncate(table.nbytes)
        return table

    @property
    def dim(self) -> int:
        """The dimension of the vectors that it holds."""
        return self.width

    @lazy
    def sparse(self) -> Any:
        """The kernels' view of sparse vectors, or None if the rows are the vectors."""
        return None

    @property
    def stored(self) -> str:
        """The type of the values in its file."""
        return self.dtype.name

    @property
    def file(self) -> "Table":
        """The values as its file has them."""
        return self

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.count * self.row_bytes

    @property
    def mapped_bytes(self) -> int:
        return self.nbytes if self.resident else 0

    def held(self, resident: bool = True) -> "Table":
        return replace(self, resident=resident and self.nbytes > 0)

    def write(self, start: int, rows: np.ndarray) -> None:
        with self._writing() as file:
            file.seek(start * self.row_bytes)
            file.write(np.ascontiguousarray(rows, self.dtype).reshape(-1).data)

    def put(self, indices: np.ndarray, rows: np.ndarray) -> None:
        """Writes any rows; neighbouring indices go in one call."""
        with self._writing() as file:
            self.native.put(file.fileno(), indices, np.ascontiguousarray(rows).view(np.uint8))

    def update(self, indices: np.ndarray, rows: np.ndarray) -> None:
        """Like `put` for ascending indices, but it may rewrite the rows that lie between them."""
        first, stop = int(indices[0]), int(indices[-1]) + 1
        if (stop - first) * self.row_bytes > CALL_BYTES * len(indices):
            return self.put(indices, rows)
        span = np.require(self.read(first, stop), requirements="W")
        whole = np.dtype((np.void, self.row_bytes))
        span.view(whole).put(indices - first, rows.view(whole))
        return self.write(first, span)

    def read(self, start: int, stop: int) -> np.ndarray:
        """Returns consecutive rows. The caller must not change the array, which may be mapped."""
        stop = min(stop, self.count)
        if self.resident:
            return self._mapped[start:stop]
        rows = np.empty((stop - start, self.width), self.dtype)
        rest, offset = rows.reshape(-1).view(np.uint8), start * self.row_bytes
        while rest.size:
            got = os.preadv(self._descriptor, [rest.data], offset)
            if not got:
                raise GraphBuildError(f"{self.path}: the scratch file was cut short. Run again.")
            rest, offset = rest[got:], offset + got
        return rows

    def take(self, indices: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Reads any rows. Ascending indices are read in sequence, with neighbours in one call."""
        rows = np.empty((len(indices), self.width), self.dtype) if out is None else out
        self.native.take(np.ascontiguousarray(indices, np.int64), rows.view(np.uint8))
        return rows

    def window(self, start: int, stop: int) -> np.ndarray:
        """Consecutive rows, mapped even if the table is not. The caller's budget must hold them."""
        return self._mapped[start:stop] if self.resident else self._map(start, stop)

    def release(self) -> None:
        """Gives a mapped table's pages back to the budget. Those that are read again return."""
        if self.resident:
            cast(mmap.mmap, self._mapped.base).madvise(mmap.MADV_DONTNEED)

    def spans(
        self, block_bytes: int = 4 << 20, start: int = 0, stop: int | None = None
    ) -> Iterator[tuple[int, int]]:
        step = max(1, block_bytes // max(1, self.row_bytes))
        end = self.count if stop is None else stop
        return ((at, min(at + step, end)) for at in range(start, end, step))

    def even_spans(self, most_rows: int) -> list[tuple[int, int]]:
        """Spans of a power of two rows.

        Writes of such spans line up with Linux's huge pages, on which random reads take half the
        time.
        """
        step = 1 << max(1, most_rows).bit_length() - 1
        return [(start, min(start + step, self.count)) for start in range(0, self.count, step)]

    def _writing(self) -> BinaryIO:
        """Opens write-only, or NFS would write whole pages back over other workers' rows."""
        return open(os.open(self.path, os.O_WRONLY), "wb")

    @lazy
    def native(self) -> Any:
        """The same rows for the CPU's kernels. The object keeps their file and mapping alive."""
        from graphbuild.native import _cpu

        pages = self._mapped.view(np.uint8) if self.resident else None
        return _cpu.Table(pages, self._descriptor, self.count, self.width, self.dtype.itemsize)

    @lazy
    def _descriptor(self) -> int:
        descriptor = os.open(self.path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    @lazy
    def _mapped(self) -> np.ndarray:
        return self._map(0, self.count)

    def _map(self, start: int, stop: int) -> np.ndarray:
        flags, first = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0), start * self.row_bytes
        offset = first - first % mmap.ALLOCATIONGRANULARITY
        size = stop * self.row_bytes - offset
        pages = mmap.mmap(self._descriptor, size, flags, mmap.PROT_READ, offset=offset)
        return np.ndarray((stop - start, self.width), self.dtype, pages, first - offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(
            type(self), **{own.name: getattr(self, own.name) for own in fields(self)}
        ), ()
