"""Moves a whole graph from the work folder into place.

A journal is written once every file is durable. From then on the new graph cannot be lost: each
step below can be repeated, and whoever next holds the lock carries them out.
"""

import os
from typing import Any

from graphbuild.errors import GraphBuildError
from graphbuild.graph.manifest import EDGES, MANIFEST, NODES, WORK, from_json, to_json
from graphbuild.storage import Folder
from graphbuild.storage.folder import LocalFolder

JOURNAL = "graphbuild.journal"
NEW = f"{WORK}/new"  # Holds nodes.parquet, and then gathers the parts.


def prepare(folder: Folder) -> None:
    folder.remove(NEW)
    folder.make(f"{NEW}/{EDGES}")


def write_journal(
    folder: Folder, manifest: dict[str, Any], sources: list[str], renames: bool
) -> None:
    """`sources` are the files that become the manifest's parts, in the same order."""
    for name in (*sources, f"{NEW}/{NODES}", NEW, *{name.rpartition("/")[0] for name in sources}):
        try:
            folder.sync(name)
        except OSError:
            folder.remove(name)  # Its pages may still read back well, though they are not on disk.
            raise
    journal = {"manifest": manifest, "sources": sources, "renames": renames}
    folder.write(f"{WORK}/{JOURNAL}", to_json(journal))
    folder.sync(f"{WORK}/{JOURNAL}")
    folder.sync(WORK)


def read_journal(folder: Folder) -> dict[str, Any] | None:
    return from_json(folder.read(f"{WORK}/{JOURNAL}"))


def publish(folder: Folder) -> bool:
    """Carries out the journal, if there is one."""
    journal = read_journal(folder)
    if journal is None:
        return False
    manifest = to_json(journal["manifest"])
    if folder.read(MANIFEST) == manifest:
        return True
    names = [f"{EDGES}/{part['name']}" for part in journal["manifest"]["parts"]]
    moves = list(zip(journal["sources"], names, strict=True))
    try:
        if journal["renames"] and isinstance(folder, LocalFolder):
            _rename(folder, moves, manifest)
        else:
            _copy(folder, moves, manifest)
    except FileNotFoundError as error:
        raise GraphBuildError(
            f"{folder}: the new graph cannot be put in place, as {error.filename} is gone. "
            f"Delete {folder}/{WORK} and build again."
        ) from error
    folder.sync()
    return True


def _rename(folder: LocalFolder, moves: list[tuple[str, str]], manifest: bytes) -> None:
    out, new = folder.path, folder.path / NEW
    # All that needs room on the disk comes before the old graph is touched.
    folder.write(f"{NEW}/{MANIFEST}", manifest)
    folder.sync(f"{NEW}/{MANIFEST}")
    if (new / EDGES).exists():
        for source, name in moves:
            if not (new / name).exists():
                os.rename(out / source, new / name)
        folder.sync(f"{NEW}/{EDGES}")
        folder.remove(MANIFEST)
        folder.sync()
        if os.path.lexists(out / EDGES):
            os.rename(out / EDGES, new / "old")
        os.rename(new / EDGES, out / EDGES)
    if (new / NODES).exists():
        os.rename(new / NODES, out / NODES)
    folder.sync()
    os.rename(new / MANIFEST, out / MANIFEST)


def _copy(folder: Folder, moves: list[tuple[str, str]], manifest: bytes) -> None:
    for name in (MANIFEST, EDGES, NODES):
        folder.remove(name)
    folder.make(EDGES)
    folder.copy_all([*moves, (f"{NEW}/{NODES}", NODES)])
    folder.write(MANIFEST, manifest)
    folder.sync(MANIFEST)
