"""Where an index is kept: in a folder, at a URL, or in memory."""

import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphbuild.config import Settings
from graphbuild.errors import GraphBuildError, InputError, raise_if_exhausted
from graphbuild.segments.files import SegmentFile, Source
from graphbuild.segments.manifest import MANIFEST, IndexManifest, file_names, parsed
from graphbuild.segments.segment import Segment
from graphbuild.segments.snapshot import Snapshot
from graphbuild.segments.writer import IndexWriter
from graphbuild.storage import Folder
from graphbuild.storage.folder import WORK, LocalFolder
from graphbuild.storage.records import to_json
from graphbuild.storage.scratch import scratch_folder
from graphbuild.vectors.stack import OpenFile

LASTING = ("rows", "ids", "removed")
EVERY_FILE = (*LASTING, "codes")


class Writing(NamedTuple):
    """The right to change an index, which one writer holds at a time."""

    scratch: Path
    commit: Callable[[IndexManifest, Path], None]  # Takes the new files from that folder.


class Store(ABC):
    at_hand: Collection[str] = EVERY_FILE  # The kinds of files that cost nothing to open.

    def __init__(self, name: str, place: str | None) -> None:
        self.name, self.place = name, place
        self.scratch: Any = None  # Where downloads go.
        self._lock = threading.RLock()
        self._last: tuple[bytes, Snapshot] | None = None

    @abstractmethod
    def writing(self, settings: Settings) -> AbstractContextManager[Writing]: ...

    @abstractmethod
    def _manifest(self) -> bytes: ...

    @abstractmethod
    def _open(self, name: str) -> Source: ...

    def current(self, files: Collection[str] = EVERY_FILE) -> Snapshot:
        """The index as it is now, with these kinds of its files open."""
        with self._lock:
            while True:
                data = self._manifest()
                if not self._last or self._last[0] != data:
                    self._last = data, self._snapshot(parsed(data, self.name))
                try:
                    if not _open_files(snapshot := self._last[1], files):
                        return snapshot
                    self._last = None  # A file was written to, so nothing read from it holds.
                except GraphBuildError:
                    if self._manifest() == data:  # Else a writer has merged that file away.
                        self._last = None
                        raise

    @property
    def metric(self) -> tuple[str, str]:
        """Its name and its metric's, as `checks.checked` takes them."""
        return self.name, self.current(()).manifest["metric"]

    def as_source(self) -> Any:
        """Its live rows as an input like any other. `sources.resolve` knows it by this method."""
        return self.current(LASTING).as_source()

    def _snapshot(self, manifest: IndexManifest) -> Snapshot:
        """It takes over the open files and unchanged segments of the last one."""
        before = self._last[1].segments if self._last else ()
        known = {file.entry["name"]: file for own in before for file in own.files.values()}
        segments = []
        for entry in manifest["segments"]:
            files = {
                kind: known.get(file["name"]) or SegmentFile(file, self.name, self._open)
                for kind, file in entry["files"].items()
            }
            same = (own for own in before if own.entry == entry)
            segments.append(next(same, None) or Segment(entry, files, manifest["metric"]))
        return Snapshot(self.name, self.place, manifest, segments)


def _open_files(snapshot: Snapshot, kinds: Collection[str]) -> bool:
    """Returns whether any has been written to since it was opened."""
    return any(
        [
            file.ready()
            for segment in snapshot.segments
            for kind, file in segment.files.items()
            if kind in kinds and (kind != "codes" or segment.has_codes)
        ]
    )


class FolderStore(Store):
    """The files of a URL are downloaded when they are opened, and kept while they are in use."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(str(folder), str(folder))
        self.folder = folder
        self.at_hand = EVERY_FILE if isinstance(folder, LocalFolder) else ()

    @contextmanager
    def writing(self, settings: Settings) -> Iterator[Writing]:
        self._manifest()  # A writer would make the folder.
        with IndexWriter(self.folder, settings, changes=True) as writer:
            yield Writing(writer.scratch, writer.commit)

    def _manifest(self) -> bytes:
        try:
            if (data := self.folder.read(MANIFEST)) is not None:
                return data
            names = self.folder.names()
        except OSError as error:
            raise_if_exhausted(error)
            raise InputError(f"{self.name} cannot be read: {error.strerror}.") from error
        cause = f"it has no {MANIFEST}" if names else "the folder is empty or does not exist"
        cause = "it was not finished" if WORK in names else cause
        raise InputError(f"{self.name} is not an index: {cause}. Make one with `graphbuild index`.")

    def _open(self, name: str) -> Source:
        if isinstance(self.folder, LocalFolder):
            return OpenFile(self.folder.path / name)
        with scratch_folder(self.scratch) as folder, self.folder.open(name) as remote:
            with open(folder / name, "wb") as copy:
                shutil.copyfileobj(remote, copy, 8 << 20)
            return OpenFile(folder / name)

    def __reduce__(self) -> tuple[Any, ...]:
        return FolderStore, (self.folder,)


class MemoryStore(Store):
    """Holds the bytes that a folder would, and pickles as those."""

    def __init__(self, files: dict[str, Any] | None = None) -> None:
        super().__init__("the index", None)
        self._files, self._writer = files or {}, threading.Lock()

    @contextmanager
    def writing(self, settings: Settings) -> Iterator[Writing]:
        with self._writer, scratch_folder(settings.scratch) as folder:
            yield Writing(folder, self._commit)

    def _commit(self, manifest: IndexManifest, drafts: Path) -> None:
        files = {
            name: self._files[name] if name in self._files else np.fromfile(drafts / name, "u1")
            for name in file_names(manifest)
        }
        with self._lock:
            self._files = files | {MANIFEST: to_json(manifest)}

    def _manifest(self) -> bytes:
        return self._files[MANIFEST]

    def _open(self, name: str) -> Source:
        return self._files[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryStore, (self._files,)
