"""A segment's files. Each holds some arrays, and then a checksum for each block of them.

A block is checked when it is first read, so a search of a large index reads only what it needs.
"""

import os
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from graphbuild.errors import GraphBuildError
from graphbuild.execute.cancel import heartbeat
from graphbuild.lazy import lazy
from graphbuild.native import _cpu
from graphbuild.native._io import crc32c
from graphbuild.segments.manifest import RESTORE, FileEntry
from graphbuild.vectors.stack import Checks, OpenFile, Piece, Stack

Source = np.ndarray | OpenFile
SMALL_BYTES = 8 << 20  # Such a file is checked whole as it is opened.
_ALIGNMENT = 64
_REBUILD = "`graphbuild merge` makes the codes again from the rows."


def stored_bytes(entry: FileEntry) -> int:
    return entry["bytes"] + 4 * -(-entry["bytes"] // _cpu.BLOCK_BYTES)


class FileDraft:
    """A context manager that writes a new file in a folder. Its `entry` is whole on exit."""

    def __init__(self, folder: Path, suffix: str) -> None:
        name = f"segment-{secrets.token_hex(8)}.{suffix}"
        self.entry = FileEntry(name=name, bytes=0, crc32c=0, arrays={})
        self._path, self._sums = folder / name, [np.empty(0, np.uint32)]

    def __enter__(self) -> "FileDraft":
        self._file: BinaryIO = open(self._path, "wb")
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._file:
            if not error:
                self._file.write(sums := np.concatenate(self._sums).data)
                self.entry["crc32c"] = crc32c(sums)

    def add(self, name: str, values: Any) -> None:
        values = np.asarray(values)
        self.add_rows(name, [values.reshape(1, -1)], values.dtype.name, values.shape)

    def add_rows(
        self, name: str, blocks: Iterable[np.ndarray], dtype: str, shape: tuple[int, ...]
    ) -> None:
        self._write(np.zeros(-self.entry["bytes"] % _ALIGNMENT, np.uint8))
        self.entry["arrays"][name] = [self.entry["bytes"], dtype, list(shape)]
        for block in blocks:
            self._write(np.ascontiguousarray(block).reshape(-1).view(np.uint8))
            heartbeat()

    def _write(self, data: np.ndarray) -> None:
        self._file.write(data.data)
        head, rest = np.split(data, [-self.entry["bytes"] % _cpu.BLOCK_BYTES])
        if len(head):
            self._sums[-1][-1] = crc32c(head.data, int(self._sums[-1][-1]))
        if len(rest):
            self._sums.append(np.empty(-(-len(rest) // _cpu.BLOCK_BYTES), np.uint32))
            _cpu.block_sums(rest, self._sums[-1])
        self.entry["bytes"] += len(data)


class SegmentFile:
    """It is opened on first use, and can be read from then on even if a writer deletes it."""

    def __init__(self, entry: FileEntry, place: str, open: Callable[[str], Source]) -> None:
        self.entry, self._place, self._open = entry, place, open
        self._version: tuple[int, int] | None = None

    @lazy
    def source(self) -> Source:
        try:
            return self._open(self.entry["name"])
        except FileNotFoundError as error:
            raise GraphBuildError(self._message("is missing")) from error

    def ready(self) -> bool:
        """Opens it, and returns whether it has been written to since the last call."""
        source, size, old = self.source, stored_bytes(self.entry), self._version
        version = (len(source), 0) if isinstance(source, np.ndarray) else _version_of(source)
        if version == old:
            return False
        if version[0] != size:
            raise GraphBuildError(self._message(f"has {version[0]:,} bytes, not {size:,}"))
        data, mismatch = self.entry["bytes"], self._message("does not match its checksum")
        sums = Stack.of([Piece(source, data, "uint32", (size - data) // 4)], 1, np.uint32)
        if crc32c((table := sums.read(0, sums.count)[:, 0]).data) != self.entry["crc32c"]:
            raise GraphBuildError(mismatch)
        self._checks = Checks(table, data, mismatch)
        if data <= SMALL_BYTES:
            self.check()
        self._version = version
        return old is not None

    def check(self) -> None:
        """Reads every block. It must be `ready`."""
        whole = Piece(self.source, 0, "uint8", self.entry["bytes"], checks=self._checks)
        table = Stack.of([whole], 1, np.uint8)
        for span in table.spans(1 << 19):
            table.read(*span)
            heartbeat()

    def has(self, name: str) -> bool:
        return name in self.entry["arrays"]

    def piece(self, name: str, mapped: bool = False, picked: np.ndarray | None = None) -> Piece:
        offset, dtype, shape = self.entry["arrays"][name]
        rows = shape[0] if shape else 1
        if self._version is None:
            self.ready()
        return Piece(self.source, offset, dtype, rows, picked, mapped, self._checks)

    def table(self, name: str, mapped: bool = False, picked: np.ndarray | None = None) -> Stack:
        _, dtype, shape = self.entry["arrays"][name]
        width = shape[1] if len(shape) > 1 else 1
        return Stack.of([self.piece(name, mapped, picked)], width, dtype)

    def array(self, name: str) -> np.ndarray:
        _, dtype, shape = self.entry["arrays"][name]
        if 0 in shape:
            return np.empty(shape, dtype)
        return (table := self.table(name)).read(0, table.count).reshape(shape)

    def shared_in(self, folder: Path) -> "SegmentFile":
        """The file under a name that workers can open, and that no writer will delete."""
        source, path = self.source, folder / self.entry["name"]
        if isinstance(source, np.ndarray):
            source.tofile(path)
        else:
            with suppress(OSError):
                os.link(source.path, path)
            if not path.exists():
                with open(path, "wb") as copy:
                    table = Stack.of([Piece(source, 0, "uint8", stored_bytes(self.entry))], 1, "u1")
                    copy.writelines(table.read(*span).data for span in table.spans())
        return SegmentFile(self.entry, self._place, lambda name: OpenFile(folder / name))

    def _message(self, finding: str) -> str:
        remedy = _REBUILD if self.entry["name"].endswith(".codes") else RESTORE
        return f"{self._place}/{self.entry['name']} cannot be read: it {finding}. {remedy}"


def _version_of(file: OpenFile) -> tuple[int, int]:
    status = os.fstat(file.descriptor)
    return status.st_size, status.st_mtime_ns
