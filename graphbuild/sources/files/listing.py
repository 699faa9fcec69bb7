"""The files that a path, a folder, a glob or a URL names."""

import glob
import os
import re
import stat
from fnmatch import fnmatchcase

from graphbuild.errors import InputError
from graphbuild.sources.files.file import File, unreadable
from graphbuild.sources.files.lakehouse import LakehouseTables
from graphbuild.sources.files.shards import check_series
from graphbuild.storage import is_url, redact
from graphbuild.storage.folder import version
from graphbuild.storage.remote import Store

HIDDEN = ("_", ".")

# What Spark and Hadoop leave beside the data. A shell that expands `*` passes these by name.
_MARKER = re.compile(
    r"_(SUCCESS|temporary|delta_log|(common_|spark_)?metadata|(started|committed)_.*)|\..*\.crc"
)
_HAS_HIDDEN = re.compile(r"^[_.]|/[_.]")


class Listing:
    """Lists each file once, however it is spelt."""

    def __init__(self) -> None:
        self._seen: dict[object, tuple[str, ...]] = {}
        self._tables = LakehouseTables()
        self.named: list[File] = []  # The files that were named singly, as a shell's glob does.

    def files(self, pattern: str) -> list[File]:
        """The files that the pattern names, sorted, without those that were listed before."""
        shown = redact(pattern)
        if _MARKER.fullmatch(os.path.basename(shown.rstrip("/"))):
            return []
        try:
            found = self._remote(pattern) if is_url(pattern) else self._local(pattern)
        except OSError as error:
            raise unreadable(str(error.filename or shown), error) from None
        inside = os.path.join(os.path.expanduser(shown.removeprefix("file://")), "")
        check_series(found, is_folder=all(file.name.startswith(inside) for file in found))
        self.named += [file for file in found if file.name == inside[:-1]]
        return self._tables.data_files(found)

    def _remote(self, pattern: str) -> list[File]:
        shown = redact(pattern)
        found = [
            File(name, url, entry.size, True, entry, pattern)
            for url, entry in Store(pattern).expand().items()
            if _visible(name := redact(url), shown)
        ]
        if not found:
            raise InputError(f"{shown}: no file matches. Check the bucket and the path.")
        return [file for file in found if self._is_new(file.path, file.path)]

    def _local(self, given: str) -> list[File]:
        pattern = os.path.expanduser(given.removeprefix("file://"))
        if not pattern or "\0" in pattern:
            raise InputError(f"{given!r} is not a path. Give a file, a folder or a glob.")
        if os.path.lexists(pattern):  # A name may hold brackets.
            matches = [pattern]
        else:
            matches = [m for m in _glob(pattern) if _visible(m, pattern)]
        if not matches:
            cause = "no file matches" if re.search(r"[*?[]", pattern) else "no such file or folder"
            raise InputError(f"{given}: {cause}. Check the path.")
        found: dict[str, os.stat_result] = {}
        _walk(matches, (), found)
        if not found:
            raise InputError(
                f"{given}: there are no data files in it (names that start with _ or a dot do "
                "not count). Check the path."
            )
        here = "" if os.path.isabs(pattern) else os.path.join(os.getcwd(), "")
        return [
            File(name, here + name, status.st_size, version=version(status))
            for name, status in sorted(found.items())
            if self._is_new((status.st_dev, status.st_ino, status.st_size), name)
        ]

    def _is_new(self, key: object, path: str) -> bool:
        """Whether a file is unlisted. Some mounts repeat inodes, so real paths confirm a match."""
        alike = self._seen.get(key, ())
        if alike and os.path.realpath(path) in map(os.path.realpath, alike):
            return False
        self._seen[key] = (*alike, path)
        return True


def _glob(pattern: str) -> list[str]:
    """Expands a glob. Leading folders that exist are taken literally, even with brackets."""
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return glob.glob(glob.escape(folder) + pattern[len(folder) :], recursive=True)


def _is_hidden(name: str) -> bool:
    """Whether a name starts with _ or a dot, and is not a partition such as _day=3."""
    return name.startswith(HIDDEN) and not (name[0] == "_" and "=" in name)


def _visible(path: str, pattern: str) -> bool:
    """Whether a match counts. A hidden name does only if the pattern spells out its _ or dot."""
    if not _HAS_HIDDEN.search(path):
        return True
    asked = [part for part in pattern.split("/") if part.startswith(HIDDEN)]
    return not _MARKER.fullmatch(os.path.basename(path)) and all(
        part in asked or any(fnmatchcase(part, wanted) for wanted in asked)
        for part in path.split("/")
        if _is_hidden(part)
    )


def _walk(paths: list[str], above: tuple[str, ...], found: dict[str, os.stat_result]) -> None:
    for path in paths:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            found[path] = status
        elif not stat.S_ISDIR(status.st_mode):
            raise InputError(f"{path}: it is a pipe or a device, not a file. Save it to a file.")
        elif (real := os.path.realpath(path)) not in above:  # A link may lead back up.
            names, folder = sorted(os.listdir(path)), os.path.join(path, "")
            _walk([folder + name for name in names if not _is_hidden(name)], (*above, real), found)
