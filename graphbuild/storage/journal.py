"""Moves finished files into place in steps that can be repeated, so no stop loses an output.

The journal is written once every file is checked and durable. From then on the new output cannot
be lost: whoever next holds the lock carries the journal out. An empty journal has been carried out.
"""

import os
from dataclasses import dataclass
from typing import NamedTuple

from graphbuild.progress import log
from graphbuild.storage.checksums import RESUME, DamagedFile, StoredFile, check_files
from graphbuild.storage.folder import Folder
from graphbuild.storage.records import from_json, is_sealed, seal, to_json

JOURNAL = "graphbuild.journal"
# Folders in the work folder. The new files gather in DRAFT, and the old output moves to OLD.
# DRAFT is then renamed READY, which shows that any file at the output's names is a new one.
DRAFT, OLD, READY = "draft", "old", "ready"


class Move(NamedTuple):
    source: str  # Where the file was written,
    name: str  # and where it belongs. Both are relative to the journal's `root`.
    bytes: int
    crc32c: int | None = None


@dataclass(frozen=True)
class Journal:
    root: Folder
    work: str  # The work folder, within `root`.
    moves: list[Move]  # The last is the mark: the file without which readers see no output.
    replaces: list[str]  # The files and folders of the old output, its mark first.
    renames: bool  # Without renames, as in an object store, the files are copied.

    @classmethod
    def pending(cls, root: Folder, work: str) -> "Journal | None":
        record = from_json(root.read(f"{work}/{JOURNAL}"))
        if not record or not is_sealed(record):
            return None
        moves = [Move(*move) for move in record["moves"]]
        return cls(root, work, moves, record["replaces"], record["renames"])

    def publish(self) -> None:
        record = {"moves": self.moves, "replaces": self.replaces, "renames": self.renames}
        # A single rename either happens or touches nothing, so it leaves nothing to carry out.
        atomic = self.renames and not self.replaces and len(self._tops) == 1
        self._write(b"" if atomic else to_json(seal(record)))
        self.root.sync(self.work)
        self._install()

    def recover(self) -> None:
        """Completes a stopped run's moves, or undoes them if one of its files is damaged."""
        files = [StoredFile(self.root, self._find(move), *move[2:], RESUME) for move in self.moves]
        try:
            check_files(files)
        except DamagedFile as error:
            log.warning("%s: a file of the stopped run %s; redoing it.", self.root, error.finding)
            self._undo()
        else:
            self._install()

    @property
    def _tops(self) -> list[str]:
        """The new files and folders that lie directly in `root`, in order."""
        return list(dict.fromkeys(move.name.partition("/")[0] for move in self.moves))

    def _install(self) -> None:
        try:
            self._rename_all() if self.renames else self._copy_all()
        except KeyboardInterrupt:
            if self.renames:  # The rest takes an instant, and the old output may be gone already.
                self._rename_all()
            raise
        self.root.sync()
        self._write(b"")

    def _rename_all(self) -> None:
        root, draft, ready = self.root, f"{self.work}/{DRAFT}", f"{self.work}/{READY}"
        if not self._is_ready():
            # All that needs room on the disk comes before the old output is touched.
            root.make(f"{self.work}/{OLD}")
            for move in self.moves:
                if move.source != f"{draft}/{move.name}":
                    self._rename(move.source, f"{draft}/{move.name}")
            for folder in {os.path.dirname(move.name) for move in self.moves}:
                root.sync(f"{draft}/{folder}")
            for number, name in enumerate(self.replaces):
                self._rename(name, f"{self.work}/{OLD}/{number}")
                root.sync()
            self._rename(draft, ready)
            root.sync(self.work)
        for name in self._tops:
            root.sync()
            self._rename(f"{ready}/{name}", name)

    def _copy_all(self) -> None:
        for name in self.replaces:
            self.root.remove(name)
        if self.replaces:
            self.root.write(f"{self.work}/{READY}", b"")
        for folder in {os.path.dirname(move.name) for move in self.moves} - {""}:
            self.root.make(folder)
        for moves in (self.moves[:-1], self.moves[-1:]):
            self.root.copy_all([(move.source, move.name) for move in moves])

    def _undo(self) -> None:
        """Removes what has appeared of the new output, and brings back what is left of the old."""
        if self._is_ready():
            for name in (*reversed(self._tops), f"{self.work}/{READY}"):
                self.root.remove(name)
        if self.renames:
            for number, name in reversed(list(enumerate(self.replaces))):
                self._rename(f"{self.work}/{OLD}/{number}", name)
        self._write(b"")

    def _find(self, move: Move) -> str:
        """Where the renames so far have left a file."""
        places = [f"{self.work}/{folder}/{move.name}" for folder in (DRAFT, READY)]
        places += [move.name] if self.renames and self._is_ready() else []
        return next(filter(self.root.is_file, [move.source, *places]), move.source)

    def _is_ready(self) -> bool:
        return READY in self.root.names(self.work)

    def _rename(self, source: str, target: str) -> None:
        """Does nothing if an earlier try has moved the source already."""
        if os.path.lexists(f"{self.root}/{source}"):
            os.rename(f"{self.root}/{source}", f"{self.root}/{target}")

    def _write(self, data: bytes) -> None:
        self.root.write(f"{self.work}/{JOURNAL}", data)
        self.root.sync(f"{self.work}/{JOURNAL}")
