"""A `Folder` behind an fsspec URL."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from graphbuild.execute.cancel import heartbeat
from graphbuild.lazy import lazy
from graphbuild.storage.folder import Write
from graphbuild.storage.remote import AT_ONCE, Store, T
from graphbuild.urls import redact

_UPLOAD_BYTES = 8 << 20


@dataclass(frozen=True, repr=False)
class RemoteFolder:
    url: str

    def __str__(self) -> str:
        return redact(self.url).rstrip("/")

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteFolder, (self.url,)

    @lazy
    def _store(self) -> Store:
        return Store(self.url)

    def _path(self, name: str) -> str:
        return f"{self._store.path.rstrip('/')}/{name}".rstrip("/")

    def _call(self, name: str, request: Callable[[Any, str], T]) -> T:
        path = self._path(name)
        return self._store.call(path, lambda: request(self._store.fs, path))

    def _list(self, name: str) -> dict[str, dict[str, Any]]:
        try:
            entries = self._call(name, lambda fs, path: fs.ls(path, detail=True))
        except FileNotFoundError:
            return {}
        prefix = self._path(name) + "/"
        below = (entry for entry in entries if entry["name"].rstrip("/").startswith(prefix))
        return {entry["name"][len(prefix) :].rstrip("/"): entry for entry in below}

    def names(self, name: str = "") -> list[str]:
        entries = self._list(name)
        if self._store.has_folders:
            return sorted(entries)
        # Hierarchical buckets keep a folder after its last file has gone. Others do not.
        return sorted(own for own, entry in entries.items() if self._has_file(name, own, entry))

    def _has_file(self, parent: str, own: str, entry: dict[str, Any]) -> bool:
        if entry["type"] != "directory":
            return True
        name = f"{parent}/{own}".lstrip("/")
        below = sorted(self._list(name).items(), key=lambda item: item[1]["type"] == "directory")
        return any(self._has_file(name, *item) for item in below)

    def sizes(self, name: str) -> dict[str, int]:
        entries = self._list(name).items()
        return {file: entry["size"] for file, entry in entries if entry["type"] == "file"}

    def is_file(self, name: str = "") -> bool:
        try:
            return self._call(name, lambda fs, path: fs.info(path))["type"] == "file"
        except FileNotFoundError:
            return False

    def read(self, name: str) -> bytes | None:
        try:
            return self._call(name, lambda fs, path: fs.cat_file(path))
        except FileNotFoundError:
            return None

    def read_all(self, names: Sequence[str]) -> list[bytes | None]:
        return AT_ONCE.map(self.read, names)

    def open(self, name: str) -> BinaryIO:
        return self._store.open(self._path(name))

    def write(self, name: str, data: bytes) -> None:
        self._call(name, lambda fs, path: fs.pipe_file(path, data))

    @contextmanager
    def create(self, name: str, scratch: Path) -> Iterator[Write]:
        with tempfile.TemporaryFile(dir=scratch) as spool:

            def write(data: bytes | memoryview) -> None:
                spool.write(data)

            def upload(fs: Any, path: str) -> None:
                spool.seek(0)
                file = fs.open(path, "wb", block_size=_UPLOAD_BYTES)
                try:
                    while block := spool.read(_UPLOAD_BYTES):
                        heartbeat()
                        file.write(block)
                    file.close()
                except BaseException:
                    # Left open, the file would be completed when it is collected.
                    with suppress(Exception):
                        file.closed = True
                    with suppress(Exception):
                        file.discard()
                    raise

            yield write
            self._call(name, upload)

    def sync(self, name: str = "") -> None:
        """An object is durable once it is written."""

    def make(self, name: str) -> None:
        # Object stores have no folders, and their drivers would make a misspelt bucket.
        if self._store.has_folders:
            self._call(name, lambda fs, path: fs.makedirs(path, exist_ok=True))

    def copy_all(self, pairs: Sequence[tuple[str, str]]) -> None:
        def copy(pair: tuple[str, str]) -> None:
            source, target = pair
            size = self._store.size(self._path(source))
            self._call(source, lambda fs, path: fs.cp_file(path, self._path(target)))
            self._call(target, partial(_check_copied, size))

        AT_ONCE.map(copy, pairs)

    def remove(self, name: str) -> None:
        def delete(path: str) -> None:
            with suppress(FileNotFoundError):
                self._store.call(path, lambda: self._store.fs.rm_file(path))

        # Files go by their exact names: `rm` would take a bracket in the path for a glob.
        with suppress(FileNotFoundError):
            found = self._call(name, lambda fs, path: fs.find(path, withdirs=True, detail=True))
            folders = {path for path, entry in found.items() if entry["type"] == "directory"}
            AT_ONCE.map(delete, sorted(found.keys() - folders))
            if folders or not found:
                for path in sorted({self._path(name), *folders}, reverse=True):
                    self._store.remove_empty_folder(path)

    def free_bytes(self) -> int | None:
        return None


def _check_copied(size: int, fs: Any, path: str) -> None:
    """Raises until the copy has its full size: Azure may answer before it has copied."""
    with suppress(FileNotFoundError):
        if fs.size(path) == size:
            return
    raise TimeoutError("the store's copy is still pending")
