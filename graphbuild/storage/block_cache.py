"""Reads a remote file through blocks kept in the scratch folder, so each is downloaded once.

A reader of Parquet jumps about, and the tasks that share a file all read its head and its footer.
"""

import fcntl
import io
import os
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from graphbuild.storage.remote import RangedFile, Store

BLOCK_BYTES = 2 << 20
MOST_BLOCKS = 64  # A reader keeps its last this many: enough for a large Parquet page.


def open_cached(url: str, size: int, stem: Path, keep: bool) -> BinaryIO:
    """Opens a URL, caching block N as the file `stem`.N. With `keep`, blocks outlast the reader."""
    return io.BufferedReader(_CachedFile(Store(url), size, stem, keep))


class _CachedFile(RangedFile):
    def __init__(self, store: Store, size: int, stem: Path, keep: bool) -> None:
        super().__init__(store, store.path, size)
        self._stem, self._keep = stem, keep
        self._downloaded: deque[Path] = deque()

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        number, within = divmod(self._position, BLOCK_BYTES)
        start, path = number * BLOCK_BYTES, self._stem.with_suffix(f".{number}")
        length = min(BLOCK_BYTES, self._size - start)
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as block:
            with suppress(OSError):  # Without locks, two tasks may download the same bytes.
                fcntl.flock(block, fcntl.LOCK_EX)
            if os.fstat(block.fileno()).st_size < length:
                block.write(self.fetch(start, length))
                self._downloaded.append(path)
            block.seek(within)
            count = block.readinto(buffer)
        self._position += count
        self._forget(MOST_BLOCKS)
        return count

    def close(self) -> None:
        self._forget(MOST_BLOCKS if self._keep else 0)
        super().close()

    def _forget(self, most: int) -> None:
        while len(self._downloaded) > most:
            self._downloaded.popleft().unlink(missing_ok=True)
