"""Files behind an fsspec URL. Every request is one that can be repeated, and is."""

import errno
import io
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import unquote

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute.pulse import pulse
from graphbuild.execute.threads import Threads
from graphbuild.lazy import lazy
from graphbuild.progress import log
from graphbuild.storage.folder import Write
from graphbuild.storage.urls import Url, redact, scrub

T = TypeVar("T")

PATIENCE = 120.0  # Seconds for which a store that has answered before may fail.
FIRST_PATIENCE = 5.0  # A store that never answered is more likely a wrong address.
_AT_ONCE = Threads(16)
_READ_BYTES = 4 << 20
_UPLOAD_BYTES = 8 << 20
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "abfs": "abfs", "az": "abfs"}
_EXTRAS["abfss"] = "abfs"
_answered: set[str] = set()


class Store:
    """The file system of a URL, and the URL's `path` in it."""

    def __init__(self, url: str) -> None:
        self._url, self._pieces = url, Url.split(url)
        self._protocol = self._pieces.scheme.removesuffix("://").lower()
        self._host = self._pieces.scheme + self._pieces.place.partition("/")[0]
        self.has_folders = self._protocol not in _EXTRAS
        self.fs, self.path = self._connect()

    def _connect(self) -> tuple[Any, str]:
        scheme, login, place, query = self._pieces
        url, extra = self._url, _EXTRAS.get(self._protocol)
        options: dict[str, Any] = {"use_listings_cache": False} if extra else {}
        if extra == "s3" and login:
            key, _, secret = login[:-1].partition(":")
            url = scheme + place + query
            options |= {"key": unquote(key), "secret": unquote(secret)}
        if extra == "abfs" and query:
            url = scheme + login + place
            options["sas_token"] = query
        try:
            from fsspec.config import conf
            from fsspec.core import url_to_fs

            if extra == "s3":
                # botocore's own retries would multiply ours, and Ctrl-C cannot cut them short.
                theirs = conf.get(self._protocol, {}).get("config_kwargs", {})
                options["config_kwargs"] = {"retries": {"total_max_attempts": 1}, **theirs}
            return url_to_fs(url, **options)
        except ImportError as error:
            package = f"'graphbuild[{extra}]'" if extra else "fsspec and its driver"
            cause = f"{error.__cause__ or error}. To use {scheme} URLs: pip install {package}"
        except Exception as error:
            cause = str(error)
        raise InputError(f"{redact(self._url)}: {scrub(cause, self._url)}")

    def url(self, path: str) -> str:
        """The URL of another path in this store, with the same credentials."""
        if path == self.path:
            return self._url
        if "://" in path:
            return path
        scheme, login, place, query = self._pieces
        # Drivers leave the host in a path, or drop it, or keep only Azure's container.
        host, _, below = place.partition("/")
        root = self.path.rstrip("/").removesuffix(below.rstrip("/")).rstrip("/")
        return f"{scheme}{login}{host}{path.removeprefix(root)}{query}"

    def call(self, path: str, request: Callable[[], T]) -> T:
        """Raises FileNotFoundError, InputError if access is denied, or else GraphBuildError."""
        give_up, pause = None, 0.25
        while True:
            try:
                result = request()
                _answered.add(self._host)
                return result
            except Exception as error:
                # Raising outside this block keeps a message with a secret out of tracebacks.
                kind, text = _classify(error), f"{type(error).__name__}: {error}"
            shown, text = redact(self.url(path)), scrub(text, self._url)
            if kind == "absent":
                _answered.add(self._host)
                raise FileNotFoundError(errno.ENOENT, "No such file or bucket", shown)
            if kind == "denied":
                raise InputError(f"{shown}: access was denied ({text}). Check the credentials.")
            if kind == "lasting":
                raise GraphBuildError(f"{shown}: {text}")
            pulse()
            if give_up is None:
                patience = PATIENCE if self._host in _answered else FIRST_PATIENCE
                give_up = time.monotonic() + patience
                log.warning("%s: %s. Trying again for up to %.0f s.", shown, text, patience)
            elif time.monotonic() > give_up:
                raise GraphBuildError(
                    f"{shown}: the store does not answer ({text}). "
                    "Check its address and the network, then run the same command again."
                )
            for _ in range(round(pause / 0.25)):
                time.sleep(0.25)
                pulse()
            pause = min(2 * pause, 4.0)

    def size(self, path: str) -> int:
        size = self.call(path, lambda: self.fs.size(path))
        if size is None:
            raise InputError(f"{redact(self.url(path))}: the server gives no size. Download it.")
        return int(size)

    def open(self, path: str, size: int | None = None) -> BinaryIO:
        file = _RangedFile(self, path, self.size(path) if size is None else size)
        return io.BufferedReader(file, _READ_BYTES)

    def expand(self) -> dict[str, int]:
        def search() -> dict[str, dict[str, Any]]:
            if re.search(r"[*?[]", self._pieces.place):
                found = self.fs.glob(self.path, detail=True)
            else:
                found = {self.path: self.fs.info(self.path)}
            for name in [name for name, info in found.items() if info["type"] == "directory"]:
                found |= self.fs.find(name, detail=True)
            return found

        try:
            found = self.call(self.path, search)
        except FileNotFoundError:
            return {}
        return {
            self.url(path): self.size(path) if info["size"] is None else info["size"]
            for path, info in sorted(found.items())
            if info["type"] == "file" and not path.endswith("/")
        }


