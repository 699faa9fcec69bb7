"""An export's file or folder. Its work is done in `OUTPUT.partial/`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from graphbuild.config import Settings
from graphbuild.errors import GraphBuildError, InputError
from graphbuild.export.target import PARTIAL, FolderContents, Target
from graphbuild.progress import Progress
from graphbuild.storage import Location
from graphbuild.storage.checksums import RESUME, StoredFile
from graphbuild.storage.folder import WORK, LocalFolder, checksum
from graphbuild.storage.journal import DRAFT, Move
from graphbuild.storage.output import Output
from graphbuild.storage.scratch import remove_if_empty
from graphbuild.units import human_bytes


class ExportOutput(Output):
    """A context manager. Write the file `draft`, or fill the folder `draft`; then `publish`."""

    def __init__(
        self,
        path: Location,
        settings: Settings,
        contents: FolderContents | None = None,
        sources: Iterable[Any] = (),
    ) -> None:
        """Without `contents` the output is one file. It may not be, or hold, one of `sources`."""
        if not os.fspath(path):
            raise InputError("The output path is empty. Name what to write.")
        self._target = target = Target(path, contents)
        self._written: dict[Path, int] = {}
        target.check_sources(sources)
        work = f"{target.leaf}{PARTIAL}/{WORK}"
        super().__init__(target.name, target.root, target.home, work, settings)

    def _open(self) -> None:
        super()._open()
        # Where nothing can be renamed, the draft is written in the scratch folder and sent later.
        work = Path(str(self.root), self.work) if self._renames else self.scratch
        self._drafts, self.draft = work / DRAFT, work / DRAFT / self._target.leaf
        (self.draft if self._target.contents else self._drafts).mkdir(parents=True)

    def check_sources(self, sources: Iterable[Any]) -> None:
        self._target.check_sources(sources)

    def check_room(self, size: int, spill: int = 0) -> None:
        """`spill` bytes go to the scratch folder first, and are deleted as the output grows."""
        needs = ((self._drafts, size, "of disk"), (self.scratch, spill, "in the scratch folder"))
        for folder, need, what in needs:
            free = LocalFolder(folder).free_bytes()
            if free is not None and free < need:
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
        """Notes files of the draft that are finished, with their sizes."""
        self._written |= sizes

    def publish(self) -> int:
        """Puts the draft in place, and returns its size."""
        target, exists = self._target, self._check_replaceable()
        check_sizes(self._written)
        last = target.contents and target.contents.last
        paths = sorted(self._written, key=lambda path: (path.name == last, path))
        drafts = {str(path.relative_to(self._drafts)): path for path in paths}
        if exists and not self.settings.overwrite:
            if not target.equals(drafts):  # Then no stopped run of this command wrote it.
                raise self._already_exists()
            self._published = True
        else:
            with Progress("Saving", sum(self._written.values()), "bytes") as progress:
                moves = [self._save(name, path, progress) for name, path in drafts.items()]
                self._publish(moves, target.old_names(self._renames))
        return sum(self._written.values())

    def _save(self, name: str, draft: Path, progress: Progress) -> Move:
        source = f"{self.work}/{DRAFT}/{name}"
        if not self._renames:
            self.root.make(os.path.dirname(source))
            with open(draft, "rb") as file, self.root.create(source, self.scratch) as write:
                checksum(file, write)
            draft.unlink()
        progress.advance(self._written[draft])
        return Move(source, name, self._written[draft])

    def _was_interrupted(self) -> bool:
        names = self.home.names()
        if self.home.is_file() or set(names) - {WORK}:
            raise InputError(f"{self.home} is in the way. Move it, or choose another output.")
        return bool(names) or os.path.isdir(str(self.home))

    def _exists(self, interrupted: bool) -> bool:
        self._target.check_replaceable(interrupted)
        return self._target.exists()

    def _close(self, error: BaseException | None) -> None:
        was_open = self._lock is not None
        super()._close(error)
        if was_open and isinstance(self.home, LocalFolder):
            remove_if_empty([self.home.path])
        elif was_open and not self.home.names():
            self.home.remove("")


def check_sizes(written: dict[Path, int]) -> None:
    """Refuses files that are no longer as their writers left them."""
    for path, size in written.items():
        StoredFile(LocalFolder(path.parent), path.name, size, None, RESUME).check()
