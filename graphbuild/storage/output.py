"""The one way to make an output appear whole: lock it, work beside it, and publish by a journal.

`graph.writer.GraphWriter` and `export.output.ExportOutput` add the rules for their kinds of output.
"""

import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from graphbuild.config import Settings
from graphbuild.errors import GraphBuildError, InputError, is_disk_full, raise_if_exhausted
from graphbuild.execute.cancel import listening
from graphbuild.progress import log
from graphbuild.storage.checksums import RESUME, StoredFile, check_files
from graphbuild.storage.folder import WORK, Folder, LocalFolder
from graphbuild.storage.journal import DRAFT, JOURNAL, OLD, READY, Journal, Move
from graphbuild.storage.lock import LEASE, LOCK, Lock
from graphbuild.storage.permissions import inherit
from graphbuild.storage.scratch import NOTE, Scratch, missing_folders, remove_if_empty

CHECKPOINT = "graphbuild.build"  # In the work folder of a build that can be resumed.
Self = TypeVar("Self", bound="Output")


class Output(ABC):
    """A context manager. It checks and locks the output at once, before any long work.

    The output appears in the folder `root`. The work folder is `WORK` in `home`, and the same
    folder is `work` as seen from `root`.
    """

    scratch: Path  # An empty folder, which is removed on exit.

    def __init__(self, name: str, root: Folder, home: Folder, work: str, settings: Settings):
        self.name, self.root, self.home, self.work, self.settings = name, root, home, work, settings
        self.can_resume: Callable[[], bool] = lambda: CHECKPOINT in home.names(WORK)
        self._created = missing_folders(home.path) if isinstance(home, LocalFolder) else []
        self._lock: Lock | None = None
        self._scratch: Scratch | None = None
        self._maybe_ours = False  # Whether this command, in any run, may have written the output.
        self._published = False
        try:
            self._open()
        except BaseException as error:
            self.__exit__(None, error, None)
            if isinstance(error, OSError):
                raise_if_exhausted(error)
                message = f"cannot write there ({error.strerror}). Choose another output."
                raise InputError(f"{name}: {message}") from error
            raise

    @abstractmethod
    def _was_interrupted(self) -> bool:
        """Whether an earlier run left a work folder. Refuses one that is somebody else's."""

    @abstractmethod
    def _exists(self, interrupted: bool) -> bool:
        """Whether an earlier output is there. Refuses what not even --overwrite may replace."""

    @abstractmethod
    def check_sources(self, sources: Iterable[Any]) -> None:
        """Refuses to replace one of these paths, which the command reads."""

    def _open(self) -> None:
        self._interrupted, left = self._was_interrupted(), self.home.names(WORK)
        # The clean-up removes the note, and then the journal. A run stopped earlier left the note.
        self._maybe_ours = self._interrupted and (JOURNAL in left or NOTE not in left)
        self._check_replaceable()
        self._lock = Lock(self.home, self.settings.tuning.lease_seconds)
        self._renames = self._lock.plain
        if journal := Journal.pending(self.root, self.work):
            journal.recover()
        self._maybe_ours &= self._check_replaceable()
        if self._maybe_ours:
            self.home.write(f"{WORK}/{JOURNAL}", b"")
        self._remove_drafts()
        self._scratch = Scratch(self.home, self.settings.scratch, self._renames)
        self.scratch = self._scratch.path

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            # After an error or Ctrl-C, a store that is down is not waited for again.
            with listening(_give_up if error else None):
                self._close(error)
        except (OSError, GraphBuildError) as failure:
            if not error:
                log.warning("%s/%s could not be cleaned up: %s", self.home, WORK, failure)
        if not self._published:
            remove_if_empty(self._created)
        if isinstance(error, OSError) and is_disk_full(error):
            outside = self._scratch and not str(self.scratch).startswith(f"{self.home}/")
            places = f"{self.name} or {self.scratch.parent}" if outside else self.name
            raise GraphBuildError(
                f"The disk is full: no room is left for {places} ({error.strerror}). "
                "Free some space and run the same command again; finished tasks are kept."
            ) from error

    def access_check(self) -> Callable[[], None]:
        """A function for a worker to call, which raises unless it can read and write here."""
        return partial(_check_access, self.home, self.home.read(f"{WORK}/{NOTE}"))

    def check_lock(self) -> None:
        assert self._lock, "the output is closed"
        self._lock.check()

    def clear_work(self, keep: Collection[str] = ()) -> None:
        """Empties the work folder: the checkpoint first and the journal last, in case of a kill."""
        names = set(self.home.names(WORK)) - {LOCK, LEASE, *keep}
        for name in sorted(names, key=lambda n: {CHECKPOINT: -1, NOTE: 1, JOURNAL: 2}.get(n, 0)):
            self.home.remove(f"{WORK}/{name}")

    def _publish(
        self, moves: list[Move], replaces: list[str], trusted: Collection[str] = ()
    ) -> None:
        """Checks each file but the `trusted` sources against what its writer reported."""
        self.check_lock()
        unsure = [move for move in moves if move.source not in trusted]
        check_files([StoredFile(self.root, move.source, *move[2:], RESUME) for move in unsure])
        if isinstance(self.root, LocalFolder) and self._renames:
            inherit(self.root.path, self.root.path / self.work / DRAFT, (m[:2] for m in moves))
        sources = [move.source for move in moves]
        for name in (*sources, *set(map(os.path.dirname, sources))):
            try:
                self.root.sync(name)
            except OSError:
                self.root.remove(name)  # It may still read back well, though it is not on disk.
                raise
        self.check_lock()
        self._maybe_ours = True
        Journal(self.root, self.work, moves, replaces, self._renames).publish()
        self._published = True

    def _check_replaceable(self) -> bool:
        exists = self._exists(self._interrupted)
        if exists and not (self.settings.overwrite or self._maybe_ours):
            raise self._already_exists()
        return exists

    def _already_exists(self, what: str = "exists") -> InputError:
        return InputError(
            f"{self.name} already {what}. Replace it with --overwrite "
            "(overwrite=True in Python), or choose another output."
        )

    def _remove_drafts(self) -> None:
        for name in {DRAFT, OLD, READY}.intersection(self.home.names(WORK)):
            self.home.remove(f"{WORK}/{name}")

    def _close(self, error: BaseException | None) -> None:
        """Removes the scratch folder, and the work folder too unless a later run needs it."""
        lock, self._lock, spent = self._lock, None, False
        if not lock:
            return
        try:
            if self._scratch:
                self._scratch.remove()
            lock.check()
            if Journal.pending(self.root, self.work):
                return
            # A command that fails after publishing will be run again, and must know its output.
            failed = self._maybe_ours and error is not None and not isinstance(error, InputError)
            if failed or (not self._published and self.can_resume()):
                self._remove_drafts()
            else:
                self.clear_work()
                spent = True
        finally:
            lock.release(remove=spent)


def _give_up(*heartbeat: Any) -> None:
    raise GraphBuildError("the store does not answer")


def _check_access(folder: Folder, note: bytes | None) -> None:
    if folder.read(f"{WORK}/{NOTE}") != note:
        raise GraphBuildError(f"it does not see the output {folder}")
    name = f"{WORK}/probe-{secrets.token_hex(8)}"
    folder.write(name, b"")
    folder.remove(name)
