"""The files that a path, a folder, a glob or a URL names."""

import glob
import os
import re
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

from graphbuild import storage
from graphbuild.errors import InputError
from graphbuild.progress import log
from graphbuild.sources.file import File, unreadable

HIDDEN = ("_", ".")
REQUESTS_AT_ONCE = 16

# What Spark and Hadoop leave beside the data. A shell that expands `*` passes these by name.
_MARKER = re.compile(
    r"_(SUCCESS|temporary|delta_log|(common_|spark_)?metadata|(started|committed)_.*)|\..*\.crc"
)


class Listing:
    """Lists each file once, however it is spelt."""

    def __init__(self) -> None:
        self._seen: dict[object, list[str]] = {}

    def files(self, pattern: str) -> list[File]:
        """The new ones, sorted."""
        shown = storage.redact(pattern)
        if _MARKER.fullmatch(os.path.basename(shown.rstrip("/"))):
            return []
        try:
            return self._remote(pattern) if storage.is_url(pattern) else self._local(pattern)
        except OSError as error:
            raise unreadable(str(error.filename or shown), error) from None

    def _remote(self, pattern: str) -> list[File]:
        shown = storage.redact(pattern)
        urls = [url for url in storage.expand(pattern) if _visible(storage.redact(url), shown)]
        if not urls:
            raise InputError(f"{shown}: no file matches. Check the bucket and the path.")
        urls = [url for url in urls if self._is_new(url, url)]
        pool = ThreadPoolExecutor(REQUESTS_AT_ONCE, "graphbuild-list")
        try:
            sizes = pool.map(storage.size, urls)
            return [File(storage.redact(u), u, n, True) for u, n in zip(urls, sizes, strict=True)]
        finally:
            pool.shutdown(cancel_futures=True)

    def _local(self, given: str) -> list[File]:
        pattern = os.path.expanduser(given.removeprefix("file://"))
        if not pattern or "\0" in pattern:
            raise InputError(f"{given!r} is not a path. Give a file, a folder or a glob.")
        if os.path.lexists(pattern):  # A name may hold brackets.
            matches = [pattern]
        else:
            matches = [m for m in glob.glob(pattern, recursive=True) if _visible(m, pattern)]
        if not matches:
            cause = "no file matches" if re.search(r"[*?[]", pattern) else "no such file or folder"
            raise InputError(f"{given}: {cause}. Check the path.")
        found = sorted(entry for match in matches for entry in _walk(match, ()))
        if not found:
            raise InputError(
                f"{given}: there are no data files in it (names that start with _ or a dot do "
                "not count). Check the path."
            )
        here = "" if os.path.isabs(pattern) else os.getcwd()
        return [
            File(name, os.path.join(here, name), status.st_size)
            for name, status in found
            if self._is_new((status.st_dev, status.st_ino, status.st_size), name)
        ]

    def _is_new(self, key: object, path: str) -> bool:
        """Real paths are slow to find, and some mounts repeat inodes: one confirms the other."""
        alike = self._seen.setdefault(key, [])
        if alike and os.path.realpath(path) in map(os.path.realpath, alike):
            return False
        alike.append(path)
        return True


def _visible(path: str, pattern: str) -> bool:
    """A name that starts with _ or a dot counts only if the pattern spells that start out."""
    asked = [part for part in pattern.split("/") if part.startswith(HIDDEN)]
    return not _MARKER.fullmatch(os.path.basename(path)) and all(
        part in asked or any(fnmatchcase(part, wanted) for wanted in asked)
        for part in path.split("/")
        if part.startswith(HIDDEN)
    )


def _walk(path: str, above: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        yield path, status
    elif not stat.S_ISDIR(status.st_mode):
        raise InputError(f"{path}: it is a pipe or a device, not a file. Save its data to a file.")
    elif (real := os.path.realpath(path)) not in above:  # A link may lead back up.
        names = os.listdir(path)
        if "_delta_log" in names:
            log.warning("%s is a Delta table. All its files are read, outdated ones too.", path)
        for name in sorted(names):
            if not name.startswith(HIDDEN):
                yield from _walk(os.path.join(path, name), (*above, real))
