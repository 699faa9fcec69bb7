"""The current files of a Delta table. An Iceberg or Hudi table is refused.

Such a table keeps its deleted and outdated rows in files, and says only in its log which count.
"""

import os
import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from graphbuild.errors import InputError
from graphbuild.sources.files.file import File
from graphbuild.sources.records.libraries import library
from graphbuild.storage import redact
from graphbuild.storage.remote import AT_ONCE, Store

MOST_REMOTE_FOLDERS = 256  # Each costs a few requests.
_DELTA, _ICEBERG = "a Delta", "an Iceberg"
_LOGS = {"_delta_log": _DELTA, ".hoodie": "a Hudi"}

Names = Callable[[str], list[str]]


class LakehouseTables:
    """Finds the tables that files belong to. It looks at each folder only once."""

    def __init__(self) -> None:
        self._seen: set[str] = set()  # The folders looked at, by the names that messages use.
        self._current: dict[str, set[str]] = {}  # The real paths of each Delta table's files.

    def data_files(self, files: list[File]) -> list[File]:
        """The files of one pattern, without those that a Delta table no longer uses."""
        if not files:
            return files
        if files[0].remote:
            store = Store(files[0].pattern)
            paths = [store.fs._strip_protocol(file.path) for file in files]
            shown: Callable[[str], str] = lambda folder: redact(store.url(folder))  # noqa: E731
        else:
            paths, shown = [os.path.abspath(file.path) for file in files], str
        folders = [f for f in _folders_above(paths, files[0].remote) if shown(f) not in self._seen]
        if files[0].remote:
            # A partition such as day=3 is never a table's own folder.
            folders = list(islice((f for f in folders if "=" not in f), MOST_REMOTE_FOLDERS))
            kinds = AT_ONCE.map(partial(_kind, store.fs.exists, _lister(store)), folders)
        else:
            kinds = [_kind(os.path.lexists, os.listdir, folder) for folder in folders]
        for folder, kind in zip(folders, kinds, strict=True):
            self._seen.add(shown(folder))
            if kind == _DELTA and not files[0].remote:
                self._current[os.path.realpath(folder)] = _delta_files(folder)
            elif kind:
                raise _refusal(shown(folder), kind, "its files may hold deleted or outdated rows")
        return [file for file in files if file.remote or not self._is_outdated(file.path)]

    def _is_outdated(self, path: str) -> bool:
        if not self._current or not re.search(r"\.parquet$|/deletion_vector_[^/]*$", path):
            return False
        real = os.path.realpath(path)
        holders = [own for table, own in self._current.items() if real.startswith(f"{table}/")]
        return bool(holders) and not any(real in own for own in holders)


def _delta_files(folder: str) -> set[str]:
    deltalake = library("deltalake", f"{folder} is a Delta table")
    try:
        table = deltalake.DeltaTable(folder)
        files = set(map(os.path.realpath, table.file_uris()))
        mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        masked = any(batch.num_rows for batch in table.deletion_vectors())
    except Exception as error:  # Its errors have no base class in common.
        reason = str(error).partition("\n")[0]
        raise _refusal(folder, _DELTA, f"its log cannot be read ({reason})") from None
    if mapped or masked:
        raise _refusal(
            folder, _DELTA, f"it has {'column mapping' if mapped else 'deletion vectors'}"
        )
    for path in sorted(files):
        if not (path.startswith(f"{os.path.realpath(folder)}/") and os.path.isfile(path)):
            raise _refusal(folder, _DELTA, f"its file {path} is missing from its folder")
    return files


def _refusal(table: str, kind: str, cause: str) -> InputError:
    return InputError(
        f"{table} is {kind} table, and {cause}. Save its current rows as plain Parquet in another "
        "folder; or in Python, read it with its own library and pass the Arrow stream."
    )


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
    """The kind of table in a folder, or None if there is none or the folder cannot be read."""
    for name, kind in _LOGS.items():
        with suppress(Exception):
            if exists(f"{folder}/{name}"):
                return kind
    with suppress(Exception):
        if any(".metadata.json" in name for name in names(f"{folder}/metadata")):
            return _ICEBERG
    return None
