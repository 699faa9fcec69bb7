"""What stays on the GPU from one task to the next."""

import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from graphbuild.backends.cuda.device import Gpu, GpuFullError
from graphbuild.backends.cuda.stream import Allocate, Stream
from graphbuild.vectors.table import Table

Upload = TypeVar("Upload")


@dataclass(eq=False)
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    nbytes: int = 0
    upload: Any = None
    refused: bool = False


@dataclass(eq=False)
class _Owner:
    identity: Hashable


# What outlasts a build, by its owner and then by GPU and part.
_kept: weakref.WeakKeyDictionary[Any, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


class DeviceCache:
    """Keeps an upload for as long as the host object it came from lives, while there is room.

    Nothing is evicted: tasks sweep the same blocks in the same order, so evicting the oldest
    would always drop the block that is needed next.
    """

    def __init__(self, gpu: Gpu, nbytes: int) -> None:
        self.nbytes = nbytes
        self._gpu = gpu
        self._lock = threading.Lock()
        self._slots: weakref.WeakKeyDictionary[Any, dict[Hashable, _Slot]]
        self._slots = weakref.WeakKeyDictionary()
        self._owners: weakref.WeakKeyDictionary[Table, _Owner] = weakref.WeakKeyDictionary()
        self._latest = _Owner(None)

    def lasting(self, table: Table) -> object:
        """An owner for a table's upload that outlives it until another table asks for one.

        A Dask worker gets a new copy of the table for each stage, and should upload it only once.
        """
        with self._lock:
            identity = table.token, table.path, table.count
            if self._latest.identity != identity:
                self._latest = self._owners.get(table) or _Owner(identity)
            return self._owners.setdefault(table, self._latest)

    def get(
        self,
        stream: Stream,
        owner: Any,
        part: Hashable,
        nbytes: int,
        fill: Callable[[Allocate], Upload],
    ) -> Upload | None:
        """What `fill` uploaded on `stream`, now or earlier; None if `nbytes` more do not fit."""
        with self._lock:
            slot = self._slots.setdefault(owner, {}).setdefault(part, _Slot())
        with slot.lock:
            if slot.upload is None and not slot.refused and self._reserve(slot, nbytes):
                try:
                    upload = fill(self._gpu.allocate)
                    stream.wait()  # Other streams are about to read it.
                    slot.upload = upload
                except GpuFullError:
                    slot.refused = True  # Another process took the room, so this is streamed.
                finally:
                    if slot.upload is None:
                        slot.nbytes = 0
            return slot.upload

    def keep(
        self,
        stream: Stream,
        owner: Any,
        part: Hashable,
        nbytes: int,
        fill: Callable[[Allocate], Upload],
    ) -> Upload | None:
        """As `get`, but later builds in this process find it too."""
        parts, key = _kept.setdefault(owner, {}), (self._gpu, part)
        if key not in parts and (upload := self.get(stream, owner, part, nbytes, fill)):
            parts[key] = upload
        return parts.get(key)

    def give(
        self, stream: Stream, nbytes: int, fill: Callable[[Allocate], Upload]
    ) -> Upload | None:
        """As `get`, but the upload is the caller's, and takes its room for as long as it lives."""
        upload = self.get(stream, loan := _Owner(None), None, nbytes, fill)
        with self._lock:
            if upload is not None:
                self._slots[upload] = {None: _Slot(nbytes=nbytes)}
            del self._slots[loan]
        return upload

    @contextmanager
    def lend(self, nbytes: int) -> Iterator[bool]:
        """Whether there is room for `nbytes`, which then stays free for the caller to allocate."""
        loan = _Slot()
        with self._lock:
            self._slots[loan] = {None: loan}
        try:
            yield not nbytes or self._reserve(loan, nbytes)
        finally:
            with self._lock:
                del self._slots[loan]

    def _reserve(self, slot: _Slot, nbytes: int) -> bool:
        with self._lock:
            used = sum(s.nbytes for parts in self._slots.values() for s in parts.values())
            if used + nbytes > self.nbytes:
                return False
            slot.nbytes = nbytes
            return True
