"""Each run's own scratch folder, and the removal of those that killed runs left behind."""

import hashlib
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphbuild.errors import GraphBuildError, InputError, is_disk_full, raise_if_exhausted
from graphbuild.storage import Folder, Location, is_url, local_path, redact
from graphbuild.storage.folder import WORK, LocalFolder, remove_tree
from graphbuild.storage.processes import host, is_dead
from graphbuild.storage.records import from_json, to_json

NOTE = "graphbuild.scratch"
NAME = re.compile(r"graphbuild-[0-9a-f]{12}-[0-9a-f]{8,}")  # The host, a token, the process.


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


def temporary_folder(root: Location | None = None) -> Path:
    """A new folder in `root` or TMPDIR, for work that has no output. The caller removes it."""
    _create(folder := _new_name(_parent(root)))
    return folder


@contextmanager
def scratch_folder(root: Location | None = None) -> Iterator[Path]:
    folder = temporary_folder(root)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class Scratch:
    """An output's new scratch folder, which no earlier run's task can know. Needs its lock."""

    def __init__(self, output: Folder, root: Location | None, plain: bool) -> None:
        inside = root is None and plain and isinstance(output, LocalFolder)
        self.path = _new_name(Path(str(output), WORK) if inside else _parent(root))
        self._created = missing_folders(self.path.parent)
        # The note finds an earlier run's folder under another root, or from another machine.
        noted = Path((from_json(output.read(f"{WORK}/{NOTE}")) or {}).get("path", ""))
        if NAME.fullmatch(noted.name):
            with suppress(OSError):
                remove_tree(noted)
        output.write(f"{WORK}/{NOTE}", to_json({"path": str(self.path)}))
        _create(self.path)

    def remove(self) -> None:
        remove_tree(self.path)
        remove_if_empty(self._created)


def _parent(root: Location | None) -> Path:
    if root is not None and is_url(root):
        raise InputError(f"--scratch {redact(root)}: give a folder on a disk, not a URL.")
    return (Path(tempfile.gettempdir()) if root is None else local_path(root)).absolute()


def _prefix() -> str:
    return f"graphbuild-{hashlib.sha256(os.fsencode(host())).hexdigest()[:12]}-"


def _new_name(parent: Path) -> Path:
    return parent / f"{_prefix()}{secrets.token_hex(4)}{os.getpid():x}"


def _create(folder: Path) -> None:
    """Makes it for its owner alone, once those of this machine's killed processes are gone."""
    prefix = _prefix()
    with making_scratch(folder.parent):
        folder.parent.mkdir(parents=True, exist_ok=True)
        for old in folder.parent.glob(f"{prefix}*"):
            with suppress(OSError, ValueError):  # Where it cannot be removed, it does no harm.
                if old.lstat().st_uid == os.getuid() and is_dead(
                    int(old.name[len(prefix) + 8 :], 16)
                ):
                    remove_tree(old)
        folder.mkdir(0o700)
