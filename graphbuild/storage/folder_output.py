"""An output that is a folder of our own, with its work folder inside: a graph or an index."""

from abc import abstractmethod

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.storage.folder import WORK, Folder
from graphbuild.storage.journal import JOURNAL
from graphbuild.storage.lock import LEASE, LOCK
from graphbuild.storage.output import CHECKPOINT, Output
from graphbuild.storage.scratch import NOTE

CLUTTER = {"lost+found", ".DS_Store", ".gitkeep", ".ipynb_checkpoints"}


class FolderOutput(Output):
    noun: str  # Such as "a graph".

    def __init__(self, folder: Folder, settings: Settings) -> None:
        super().__init__(str(folder), folder, folder, WORK, settings)

    @abstractmethod
    def _is_finished(self) -> bool:
        """Whether the folder has the manifest of this kind of output."""

    def _was_interrupted(self) -> bool:
        folder = self.root
        if folder.is_file():
            raise InputError(
                f"{folder} is a file, and {self.noun} is a folder. Choose another output."
            )
        names = set(folder.names()) - CLUTTER
        if WORK not in names:
            return False
        if work := folder.names(WORK):
            ours = bool({LOCK, LEASE, NOTE, CHECKPOINT, JOURNAL}.intersection(work))
        else:
            ours = not folder.is_file(WORK) and (names == {WORK} or self._is_finished())
        if not ours:
            raise self._foreign(WORK)
        return True

    def _already_exists(self, what: str = "") -> InputError:
        return super()._already_exists(f"holds {self.noun}")

    def _foreign(self, name: str) -> InputError:
        return InputError(
            f'{self.root} is not {self.noun} and not empty (it holds "{name}"), so it is left '
            "alone, even with --overwrite. Choose a new or empty folder."
        )
