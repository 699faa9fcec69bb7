"""An export's file or folder, which appears whole or not at all.

The work is done in `OUTPUT.partial/`, under the lock that builds use. Once the whole draft is
durable there, a journal is written, and only then is an old output touched. Whoever next holds the
lock carries out a journal that a stopped run has left.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from graphbuild.errors import GraphBuildError, InputError, is_disk_full, raise_if_exhausted
from graphbuild.export.target import DRAFT, OLD, Layout, Sizes, Target
from graphbuild.graph.lock import Lock
from graphbuild.graph.manifest import WORK, from_json, to_json
from graphbuild.graph.publish import JOURNAL
from graphbuild.graph.scratch import NOTE, Scratch, missing_folders, remove_if_empty
from graphbuild.progress import Progress
from graphbuild.storage import Location, is_url, open_folder
from graphbuild.storage.folder import LocalFolder
from graphbuild.units import human_bytes

BUILD = "graph"  # In the work folder: a build whose edges are on their way to this output.
_JOURNAL = f"{WORK}/{JOURNAL}"  # Empty once it has been carried out.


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
        self._target = target = Target(path, layout)
        self.name, self.work_path = target.name, target.work_path
        self._overwrite, self._layout, self._work = overwrite, layout, open_folder(self.work_path)
        self._created = [] if is_url(path) else missing_folders(Path(self.work_path))
        self._lock: Lock | None = None
        self._scratch: Scratch | None = None
        self._written: dict[Path, int] = {}
        # Whether what is at the target may be the work of this command, in this run or the last.
        self._maybe_ours = False
        try:
            target.check_sources(sources)
            self._open(scratch)
        except BaseException as error:
            self.__exit__(None, error, None)
            if isinstance(error, OSError):
                raise_if_exhausted(error)
                message = f"cannot write there ({error.strerror}). Choose another output."
                raise InputError(f"{self.name}: {message}") from error
            raise

    def _open(self, scratch: Location | None) -> None:
        work, target = self._work, self._target
        names, left = work.names(), work.names(WORK)
        self._interrupted = bool(names) or os.path.isdir(self.work_path)
        # The note goes first in the clean-up, so a run that was stopped earlier has left it.
        self._maybe_ours = self._interrupted and (JOURNAL in left or NOTE not in left)
        self._check_target()
        if work.is_file() or set(names) - {WORK, BUILD}:
            raise InputError(f"{work} is in the way. Move it, or choose another output.")
        lock = Lock(work)
        self._renames, self._lock = lock.plain, lock
        self._install(resuming=True)
        self._maybe_ours &= target.exists()
        if self._maybe_ours:
            work.write(_JOURNAL, b"")
        self._scratch = Scratch(work, scratch, self._renames)
        self.scratch = self._scratch.path
        self.draft = Path(self.work_path, DRAFT) if self._renames else self.scratch / "draft"
        for name in (DRAFT, OLD):
            work.remove(name)
        if self._layout:
            self.draft.mkdir()

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close(error)
        if isinstance(error, OSError) and is_disk_full(error):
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

    @contextmanager
    def create(self, path: Path | None = None) -> Iterator[BinaryIO]:
        """A file of the draft, by default the draft itself, to be written from start to end."""
        with open(path or self.draft, "wb") as file:
            yield file
            self.expect({path or self.draft: file.tell()})

    def expect(self, sizes: dict[Path, int]) -> None:
        """Notes files of the draft that are finished."""
        self._written |= sizes

    def publish(self) -> int:
        """Puts the draft in place, and returns its size."""
        assert self._lock, "the output is closed"
        self._lock.check()
        self._check_target()
        check_sizes(self._written)
        last = self._layout and self._layout.last
        paths = sorted(self._written, key=lambda path: (path.name == last, path))
        sizes = {f"/{path.name}" if self._layout else "": self._written[path] for path in paths}
        if self._target.exists() and not self._overwrite:
            if not self._target.equals(self.draft, sizes):
                raise self._exists()
        else:
            self._save(sizes)
            self._work.write(_JOURNAL, to_json(sizes))
            self._work.sync(_JOURNAL)
            self._maybe_ours = True
            if not self._install():
                raise _lost(self.draft)
        return sum(sizes.values())

    def _save(self, sizes: Sizes) -> None:
        """Makes the draft durable in the work folder."""
        if self._layout:
            self._work.make(DRAFT)
        with Progress("Saving", sum(sizes.values()), "bytes") as progress:
            for name, size in sizes.items():
                if not self._renames:
                    target = self._work.create(DRAFT + name, self.scratch)
                    with open(f"{self.draft}{name}", "rb") as file, target as write:
                        while block := file.read(4 << 20):
                            write(block)
                    os.unlink(f"{self.draft}{name}")
                self._work.sync(DRAFT + name)
                progress.advance(size)
        self._work.sync(DRAFT)

    def _install(self, resuming: bool = False) -> bool:
        """Carries out the journal, if there is one."""
        sizes = from_json(self._work.read(_JOURNAL))
        if not sizes:
            return False
        # One rename has either happened or touched nothing, and the user may have moved on since.
        done = (resuming and self._renames and "" in sizes) or self._target.install(
            sizes, self._renames
        )
        self._work.write(_JOURNAL, b"")
        return done

    def _check_target(self) -> None:
        self._target.check_replaceable(self._interrupted)
        if self._target.exists() and not (self._overwrite or self._maybe_ours):
            raise self._exists()

    def _exists(self) -> InputError:
        return InputError(
            f"{self.name} already exists. Replace it with --overwrite "
            "(overwrite=True in Python), or choose another output."
        )

    def _close(self, error: BaseException | None) -> None:
        lock, self._lock = self._lock, None
        # A command that fails after publishing will be run again, and must know its own output.
        keep = self._maybe_ours and error is not None and not isinstance(error, InputError)
        work, spent = self._work, False
        with suppress(OSError, GraphBuildError):
            try:
                if self._scratch:
                    self._scratch.remove()
                if lock and self._renames:
                    self._install()
                if lock and not from_json(work.read(_JOURNAL)):
                    for name in (DRAFT, OLD, f"{WORK}/{NOTE}", *[_JOURNAL] * (not keep)):
                        work.remove(name)
                    spent = not keep
            finally:
                if lock:
                    lock.release(remove=spent)
            if spent and isinstance(work, LocalFolder):
                remove_if_empty([work.path / BUILD, work.path])
            elif spent and not work.names():
                work.remove("")
        remove_if_empty(self._created)


def check_sizes(written: dict[Path, int]) -> None:
    """Refuses files that are no longer as their writers left them."""
    for path, size in written.items():
        if not path.is_file() or path.stat().st_size != size:
            raise _lost(path)


def _lost(path: Path) -> GraphBuildError:
    return GraphBuildError(
        f"{path} was deleted or changed before the export was finished. Run the same command again."
    )
