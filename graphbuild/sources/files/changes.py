"""Notices an input that is replaced or written to between its listing and the end of its reading.

A file is opened many times, by many tasks, so they could otherwise mix two versions of it.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from graphbuild.errors import GraphBuildError
from graphbuild.sources.files.file import File
from graphbuild.storage import Location, is_url, local_path, redact
from graphbuild.storage.folder import version as local_version
from graphbuild.storage.remote import Store


def as_listed(path: Location) -> File:
    """The file with exactly this name, with its present size and version."""
    if is_url(path):
        store = Store(url := str(path))
        entry = store.entry(store.path)
        return File(redact(url), url, entry.size, True, entry)
    status = os.stat(local := str(local_path(path)))
    version = local_version(status) if stat.S_ISREG(status.st_mode) else ()  # A pipe has none.
    return File(local, local, status.st_size, version=version)


@contextmanager
def unchanged(sources: Iterable[object]) -> Iterator[None]:
    """Wraps all reading of the sources, and raises if a file is no longer the one listed."""
    files = [source for source in sources if isinstance(source, File) and source.version]
    try:
        yield
    except Exception as error:
        # A change can look like any fault in the data. A plain failure has said its own cause.
        if type(error) not in (GraphBuildError, MemoryError):
            _check(files, may_be_gone=True)
        raise
    _check(files, may_be_gone=False)


def _check(files: list[File], may_be_gone: bool) -> None:
    patterns = {file.pattern for file in files if file.pattern}
    listings = {url: Store(url).expand() for url in patterns}
    for file in files:
        version: tuple[object, ...] | None
        try:
            if file.pattern:
                version = listings[file.pattern][file.path]
            elif file.remote:
                version = as_listed(file.path).version
            else:
                version = local_version(os.stat(file.path))
        except (KeyError, FileNotFoundError, NotADirectoryError):
            version = file.version if may_be_gone else None
        if version != file.version:
            raise GraphBuildError(
                f"{file.name}: it was replaced or changed while it was being read. "
                "Run the command again when nothing is writing to the inputs."
            ) from None
