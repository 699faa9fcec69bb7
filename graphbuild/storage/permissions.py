"""Gives the files of a new output the permissions of those that they replace."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def inherit(root: Path, drafts: Path, moves: Iterable[tuple[str, str]]) -> None:
    """`moves` are each new file's place and its final name, in `root`. Folders wait in `drafts`.

    A file with no namesake, such as one more part, follows another file of the old output.
    """
    moves = list(moves)
    olds = [root / name for _, name in moves if (root / name).is_file()]
    kin = {old.parent: old for old in olds}
    for source, name in moves if olds else ():
        old = root / name
        copy_permissions(old if old.is_file() else kin.get(old.parent, olds[0]), root / source)
    for folder in {os.path.dirname(name) for _, name in moves} - {""}:
        if (root / folder).is_dir():
            copy_permissions(
                root / folder, drafts / folder, stat.S_IRWXU
            )  # It has yet to be moved.


def copy_permissions(old: Path, new: Path, least: int = 0) -> None:
    if old.samefile(new):  # A part that an update has linked.
        return
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode) | least
    with suppress(OSError):  # Only root may do this.
        os.chown(new, status.st_uid, -1)
    try:
        os.chown(new, -1, status.st_gid)
    except OSError:
        mode &= ~stat.S_IRWXG  # They were another group's.
    with suppress(OSError):  # Some file systems have no modes.
        shutil.copystat(old, new)  # With any access control list.
        os.utime(new)
        new.chmod(mode)
