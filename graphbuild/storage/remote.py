"""Files behind an fsspec URL. Every request is idempotent, and is retried if it fails."""

import errno
import io
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, TypeVar
from urllib.parse import unquote

from graphbuild.errors import GraphBuildError, InputError, raise_if_exhausted
from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.threads import Threads
from graphbuild.progress import log
from graphbuild.urls import Url, redact, scrub

T = TypeVar("T")

PATIENCE = 120.0  # Seconds for which a store that has answered before may fail.
FIRST_PATIENCE = 5.0  # A store that never answered is more likely a wrong address.
AT_ONCE = Threads(16)
_READ_BYTES = 4 << 20
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "abfs": "abfs", "az": "abfs"}
_EXTRAS["abfss"] = "abfs"
_answered: set[str] = set()
# What the drivers call the facts about a file that change when it is replaced.
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "modify", "created", "Content-MD5")


class Entry(NamedTuple):
    size: int
    version: tuple[str, ...]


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
        """Makes a request, with retries. Raises FileNotFoundError, or one of our own errors."""
        give_up, pause = None, 0.25
        while True:
            try:
                result = request()
                _answered.add(self._host)
                return result
            except Exception as error:
                if isinstance(error, MemoryError | RuntimeError):
                    raise_if_exhausted(error)
                # Raising outside this block keeps a message with a secret out of tracebacks.
                kind, text = _classify(self._cause(error))
            shown, text = redact(self.url(path)), scrub(text, self._url)
            if kind == "absent":
                _answered.add(self._host)
                raise FileNotFoundError(errno.ENOENT, "No such file or bucket", shown)
            if kind == "denied":
                raise InputError(f"{shown}: access was denied ({text}). Check the credentials.")
            if kind == "lasting":
                raise GraphBuildError(f"{shown}: {text}")
            heartbeat()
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
                heartbeat()
            pause = min(2 * pause, 4.0)

    def _cause(self, error: BaseException) -> BaseException:
        """The real error: fsspec's HTTP driver wraps every failure in FileNotFoundError."""
        cause = error.__cause__
        if isinstance(error, FileNotFoundError) and cause:
            failed = isinstance(cause, ConnectionError | TimeoutError) or _status(cause)
            return cause if failed or self._protocol in ("http", "https") else error
        return error

    def entry(self, path: str, info: dict[str, Any] | None = None) -> Entry:
        """A file's size and version. `info`, from a listing, saves a request if it has a size."""
        if info is None or info["size"] is None:
            info = self.call(path, lambda: self.fs.info(path))
        if info["size"] is None:
            raise InputError(f"{redact(self.url(path))}: the server gives no size. Download it.")
        return Entry(int(info["size"]), tuple(str(info.get(key)) for key in _VERSION_KEYS))

    def size(self, path: str) -> int:
        return self.entry(path).size

    def open(self, path: str, size: int | None = None) -> BinaryIO:
        file = RangedFile(self, path, self.size(path) if size is None else size)
        return io.BufferedReader(file, _READ_BYTES)

    def remove_empty_folder(self, path: str) -> None:
        """Removes an empty folder where the store keeps those. A failure does no harm."""
        if self._protocol in ("s3", "s3a") or not (self.has_folders or "/" in path.strip("/")):
            return  # Of a bucket's own path, `rmdir` would delete the bucket.
        with suppress(Exception):
            self.fs.rmdir(path)
        if _EXTRAS.get(self._protocol) == "abfs":  # adlfs's `rmdir` leaves all but containers.
            with suppress(Exception):
                if not self.fs.find(path):
                    self.fs.rm_file(path)

    def expand(self) -> dict[str, Entry]:
        def search() -> dict[str, dict[str, Any]]:
            self.fs.invalidate_cache()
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
            self.url(path): self.entry(path, info)
            for path, info in sorted(found.items())
            if info["type"] == "file" and not path.endswith("/")
        }


def _status(error: BaseException) -> int | None:
    """The HTTP status, under the names that aiohttp, Azure's client and gcsfs give it."""
    values = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    return next((value for value in values if isinstance(value, int) and value >= 400), None)


def _classify(error: BaseException) -> tuple[str, str]:
    """Sorts a failure into absent, denied, lasting or transient, and gives its text."""
    name, code, status = type(error).__name__, getattr(error, "errno", None), _status(error)
    text = f"{name}: {error}"
    if isinstance(error, FileNotFoundError | NotADirectoryError) or status == 404:
        return "absent", text
    if isinstance(error, PermissionError) or status in (401, 403):
        return "denied", text
    if "Credentials" in name or "Authentication" in name or "Forbidden" in str(error):
        return "denied", text
    if isinstance(error, ValueError | TypeError | NotImplementedError) or "Validation" in name:
        return "lasting", text
    lasting = code in (errno.EINVAL, errno.EISDIR, errno.ENOSPC, errno.EDQUOT)
    refused = status in (400, 405, 410, 411, 413, 416)  # The same request would get the same.
    return "lasting" if lasting or refused else "transient", text


class RangedFile(io.RawIOBase):
    """A remote file that is read by range requests, so a failed read can be made again."""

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
        count = min(len(target), self._size - self._position, 2 * _READ_BYTES)
        if count <= 0:
            return 0
        target[:count] = self.fetch(self._position, count)
        self._position += count
        return count

    def fetch(self, start: int, count: int) -> bytes:
        def request() -> bytes:
            data = self._store.fs.cat_file(self._path, start=start, end=start + count)
            if len(data) > count:
                raise NotImplementedError("the server cannot send part of a file. Download it.")
            if len(data) < count and self._store.fs.size(self._path) != self._size:
                raise ValueError("the file changed while it was being read. Run again.")
            if len(data) < count:
                raise ConnectionError("the answer was cut short")
            return data

        return self._store.call(self._path, request)
