"""An export's file or folder, which appears whole or not at all.

The work is done in `OUTPUT.partial/`, under the lock that builds use, and is renamed into place.
Where storage cannot rename, the files are copied, and a folder's last file marks it as whole.
"""

import errno
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.graph.lock import Lock
from graphbuild.graph.manifest import EDGES, MANIFEST, NODES, WORK
from graphbuild.graph.scratch import NOTE, Scratch, missing_folders, remove_if_empty
from graphbuild.progress import Progress
from graphbuild.storage import Folder, Location, is_url, local_path, open_folder, redact
from graphbuild.storage.folder import LocalFolder, remove_tree
from graphbuild.storage.urls import Url
from graphbuild.units import human_bytes

PARTIAL = ".partial"
BUILD = "graph"  # In the work folder: a build whose edges are on their way to this output.
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Layout:
    """The files of an output that is a folder."""

    names: str  # A pattern. A folder that holds anything else is never replaced.
    last: str = ""  # The file without which no reader can load the rest.
    marks: tuple[str, ...] = ()  # If given, an earlier export holds one of these.


class Output:
    """A context manager. Write the file, or fill the folder, `draft`; then `publish`."""

    draft: Path
    scratch: Path

    def __init__(
        self,
        path: Location,
        *,
        overwrite: bool,
        scratch: Location | None = None,
        layout: Layout | None = None,
        sources: Iterable[Any] = (),
    ) -> None:
        if not os.fspath(path):
            raise InputError("The output path is empty. Name what to write.")
        self.name, self._overwrite, self._layout = redact(path), overwrite, layout
        self._parent, self._leaf, self.work_path = _places(path, layout is not None)
        self._work = open_folder(self.work_path)
        self._created = [] if is_url(path) else missing_folders(Path(self.work_path))
        self._lock: Lock | None = None
        self._scratch: Scratch | None = None
        try:
            self._interrupted = bool(self._work.names())
            self._check_sources(sources)
            self._check_target()
            if self._work.is_file() or set(self._work.names()) - {WORK, BUILD}:
                raise InputError(f"{self._work} is in the way. Move it, or choose another output.")
            self._lock = Lock(self._work)
            self._scratch = Scratch(self._work, scratch, self._lock.plain)
            self.scratch = self._scratch.path
            self._renames = self._lock.plain
            self.draft = (Path(self.work_path, WORK) if self._renames else self.scratch) / "draft"
            remove_tree(self.draft)
            if layout:
                self.draft.mkdir()
        except BaseException as error:
            self._close()
            if isinstance(error, OSError):
                message = (
                    f"{self.name}: cannot write there ({error.strerror}). Choose another output."
                )
                raise InputError(message) from error
            raise

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close()
        if isinstance(error, OSError) and error.errno in _FULL:
            raise GraphBuildError(
                f"The disk is full: no room is left for {self.name} or its scratch files "
                f"({error.strerror}). Free some space and run the same command again."
            ) from error

    def check_room(self, size: int, spill: int = 0) -> None:
        """`spill` bytes go to the scratch folder first, and are deleted as the output grows."""
        for folder, need in ((self.draft.parent, size), (self.scratch, spill)):
            free = LocalFolder(folder).free_bytes()
            if free is not None and free < need:
                what = "in the scratch folder" if folder == self.scratch else "of disk"
                raise GraphBuildError(
                    f"{self.name} needs {human_bytes(need)} {what}, and {human_bytes(free)} is "
                    "free. Free some space, or choose another output or --scratch."
                )

    def publish(self) -> int:
        """Puts the draft in place, and returns its size."""
        assert self._lock, "the output is closed"
        self._lock.check()
        self._check_target()
        layout = self._layout
        files = {self._leaf: self.draft}
        if layout:
            paths = sorted(self.draft.iterdir(), key=lambda path: (path.name == layout.last, path))
            files = {f"{self._leaf}/{path.name}": path for path in paths}
        size = sum(path.stat().st_size for path in files.values())
        with Progress("Saving", size, "bytes") as progress:
            if self._renames:
                self._rename(files, progress)
            else:
                self._copy(files, progress)
        return size

    def discard_build(self) -> None:
        self._work.remove(BUILD)

    def _rename(self, files: dict[str, Path], progress: Progress) -> None:
        for path in files.values():
            LocalFolder(path).sync()
            progress.advance(path.stat().st_size)
        parent = Path(str(self._parent))
        target = parent / self._leaf
        if target in self.draft.parents:
            self._clear_target()
            for name, path in files.items():
                os.rename(path, parent / name)
        else:
            if self._layout and target.exists():
                os.rename(target, self.draft.with_name("old"))
            LocalFolder(self.draft).sync()
            os.replace(self.draft, target)
        self._parent.sync()

    def _copy(self, files: dict[str, Path], progress: Progress) -> None:
        if self._layout:
            self._clear_target()
            self._parent.make(self._leaf)
        try:
            for name, path in files.items():
                with open(path, "rb") as file, self._parent.create(name, self.scratch) as write:
                    while block := file.read(4 << 20):
                        write(block)
                        progress.advance(len(block))
                path.unlink()
        except BaseException:
            if self._layout:
                with suppress(OSError, GraphBuildError):
                    self._clear_target()
            raise

    def _held(self) -> list[str]:
        return [name for name in self._parent.names(self._leaf) if name != PARTIAL]

    def _clear_target(self) -> None:
        last = self._layout and self._layout.last
        for name in sorted(self._held(), key=lambda name: name != last):
            self._parent.remove(f"{self._leaf}/{name}")

    def _check_sources(self, sources: Iterable[Any]) -> None:
        local = isinstance(self._parent, LocalFolder)
        target = f"{self._parent}/{self._leaf}"
        for source in map(str, sources):
            place = redact(source).rstrip("/")
            if local and not is_url(source):
                place = os.path.realpath(local_path(source))
            if f"{place}/".startswith(f"{target}/"):
                raise InputError(f"{self.name} is or holds an input. Choose another output.")
            first = target.removeprefix(f"{place}/").partition("/")[0]
            if first in (EDGES, MANIFEST, NODES, WORK):
                raise InputError(f"{self.name} is part of the graph. Choose another output.")

    def _check_target(self) -> None:
        is_file, held = self._parent.is_file(self._leaf), self._held()
        if isinstance(self._parent, LocalFolder):
            target = self._parent.path / self._leaf
            if is_file and not target.is_file():
                raise InputError(f"{self.name} is a device or a pipe. Name a file on a disk.")
            if target.is_dir() and not self._layout:
                held = held or [""]
        if self._layout and is_file:
            raise InputError(f"{self.name} is a file, and this output is a folder. Choose another.")
        if held and not self._layout:
            raise InputError(f"{self.name} is a folder, and this output is a file. Choose another.")
        if foreign := self._foreign(held):
            raise InputError(
                f'{self.name} is not an earlier export (it holds "{foreign[0]}"), so it is left '
                "alone, even with --overwrite. Choose a new or empty folder."
            )
        if (is_file or held) and not self._overwrite:
            raise InputError(
                f"{self.name} already exists. Replace it with --overwrite "
                "(overwrite=True in Python), or choose another output."
            )

    def _foreign(self, held: list[str]) -> list[str]:
        layout = self._layout
        # A run that was killed while it copied has left files without their mark.
        if not layout or (
            layout.marks and not set(layout.marks) & {*held} and not self._interrupted
        ):
            return held
        return [name for name in held if not re.fullmatch(layout.names, name)]

    def _close(self) -> None:
        lock, self._lock = self._lock, None
        with suppress(OSError, GraphBuildError):
            try:
                if self._scratch:
                    self._scratch.remove()
                if lock:
                    for name in ("draft", "old", NOTE):
                        self._work.remove(f"{WORK}/{name}")
            finally:
                if lock:
                    lock.release(remove=True)
            if lock and isinstance(self._work, LocalFolder):
                remove_if_empty([self._work.path])
            elif lock and not self._work.names():
                self._work.remove("")
        remove_if_empty(self._created)


def _places(path: Location, is_folder: bool) -> tuple[Folder, str, str]:
    """The folder that holds the output, its name there, and the path of its work folder."""
    if is_url(path):
        url = Url.split(str(path))
        parent, _, leaf = url.place.rstrip("/").rpartition("/")
        if not parent:
            raise InputError(f"{redact(path)} is a whole bucket. Name a path inside it.")
        work = url._replace(place=f"{parent}/{leaf}{PARTIAL}")
        return open_folder("".join(url._replace(place=parent))), leaf, "".join(work)
    target = Path(os.path.realpath(local_path(path)))
    # These folders cannot be swapped for another, or not without stranding whoever is in them.
    fixed = os.path.ismount(target) or target == Path.cwd() or not os.access(target.parent, os.W_OK)
    inside = is_folder and fixed and target.is_dir()
    return LocalFolder(target.parent), target.name, f"{target}{'/' * inside}{PARTIAL}"
