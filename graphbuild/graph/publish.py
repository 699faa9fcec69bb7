"""Moves a whole graph from the work folder into place.

A journal is written once every file is checked and durable. From then on the new graph cannot be
lost: each step below can be repeated, and whoever next holds the lock carries them out.
"""

import os
from collections.abc import Sequence
from typing import Any

from graphbuild.execute.threads import Threads
from graphbuild.graph.checksums import RESUME, DamagedFile, StoredFile
from graphbuild.graph.manifest import (
    EDGES,
    MANIFEST,
    NODES,
    WORK,
    from_json,
    is_sealed,
    read_manifest,
    to_json,
)
from graphbuild.limits import default_threads
from graphbuild.progress import Progress, log
from graphbuild.storage import Folder
from graphbuild.storage.folder import LocalFolder

JOURNAL = "graphbuild.journal"
NEW = f"{WORK}/new"  # Holds nodes.parquet, and then gathers the parts.
MOST_CHECKERS = 16
READ_BACK_BYTES = 128 << 20


def prepare(folder: Folder) -> None:
    folder.remove(NEW)
    folder.make(f"{NEW}/{EDGES}")


def publish(
    folder: Folder, manifest: dict[str, Any], sources: list[str], untouched: set[str], renames: bool
) -> None:
    """`sources` are the files that become the manifest's parts, in the same order.

    Reading a large graph back would add a tenth to its build, so there the `untouched` ones,
    which nothing has written to since their tasks, are not read.
    """
    journal = {"manifest": manifest, "sources": sources, "renames": renames}
    files = _files(folder, journal)
    small = sum(file.bytes for file in files) <= READ_BACK_BYTES
    check_files([file for file in files if small or file.name not in untouched])
    for name in (*sources, f"{NEW}/{NODES}", NEW, *{name.rpartition("/")[0] for name in sources}):
        try:
            folder.sync(name)
        except OSError:
            folder.remove(name)  # Its pages may still read back well, though they are not on disk.
            raise
    folder.write(f"{WORK}/{JOURNAL}", to_json(journal))
    folder.sync(f"{WORK}/{JOURNAL}")
    folder.sync(WORK)
    _carry_out(folder, journal)


def finish_earlier(folder: Folder) -> bool:
    """Carries out the journal of a run that was stopped. Says whether its graph is now in place."""
    journal = from_json(folder.read(f"{WORK}/{JOURNAL}"))
    if journal is None:
        return False
    if folder.read(MANIFEST) == to_json(journal["manifest"]):
        return True
    if is_sealed(journal["manifest"]):
        try:
            check_files(_files(folder, journal))
        except DamagedFile as error:
            log.warning("%s: a file of the stopped build %s; redoing it.", folder, error.finding)
        else:
            _carry_out(folder, journal)
            return True
    if not read_manifest(folder):  # Then these are the remains of the old graph, or of the new.
        for name in (MANIFEST, EDGES, NODES):
            folder.remove(name)
    folder.remove(f"{WORK}/{JOURNAL}")
    return False


def check_files(files: Sequence[StoredFile]) -> None:
    sizes = [file.bytes for file in files]
    with Progress("Checking the graph", sum(sizes), "bytes") as progress:
        Threads(min(MOST_CHECKERS, default_threads())).map(StoredFile.check, files, progress, sizes)


def _moves(journal: dict[str, Any]) -> list[tuple[str, str]]:
    """Each file's name in the work folder and in the graph; nodes.parquet comes last."""
    names = [f"{EDGES}/{part['name']}" for part in journal["manifest"]["parts"]]
    return [*zip(journal["sources"], names, strict=True), (f"{NEW}/{NODES}", NODES)]


def _files(folder: Folder, journal: dict[str, Any]) -> list[StoredFile]:
    """The new graph's files, wherever the renames so far have left them."""
    entries = [*journal["manifest"]["parts"], journal["manifest"]["nodes_file"]]
    files = []
    for (source, name), entry in zip(_moves(journal), entries, strict=True):
        if journal["renames"] and not folder.is_file(source):
            if folder.is_file(f"{NEW}/{name}"):
                source = f"{NEW}/{name}"
            elif EDGES not in folder.names(NEW):
                source = name
        files.append(StoredFile(folder, source, entry["bytes"], entry["crc32c"], RESUME))
    return files


def _carry_out(folder: Folder, journal: dict[str, Any]) -> None:
    moves, manifest = _moves(journal), to_json(journal["manifest"])
    if journal["renames"] and isinstance(folder, LocalFolder):
        _rename(folder, moves[:-1], manifest)
    else:
        _copy(folder, moves, manifest)
    folder.sync()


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
    folder.copy_all(moves)
    folder.write(MANIFEST, manifest)
    folder.sync(MANIFEST)