def _classify(error: Exception) -> str:
    name, code = type(error).__name__, getattr(error, "errno", None)
    status = getattr(error, "status", None) or getattr(error, "status_code", None)
    if isinstance(error, FileNotFoundError | NotADirectoryError) or status == 404:
        return "absent"
    if isinstance(error, PermissionError) or status in (401, 403):
        return "denied"
    if "Credentials" in name or "Authentication" in name or "Forbidden" in str(error):
        return "denied"
    if isinstance(error, ValueError | TypeError | NotImplementedError) or "Validation" in name:
        return "lasting"
    lasting = (errno.EINVAL, errno.EISDIR, errno.ENOSPC, errno.EDQUOT)
    return "lasting" if code in lasting else "transient"


class _RangedFile(io.RawIOBase):
    """Holds no connection between reads, so a read that fails can simply be made again."""

    def __init__(self, store: Store, path: str, size: int) -> None:
        self._store, self._path, self._size, self._position = store, path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_READ_BYTES), b""))

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        start = self._position
        count = min(len(target), self._size - start, 2 * _READ_BYTES)
        if count <= 0:
            return 0

        def fetch() -> bytes:
            data = self._store.fs.cat_file(self._path, start=start, end=start + count)
            if len(data) > count:
                raise NotImplementedError("the server cannot send part of a file. Download it.")
            if len(data) < count:
                raise ConnectionError("the answer was cut short")
            return data

        target[:count] = self._store.call(self._path, fetch)
        self._position += count
        return count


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
        return sorted(self._list(name))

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
        return _AT_ONCE.map(self.read, names)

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
                        pulse()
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
            self._call(pair[0], lambda fs, path: fs.cp_file(path, self._path(pair[1])))

        _AT_ONCE.map(copy, pairs)

    def remove(self, name: str) -> None:
        def delete(path: str) -> None:
            with suppress(FileNotFoundError):
                self._store.call(path, lambda: self._store.fs.rm_file(path))

        # Files go by their exact names: `rm` would take a bracket in the path for a glob.
        with suppress(FileNotFoundError):
            _AT_ONCE.map(delete, self._call(name, lambda fs, path: fs.find(path)))
            if self._store.has_folders:
                self._call(name, _remove_empty_folders)

    def free_bytes(self) -> int | None:
        return None


def _remove_empty_folders(fs: Any, path: str) -> None:
    for folder in sorted({path, *fs.find(path, withdirs=True)}, reverse=True):
        with suppress(OSError):
            fs.rmdir(folder)
