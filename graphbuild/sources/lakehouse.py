"""Warns of files that belong to a Delta, Iceberg or Hudi table.

Such a table keeps its deleted and outdated rows in files, and says only in its log which count.
"""

import os
import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from graphbuild.progress import log
from graphbuild.sources.file import File
from graphbuild.storage import redact
from graphbuild.storage.remote import AT_ONCE, Store

MOST_REMOTE_FOLDERS = 256  # Each costs a few requests.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi"}
_ICEBERG = "an Iceberg"

Names = Callable[[str], list[str]]


class Tables:
    """Warns once of each table, however many patterns lead into it."""

    def __init__(self) -> None:
        self._kinds: dict[str, str | None] = {}  # By the name that a folder is shown under.

    def data_files(self, files: list[File]) -> list[File]:
        """The files of one pattern, less Iceberg's metadata, which no hidden name sets apart."""
        if not files:
            return files
        if files[0].remote:
            store = Store(files[0].pattern)
            paths = [store.fs._strip_protocol(file.path) for file in files]
            shown: Callable[[str], str] = lambda folder: redact(store.url(folder))  # noqa: E731
        else:
            paths, shown = [os.path.abspath(file.path) for file in files], str
        folders = [f for f in _folders_above(paths, files[0].remote) if shown(f) not in self._kinds]
        if files[0].remote:
            # A partition such as day=3 is never a table's own folder.
            folders = list(islice((f for f in folders if "=" not in f), MOST_REMOTE_FOLDERS))
            kinds = AT_ONCE.map(partial(_kind, store.fs.exists, _lister(store)), folders)
        else:
            kinds = [_kind(os.path.lexists, os.listdir, folder) for folder in folders]
        for folder, kind in zip(folders, kinds, strict=True):
            self._kinds[shown(folder)] = kind
            if kind:
                log.warning(
                    "%s is %s table. Its log is not read, so deleted and outdated rows count too. "
                    "To leave them out, save the current rows as plain Parquet, and use that.",
                    *(shown(folder), kind),
                )
        return [
            file for file, path in zip(files, paths, strict=True) if not self._is_log(shown, path)
        ]

    def _is_log(self, shown: Callable[[str], str], path: str) -> bool:
        table, folder = posixpath.split(posixpath.dirname(path))
        return folder == "metadata" and self._kinds.get(shown(table)) == _ICEBERG


def _folders_above(paths: Sequence[str], remote: bool) -> list[str]:
    """Every folder that holds one of the paths at any depth, the shallowest first."""
    found: set[str] = set()
    starts = {posixpath.dirname(path) for path in paths}
    for folder in starts if remote else {*starts, *map(os.path.realpath, starts)}:
        while folder not in found and folder.strip("/") and not folder.endswith(":"):
            found.add(folder)
            folder = posixpath.dirname(folder)
    return sorted(found, key=lambda folder: (folder.count("/"), folder))


def _lister(store: Store) -> Names:
    return lambda folder: store.fs.ls(folder, detail=False)


def _kind(exists: Callable[[str], bool], names: Names, folder: str) -> str | None:
    """The kind of table that a folder is, if any. A folder that cannot be read is none."""
    for name, kind in _LOGS.items():
        with suppress(Exception):
            if exists(f"{folder}/{name}"):
                return kind
    with suppress(Exception):
        if any(".metadata.json" in name for name in names(f"{folder}/metadata")):
            return _ICEBERG
    return None
