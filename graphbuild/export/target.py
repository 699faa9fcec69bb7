"""The place where an export appears: what may be replaced there, and how a draft gets there."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphbuild.errors import InputError
from graphbuild.graph.manifest import EDGES, MANIFEST, NODES, WORK
from graphbuild.storage import Folder, Location, is_url, local_path, open_folder, redact
from graphbuild.storage.folder import LocalFolder
from graphbuild.storage.urls import Url

PARTIAL = ".partial"
DRAFT, OLD = f"{WORK}/draft", f"{WORK}/old"  # In the work folder.

# The size of each file of an output, by "/name", or by "" if the output is that one file. They are
# in the order in which they must appear.
Sizes = dict[str, int]


@dataclass(frozen=True)
class Layout:
    """The files of an output that is a folder."""

    names: str  # A pattern. A folder that holds anything else is never replaced.
    last: str = ""  # The file without which no reader can load the rest.
    marks: tuple[str, ...] = ()  # If given, an earlier export holds one of these.


class Target:
    """The name `leaf` in the folder `parent`, with a work folder beside or inside it."""

    def __init__(self, path: Location, layout: Layout | None) -> None:
        self.name, self._layout, self._inside = redact(path), layout, False
        self.parent: Folder
        if is_url(path):
            url = Url.split(str(path))
            parent, _, self.leaf = url.place.rstrip("/").rpartition("/")
            if not parent:
                raise InputError(f"{self.name} is a whole bucket. Name a path inside it.")
            self.parent = open_folder("".join(url._replace(place=parent)))
            self.work_path = "".join(url._replace(place=f"{parent}/{self.leaf}{PARTIAL}"))
        else:
            real = Path(os.path.realpath(local_path(path)))
            # These cannot be swapped for another folder, or not without stranding who is in them.
            fixed = (
                os.path.ismount(real) or real == Path.cwd() or not os.access(real.parent, os.W_OK)
            )
            self._inside = bool(layout) and fixed and real.is_dir()
            self.parent, self.leaf = LocalFolder(real.parent), real.name
            self.work_path = f"{real}{'/' * self._inside}{PARTIAL}"
        self._work = f"{self.leaf}{'/' * self._inside}{PARTIAL}"

    def held(self) -> list[str]:
        return [name for name in self.parent.names(self.leaf) if name != PARTIAL]

    def exists(self) -> bool:
        return self.parent.is_file(self.leaf) or bool(self.held())

    def check_sources(self, sources: Iterable[Any]) -> None:
        local = isinstance(self.parent, LocalFolder)
        target = f"{self.parent}/{self.leaf}"
        for source in map(str, sources):
            place = redact(source).rstrip("/")
            if local and not is_url(source):
                place = os.path.realpath(local_path(source))
            if f"{place}/".startswith(f"{target}/"):
                raise InputError(f"{self.name} is or holds an input. Choose another output.")
            first = target.removeprefix(f"{place}/").partition("/")[0]
            if first in (EDGES, MANIFEST, NODES, WORK):
                raise InputError(f"{self.name} is part of the graph. Choose another output.")

    def check_replaceable(self, interrupted: bool) -> None:
        """Refuses what not even --overwrite replaces. An `interrupted` export may lack its mark."""
        layout, is_file, held = self._layout, self.parent.is_file(self.leaf), self.held()
        if isinstance(self.parent, LocalFolder):
            target = self.parent.path / self.leaf
            if is_file and not target.is_file():
                raise InputError(f"{self.name} is a device or a pipe. Name a file on a disk.")
            if target.is_dir() and not layout:
                held = held or [""]
        if not layout:
            if held:
                raise InputError(
                    f"{self.name} is a folder, and this output is a file. Choose another."
                )
            return
        if is_file:
            raise InputError(f"{self.name} is a file, and this output is a folder. Choose another.")
        if interrupted or not layout.marks or set(layout.marks) & {*held}:
            held = [name for name in held if not re.fullmatch(layout.names, name)]
        if held:
            raise InputError(
                f'{self.name} is not an earlier export (it holds "{held[0]}"), so it is left '
                "alone, even with --overwrite. Choose a new or empty folder."
            )

    def equals(self, draft: Path, sizes: Sizes) -> bool:
        """Whether it holds just these files, byte for byte."""
        if self._sizes(self.leaf) != sizes:
            return False
        for name in sizes:
            with open(f"{draft}{name}", "rb") as ours, self.parent.open(self.leaf + name) as theirs:
                while block := ours.read(1 << 20):
                    if block != theirs.read(len(block)):
                        return False
        return True

    def install(self, sizes: Sizes, renames: bool) -> bool:
        """Moves the work folder's draft here, also after an earlier call was stopped midway.

        Returns False, with the old output back where it can be, if a file of the draft is lost.
        """
        parent, draft = self.parent, f"{self._work}/{DRAFT}"
        waiting = self._sizes(draft)
        moved = {name: size for name, size in self._sizes(self.leaf).items() if name not in waiting}
        if not sizes.items() <= (moved | waiting).items():
            if renames and parent.names(f"{self._work}/{OLD}") and not self.exists():
                self._rename(f"{self._work}/{OLD}", self.leaf)
            return False
        moves = [(draft + name, self.leaf + name) for name in sizes if name in waiting]
        if "" not in sizes and renames and not self._inside:
            if moves and self.held():
                parent.remove(f"{self._work}/{OLD}")
                self._rename(self.leaf, f"{self._work}/{OLD}")
            moves = [(draft, self.leaf)] if moves else []
        elif "" not in sizes:
            stale = {f"/{name}" for name in self.held()} - (sizes.keys() & moved.keys())
            marks = self._layout.marks if self._layout else ()
            for name in sorted(stale, key=lambda name: name[1:] not in marks):
                parent.remove(self.leaf + name)
            parent.make(self.leaf)
        if renames:
            for move in moves:
                self._rename(*move)
        else:
            parent.copy_all(moves[:-1])
            parent.copy_all(moves[-1:])
        parent.sync()
        return True

    def _rename(self, source: str, target: str) -> None:
        os.replace(f"{self.parent}/{source}", f"{self.parent}/{target}")

    def _sizes(self, name: str) -> Sizes:
        if self.parent.is_file(name):
            with self.parent.open(name) as file:
                return {"": file.seek(0, os.SEEK_END)}
        return {f"/{own}": size for own, size in self.parent.sizes(name).items()}
