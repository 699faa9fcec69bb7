"""Each run's own scratch folder, and the removal of those that killed runs left behind."""

import hashlib
import os
import re
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphbuild.errors import GraphBuildError, InputError, is_disk_full, raise_if_exhausted
from graphbuild.storage import Folder, Location, is_url, local_path, redact
from graphbuild.storage.folder import WORK, LocalFolder, remove_tree
from graphbuild.storage.records import from_json, to_json

NOTE = "graphbuild.scratch"
NAME = re.compile(r"graphbuild-[0-9a-f]{12}-[0-9a-f]{8}")


def missing_folders(path: Path) -> list[Path]:
    """What making this folder would create, innermost first."""
    return [folder for folder in (path, *path.parents) if not os.path.lexists(folder)]


def remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def making_scratch(parent: Path) -> Iterator[None]:
    """Blames a failure on the folder in which a scratch folder is being made."""
    try:
        yield
    except OSError as error:
        raise_if_exhausted(error)
        kind = GraphBuildError if is_disk_full(error) else InputError
        raise kind(
            f"{parent}: cannot make a scratch folder there ({error.strerror}). "
            "Choose another with --scratch."
        ) from error


class Scratch:
    """A new scratch folder, which no earlier run's task can know. Needs the output's lock."""

    def __init__(self, output: Folder, root: Location | None, plain: bool) -> None:
        if root is not None and is_url(root):
            raise InputError(f"--scratch {redact(root)}: give a folder on a disk, not a URL.")
        if root is not None:
            parent = local_path(root).absolute()
        elif plain and isinstance(output, LocalFolder):
            parent = output.path / WORK
        else:
            parent = Path(tempfile.gettempdir())
        place = output.path.resolve() if isinstance(output, LocalFolder) else output
        owner = hashlib.sha256(os.fsencode(f"{socket.gethostname()} {place}")).hexdigest()[:12]
        self.path = parent / f"graphbuild-{owner}-{secrets.token_hex(4)}"
        self._created = missing_folders(parent)

        # The note finds an earlier run's folder under another root; the name finds it even if
        # the output was deleted since.
        noted = Path((from_json(output.read(f"{WORK}/{NOTE}")) or {}).get("path", ""))
        with making_scratch(parent):
            for old in (noted, *parent.glob(f"graphbuild-{owner}-*")):
                if NAME.fullmatch(old.name):
                    with suppress(OSError):  # Where it cannot be removed, it does no harm.
                        remove_tree(old)
        output.write(f"{WORK}/{NOTE}", to_json({"path": str(self.path)}))
        with making_scratch(parent):
            self.path.mkdir(parents=True)

    def remove(self) -> None:
        remove_tree(self.path)
        remove_if_empty(self._created)
