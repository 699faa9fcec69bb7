"""A file of known size that tasks fill side by side, on any thread or worker."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from graphbuild.native import _io


class SharedFile:
    """Pickles as its path. Each process opens it once, so that its threads know of each other."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._opening = threading.Lock()
        self._native: _io.SharedFile | None = None

    @classmethod
    def create(cls, path: Path, size: int) -> "SharedFile":
        path.unlink(missing_ok=True)
        with open(path, "wb") as file:
            file.truncate(size)
            _io.reserve(file.fileno(), size)
        return cls(path)

    def write(self, at: int, values: np.ndarray) -> None:
        with self.opened() as native:
            native.write(at, np.ascontiguousarray(values))

    @contextmanager
    def opened(self) -> Iterator[_io.SharedFile]:
        with self._opening:
            if self._native is None:
                self._native = self._open(os.O_RDWR)
                # Where it can also read, NFS fetches part-written pages and sends them back whole.
                if not self._native.local:
                    self._native = self._open(os.O_WRONLY)
        yield self._native
        if not self._native.local:  # A network's client sends what it holds when a copy is closed.
            os.close(os.dup(self._descriptor))

    def _open(self, mode: int) -> _io.SharedFile:
        self._descriptor = os.open(self.path, mode)
        weakref.finalize(self, os.close, self._descriptor)
        return _io.SharedFile(self._descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFile, (self.path,)
