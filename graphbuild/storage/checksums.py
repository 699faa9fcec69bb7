"""Opens a stored file only if it has the size and the checksum that were recorded for it."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from graphbuild.errors import GraphBuildError, is_disk_full, raise_if_exhausted
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.progress import Progress
from graphbuild.storage import Folder
from graphbuild.storage.folder import LocalFolder, checksum

REBUILD = (
    "The graph is damaged, or was replaced while it was open. "
    "Restore it from a copy, or build it again with --overwrite."
)
RESUME = "It was deleted or changed after it was written. Run the same command again to redo it."


class DamagedFile(GraphBuildError):
    finding = ""  # Such as "is missing".


class StoredFile(NamedTuple):
    folder: Folder
    name: str
    bytes: int
    crc32c: int | None  # None if only the size is known.
    remedy: str = REBUILD

    def damaged(self, finding: str) -> DamagedFile:
        error = DamagedFile(
            f"{self.folder}/{self.name} cannot be read: it {finding}. {self.remedy}"
        )
        error.finding = finding
        return error

    def compare(self, size: int, crc32c: int | None) -> None:
        if size != self.bytes:
            raise self.damaged(f"has {size:,} bytes, not {self.bytes:,}")
        if crc32c != self.crc32c:
            raise self.damaged("does not match its checksum")

    def check(self) -> None:
        """Raises DamagedFile on a mismatch. To spare a download, only a URL's size is compared."""
        with self._reading(), self.folder.open(self.name) as file:
            if isinstance(self.folder, LocalFolder) and self.crc32c is not None:
                self.compare(*checksum(file))
            else:
                self.compare(file.seek(0, os.SEEK_END), self.crc32c)

    @contextmanager
    def opened(self, scratch: Path | None = None) -> Iterator[tuple[BinaryIO, Callable[[], None]]]:
        """The checked file, and a function that raises if it has been written to since.

        The check comes before any decoding, so no damaged value reaches the caller. A remote file
        is downloaded once, to `scratch` or else TMPDIR, and checked on the way.
        """
        with ExitStack() as stack:
            with self._reading():
                file = stack.enter_context(self.folder.open(self.name))
                if isinstance(self.folder, LocalFolder):
                    version = _version(file)
                    self.compare(*checksum(file))
                else:
                    source, file = file, stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                    self.compare(*checksum(source, file.write))
                    file.flush()
                    version = _version(file)

            def check_unchanged() -> None:
                if _version(file) != version:
                    raise self.damaged("changed while it was being read")

            yield file, check_unchanged

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise self.damaged("is missing") from None
        except OSError as error:
            raise_if_exhausted(error)
            remedy = "Set TMPDIR to a larger disk" if is_disk_full(error) else "Check the storage"
            raise GraphBuildError(
                f"{self.folder}/{self.name} cannot be read: {error.strerror}. {remedy}."
            ) from error


def check_files(files: Sequence[StoredFile]) -> None:
    sizes = [file.bytes for file in files]
    with Progress("Checking the output", sum(sizes), "bytes") as progress:
        Threads(min(16, default_threads())).map(StoredFile.check, files, progress, sizes)


def _version(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns
