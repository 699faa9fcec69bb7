"""Files and folders, on a disk or behind an fsspec URL. fsspec is imported only for URLs."""

from typing import BinaryIO

from graphbuild.storage.folder import Folder, LocalFolder
from graphbuild.storage.remote import Store
from graphbuild.storage.remote_folder import RemoteFolder
from graphbuild.urls import Location, is_url, local_path, redact

__all__ = [
    "Folder",
    "Location",
    "is_url",
    "local_path",
    "open_folder",
    "open_read",
    "redact",
]


def open_folder(path: Location) -> Folder:
    return RemoteFolder(str(path)) if is_url(path) else LocalFolder(local_path(path).absolute())


def open_read(path: Location, size: int | None = None) -> BinaryIO:
    """A seekable file. From a URL, failed reads are tried again, and `size` saves a request."""
    if is_url(path):
        store = Store(str(path))
        return store.open(store.path, size)
    return open(local_path(path), "rb")
