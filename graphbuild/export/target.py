"""The place where an export appears, and what may be replaced there."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphbuild.errors import InputError
from graphbuild.graph.manifest import EDGES, FINGERPRINTS, MANIFEST, NODES
from graphbuild.storage import Folder, Location, is_url, local_path, open_folder, redact
from graphbuild.storage.folder import WORK, LocalFolder
from graphbuild.urls import Url, real_places

PARTIAL = ".partial"


@dataclass(frozen=True)
class FolderContents:
    """The files of an export that is a folder."""

    names: str  # A pattern. A folder that holds anything else is never replaced.
    last: str = ""  # The file without which no reader can load the rest.
    marks: tuple[str, ...] = ()  # If given, an earlier export holds one of these.


class Target:
    """The name `leaf` in the folder `root`. Its work is done in `home`: `leaf` + ".partial"."""

    def __init__(self, path: Location, contents: FolderContents | None) -> None:
        self.name, self.contents = redact(path), contents
        self.root: Folder
        if is_url(path):
            url = Url.split(str(path))
            parent, _, self.leaf = url.place.rstrip("/").rpartition("/")
            if not parent:
                raise InputError(f"{self.name} is a whole bucket. Name a path inside it.")
            self.root = open_folder("".join(url._replace(place=parent)))
            self.home = open_folder("".join(url._replace(place=f"{parent}/{self.leaf}{PARTIAL}")))
            return
        real = Path(os.path.realpath(local_path(path)))
        # These folders cannot be swapped for another, so their files are replaced one by one.
        fixed = os.path.ismount(real) or real == Path.cwd() or not os.access(real.parent, os.W_OK)
        root, self.leaf = (
            (real, "") if contents and fixed and real.is_dir() else os.path.split(real)
        )
        self.root, self.home = LocalFolder(Path(root)), LocalFolder(Path(root, self.leaf + PARTIAL))

    def held(self) -> list[str]:
        return [name for name in self.root.names(self.leaf) if name != PARTIAL]

    def exists(self) -> bool:
        return self.root.is_file(self.leaf) or bool(self.held())

    def old_names(self, renames: bool) -> list[str]:
        """What must go to make room for a new folder, marks first. A file is simply replaced."""
        if not self.contents or not (held := self.held()):
            return []
        if renames and self.leaf:
            return [self.leaf]
        held.sort(key=self.contents.marks.__contains__, reverse=True)
        return [os.path.join(self.leaf, name) for name in held]

    def check_sources(self, sources: Iterable[Any]) -> None:
        target = os.path.join(str(self.root), self.leaf).rstrip("/")
        for place in real_places(sources):
            if f"{place}/".startswith(f"{target}/"):
                raise InputError(f"{self.name} is or holds an input. Choose another output.")
            first = target.removeprefix(f"{place}/").partition("/")[0]
            if first in (EDGES, FINGERPRINTS, MANIFEST, NODES, WORK):
                raise InputError(f"{self.name} is part of the graph. Choose another output.")

    def check_replaceable(self, interrupted: bool) -> None:
        """Refuses what not even --overwrite replaces. An `interrupted` export may lack its mark."""
        contents, is_file, held = self.contents, self.root.is_file(self.leaf), self.held()
        if isinstance(self.root, LocalFolder):
            target = self.root.path / self.leaf
            if is_file and not target.is_file():
                raise InputError(f"{self.name} is a device or a pipe. Name a file on a disk.")
            if target.is_dir() and not contents:
                held = held or [""]
        if not contents:
            if held:
                raise InputError(
                    f"{self.name} is a folder, and this output is a file. Choose another."
                )
            return
        if is_file:
            raise InputError(f"{self.name} is a file, and this output is a folder. Choose another.")
        if interrupted or not contents.marks or set(contents.marks) & {*held}:
            held = [name for name in held if not re.fullmatch(contents.names, name)]
        if held:
            raise InputError(
                f'{self.name} is not an earlier export (it holds "{held[0]}"), so it is left '
                "alone, even with --overwrite. Choose a new or empty folder."
            )

    def equals(self, drafts: dict[str, Path]) -> bool:
        """Whether it holds just these files, byte for byte. The keys are their names in `root`."""
        if self.contents and len(self.held()) != len(drafts):
            return False
        for name, draft in drafts.items():
            if not self.root.is_file(name):
                return False
            with open(draft, "rb") as ours, self.root.open(name) as theirs:
                while block := ours.read(1 << 20):
                    if block != theirs.read(len(block)):
                        return False
                if theirs.read(1):
                    return False
        return True
