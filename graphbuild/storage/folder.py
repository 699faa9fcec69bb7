"""The operations that an output needs from its folder, and such a folder on a file system."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

from graphbuild.execute.cancel import heartbeat

Write = Callable[[bytes | memoryview], None]
WORK = "_work"  # Holds unfinished work. Spark, Arrow and our own listing all skip such a name.

_ABSENT = (FileNotFoundError, NotADirectoryError)
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EPERM, errno.EACCES, errno.EBADF}
_WRITE_BACK_BYTES = 2 << 20
_CACHED_BYTES = 16 << 20  # A longer file leaves the file cache as it is written.


class Folder(Protocol):
    """A picklable folder. Names are relative, with slashes; `str` gives a path with no secret.

    A file is written once, from start to end, which is all that some mounted stores allow.
    """

    def names(self, name: str = "") -> list[str]:
        """The files and folders directly in a folder, sorted; none if it is absent."""

    def sizes(self, name: str) -> dict[str, int]:
        """The size of each file that lies directly in a folder."""

    def is_file(self, name: str = "") -> bool: ...

    def read(self, name: str) -> bytes | None: ...

    def read_all(self, names: Sequence[str]) -> list[bytes | None]: ...

    def open(self, name: str) -> BinaryIO: ...

    def write(self, name: str, data: bytes) -> None: ...

    def create(self, name: str, scratch: Path) -> AbstractContextManager[Write]:
        """Writes a large file in pieces, perhaps by way of `scratch`. A failure leaves no file."""

    def sync(self, name: str = "") -> None:
        """Makes a file, or a folder's list of names, outlast a power cut."""

    def make(self, name: str) -> None: ...

    def copy_all(self, pairs: Sequence[tuple[str, str]]) -> None: ...

    def remove(self, name: str) -> None:
        """Deletes a file, or a folder with all that is in it. It need not exist."""

    def free_bytes(self) -> int | None: ...


@dataclass(frozen=True)
class LocalFolder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def names(self, name: str = "") -> list[str]:
        try:
            return sorted(os.listdir(self.path / name))
        except _ABSENT:
            return []

    def sizes(self, name: str) -> dict[str, int]:
        sizes = {}
        with suppress(*_ABSENT), os.scandir(self.path / name) as entries:
            for entry in entries:
                with suppress(*_ABSENT):
                    if entry.is_file():
                        sizes[entry.name] = entry.stat().st_size
        return sizes

    def is_file(self, name: str = "") -> bool:
        path = self.path / name
        return os.path.lexists(path) and not path.is_dir()

    def read(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except (*_ABSENT, IsADirectoryError):
            return None

    def read_all(self, names: Sequence[str]) -> list[bytes | None]:
        return [self.read(name) for name in names]

    def open(self, name: str) -> BinaryIO:
        return open(self.path / name, "rb")

    def write(self, name: str, data: bytes) -> None:
        (self.path / name).write_bytes(data)

    @contextmanager
    def create(self, name: str, scratch: Path) -> Iterator[Write]:
        written = sent = 0

        def write(data: bytes | memoryview) -> None:
            nonlocal written, sent
            written += file.write(data)
            if written - sent >= _WRITE_BACK_BYTES:
                _start_write_back(file, sent if written < _CACHED_BYTES else 0)
                sent = written

        try:
            with open(self.path / name, "wb") as file:
                yield write
                _start_write_back(file, sent)
        except BaseException:
            with suppress(OSError):
                (self.path / name).unlink()
            raise

    def sync(self, name: str = "") -> None:
        try:
            descriptor = os.open(self.path / name, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise

    def make(self, name: str) -> None:
        (self.path / name).mkdir(parents=True, exist_ok=True)

    def copy_all(self, pairs: Sequence[tuple[str, str]]) -> None:
        for source, target in pairs:
            with self.open(source) as old, open(self.path / target, "wb") as new:
                shutil.copyfileobj(old, new, 4 << 20)
            self.sync(target)

    def remove(self, name: str) -> None:
        remove_tree(self.path / name)

    def free_bytes(self) -> int | None:
        with suppress(OSError):
            usage = shutil.disk_usage(self.path)
            return usage.free if usage.total else None  # Some mounted stores report no size.
        return None


def version(status: os.stat_result) -> tuple[int, ...]:
    """A value that changes when the file is written to or replaced, even if its time is reset."""
    # Only a block device's inode numbers are sure to last; a FUSE mount may hand out new ones.
    inode = status.st_ino if os.major(status.st_dev) else 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, inode


def checksum(file: BinaryIO, copy: Callable[[memoryview], object] | None = None) -> tuple[int, int]:
    """The size and the CRC-32C of the rest of a file. `copy` gets the same bytes."""
    from graphbuild.native._io import crc32c

    size, value, buffer = 0, 0, memoryview(bytearray(1 << 19))
    while count := file.readinto(buffer):  # type: ignore[attr-defined]
        heartbeat()
        size, value = size + count, crc32c(buffer[:count], value)
        if copy:
            copy(buffer[:count])
    return size, value


def remove_tree(path: Path) -> None:
    """Deletes without following links, and tries again if a stray task is still adding files."""
    for tries_left in reversed(range(5)):
        try:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
            return
        except OSError:
            if not os.path.lexists(path):
                return
            if not tries_left:
                raise


def _start_write_back(file: BinaryIO, start: int) -> None:
    """Asks Linux to start writing the dirty pages from `start` on, so that a later fsync is short.

    It drops those that are written already, and uses them again. So gigabytes of edges do not push
    the vectors out of the cache.
    """
    file.flush()
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
