"""Owns an output for the length of a build, so that a graph is whole or plainly absent."""

import hashlib
import secrets
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

from graphbuild import __version__
from graphbuild.edges import node_dtype
from graphbuild.errors import GraphBuildError, InputError, is_disk_full, raise_if_exhausted
from graphbuild.execute.pulse import listening
from graphbuild.graph import publish
from graphbuild.graph.checksums import RESUME, DamagedFile, StoredFile
from graphbuild.graph.lock import LEASE, LOCK, Lock
from graphbuild.graph.manifest import (
    EDGES,
    FORMAT,
    FORMAT_VERSION,
    MANIFEST,
    NODES,
    WORK,
    from_json,
    is_sealed,
    read_manifest,
    seal,
    to_json,
)
from graphbuild.graph.parts import Done, Parts
from graphbuild.graph.reader import Graph, nodes_file, part_file, part_names
from graphbuild.graph.scratch import NOTE, Scratch, missing_folders, remove_if_empty
from graphbuild.progress import log
from graphbuild.storage import Folder, Location, open_folder
from graphbuild.storage.folder import LocalFolder, checksum
from graphbuild.vectors.staged import Vectors

_BUILD = "graphbuild.build"  # What decides the edges of the work in this folder.
_CLUTTER = {"lost+found", ".DS_Store", ".gitkeep", ".ipynb_checkpoints"}


class GraphWriter:
    """A context manager. Checks the output and locks it at once, before any long work."""

    scratch: Path  # Empty, and removed on exit.
    file = None  # The output is no single file.

    def __init__(
        self, output: Location, *, overwrite: bool = False, scratch: Location | None = None
    ) -> None:
        if not str(output):
            raise InputError("The output path is empty. Name a folder for the graph.")
        self._folder = folder = open_folder(output)
        self._overwrite = overwrite
        self._created = missing_folders(folder.path) if isinstance(folder, LocalFolder) else []
        self._lock: Lock | None = None
        self._scratch: Scratch | None = None
        self._key = ""
        self._published = False
        try:
            work = self._find_work()
            # A build that was killed while it cleaned up leaves a graph and no other work.
            self._cleaning = work is not None and _BUILD not in work and not overwrite
            if publish.JOURNAL not in (work or ()):
                self._check_output(work is not None)
            self._lock = Lock(folder)
            if publish.finish_earlier(folder):
                self._published = self._cleaning = True
            self._check_output(work is not None)
            self._scratch = Scratch(folder, scratch, self._lock.plain)
            self.scratch = self._scratch.path
        except BaseException as error:
            self._close(error)
            if isinstance(error, OSError) and not is_disk_full(error):
                raise_if_exhausted(error)
                raise InputError(
                    f"{folder}: cannot write there ({error.strerror}). Choose another output."
                ) from error
            self._explain(error)
            raise

    def __enter__(self) -> "GraphWriter":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close(error)
        self._explain(error)

    def free_bytes(self) -> int | None:
        return self._folder.free_bytes()

    def witness(self) -> Callable[[], None]:
        """A picklable check, for a worker to run, that it can read and write this output."""
        return partial(_check_access, self._folder, self._folder.read(f"{WORK}/{NOTE}"))

    def begin(self, vectors: Vectors, settings: dict[str, Any]) -> Graph | None:
        """Takes up an unfinished build of the same inputs and settings, or starts afresh.

        `settings` is all that decides the edges. Returns the graph if an earlier run of this
        build was stopped only after its last task, which leaves nothing more to do.
        """
        folder = self._folder
        settings = dict(sorted(settings.items()))
        text = to_json({"version": __version__, "inputs": vectors.digest, "settings": settings})
        self._key = hashlib.sha256(text).hexdigest()[:16]
        self._dtype = node_dtype(vectors.count)
        if self._cleaning and (manifest := read_manifest(folder)):
            if manifest.get("build_key") != self._key:
                if not self._overwrite:
                    raise self._exists()
            elif _is_sound(folder, manifest):
                self._published = True
                log.info("An earlier run had finished this graph; cleaning up after it.")
                return Graph(folder, {**manifest, "tasks_resumed": manifest.get("tasks", 0)})
        self._cleaning = False

        self._held().check()
        earlier = from_json(folder.read(f"{WORK}/{_BUILD}"))
        if earlier == from_json(text) and not self._published:
            for name in self._sets():
                self._parts(name).tidy(checksums=isinstance(folder, LocalFolder))
        else:
            if earlier and not self._published:
                changes = _changes(earlier, from_json(text) or {})
                log.warning(
                    "%s holds an unfinished build, but %s. Starting afresh.", folder, changes
                )
            self._clear_work(keep=(NOTE, self.scratch.name))
            self._published = False
            folder.write(f"{WORK}/{_BUILD}", text)
        folder.make(self._home)
        return None

    def save(self, name: str, data: bytes) -> None:
        """Keeps small state for a resume."""
        self._folder.write(f"{self._home}/{name}.state", hashlib.sha256(data).digest() + data)
        self._folder.sync(f"{self._home}/{name}.state")

    def load(self, name: str) -> bytes | None:
        stored = self._folder.read(f"{self._home}/{name}.state") or b""
        return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None

    def parts(self, name: str = EDGES) -> Parts:
        parts = self._parts(f"{name}.parts")
        self._folder.make(parts.name)
        return parts

    def commit(
        self, vectors: Vectors, parts: Parts, done: Mapping[str, Done], summary: dict[str, Any]
    ) -> Graph:
        """Publishes the files that the tasks reported in `done`, if each is still as reported."""
        folder = self._folder
        files = [file for task in sorted(done) for file in done[task].files]
        # A graph with no edges has one empty part, which shows other readers the schema.
        files = files or [parts.write_file("empty.parquet", iter(()), {})]
        self._held().check()
        publish.prepare(folder)
        digits = max(5, len(str(len(files) - 1)))
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "graphbuild_version": __version__,
            "created": datetime.now(timezone.utc).isoformat(),
            "build_key": self._key,
            "nodes": vectors.count,
            "edges": sum(file.edges for file in files),
        }
        manifest |= {key: value for key, value in summary.items() if key not in manifest}
        manifest["nodes_file"] = self._store_nodes(staged_nodes(vectors))
        manifest["parts"] = [
            file._replace(name=f"part-{number:0{digits}}.parquet")._asdict()
            for number, file in enumerate(files)
        ]
        manifest = seal(manifest)
        sources = [f"{parts.name}/{file.name}" for file in files]
        self._held().check()
        untouched = {name for task in done.values() for name in parts.untouched(task)}
        publish.publish(folder, manifest, sources, untouched, self._held().plain)
        self._published = True
        return Graph(folder, manifest)

    def discard(self) -> None:
        """The parts have served their purpose elsewhere, so none is kept for a resume."""
        self._published = True

    @property
    def _home(self) -> str:
        """Named for the build, so that not even a stray task can mix two builds' work."""
        assert self._key, "begin() comes first"
        return f"{WORK}/{self._key}"

    def _held(self) -> Lock:
        assert self._lock, "the writer is closed"
        return self._lock

    def _sets(self) -> list[str]:
        return [name for name in self._folder.names(self._home) if name.endswith(".parts")]

    def _parts(self, name: str) -> Parts:
        return Parts(self._folder, f"{self._home}/{name}", self._dtype, self.scratch)

    def _store_nodes(self, staged: StoredFile) -> dict[str, int]:
        """Returns what staging reported, which publishing holds against the copy."""
        target = self._folder.create(f"{publish.NEW}/{NODES}", self.scratch)
        with staged.opened() as (file, _), target as write:
            file.seek(0)
            staged.compare(*checksum(file, write))
        return {"bytes": staged.bytes, "crc32c": staged.crc32c}

    def _find_work(self) -> list[str] | None:
        """What is in the work folder, if there is one. Refuses one that is somebody else's."""
        folder = self._folder
        if folder.is_file():
            raise InputError(f"{folder} is a file, and a graph is a folder. Choose another output.")
        names = set(folder.names()) - _CLUTTER
        if WORK not in names:
            return None
        work = folder.names(WORK)
        if work:
            ours = bool({LOCK, LEASE, NOTE, _BUILD, publish.JOURNAL}.intersection(work))
        else:
            ours = not folder.is_file(WORK) and (names == {WORK} or bool(read_manifest(folder)))
        if not ours:
            raise self._foreign(WORK)
        return work

    def _check_output(self, resuming: bool) -> None:
        if read_manifest(self._folder):
            if not (self._overwrite or self._cleaning):
                raise self._exists()
            return
        names = set(self._folder.names()) - _CLUTTER - {WORK}
        if resuming:
            names &= {MANIFEST, NODES, EDGES}  # Others may have come since the build began.
        if names:
            raise self._foreign(min(names))

    def _exists(self) -> InputError:
        return InputError(
            f"{self._folder} already holds a graph. Replace it with --overwrite "
            "(overwrite=True in Python), or choose another output."
        )

    def _foreign(self, name: str) -> InputError:
        return InputError(
            f'{self._folder} is not a graph and not empty (it holds "{name}"), so it is left '
            "alone, even with --overwrite. Choose a new or empty folder."
        )

    def _clear_work(self, keep: tuple[str, ...] = ()) -> None:
        """In case of a kill, what marks the folder as ours and the graph as done goes last."""
        names = set(self._folder.names(WORK)) - {LOCK, LEASE, *keep}
        order = {_BUILD: -1, NOTE: 1, publish.JOURNAL: 2}
        for name in sorted(names, key=lambda name: order.get(name, 0)):
            self._folder.remove(f"{WORK}/{name}")

    def _is_worth_keeping(self, error: BaseException | None) -> bool:
        if self._published or (self._cleaning and read_manifest(self._folder)):
            # A command that fails now will be run again, and must know the graph for its own.
            return error is not None and not isinstance(error, InputError)
        names = self._folder.names(WORK)
        if not self._key or publish.JOURNAL in names:
            return _BUILD in names or publish.JOURNAL in names
        sets = (self._folder.names(f"{self._home}/{name}") for name in self._sets())
        return any(name.endswith(".json") for names in sets for name in names)

    def _close(self, error: BaseException | None) -> None:
        """Removes the scratch folder, and the work folder too unless a resume can use it."""
        lock, self._lock = self._lock, None
        spent = False

        def give_up(done: float | None, edges: int) -> None:
            raise GraphBuildError("the store does not answer")

        try:
            # After an error or Ctrl-C, a store that is down is not waited for again.
            with listening(give_up if error else None):
                try:
                    if self._scratch:
                        self._scratch.remove()
                    if lock:
                        lock.check()
                        if not self._is_worth_keeping(error):
                            self._clear_work()
                            spent = True
                finally:
                    if lock:
                        lock.release(remove=spent)
        except (OSError, GraphBuildError) as failure:
            if not error:
                log.warning("%s/%s could not be cleaned up: %s", self._folder, WORK, failure)
        if not self._published:
            remove_if_empty(self._created)

    def _explain(self, error: BaseException | None) -> None:
        if isinstance(error, OSError) and is_disk_full(error):
            places = str(self._folder)
            if self._scratch and not str(self.scratch).startswith(f"{places}/{WORK}"):
                places += f" or {self.scratch.parent}"
            raise GraphBuildError(
                f"The disk is full: no room is left in {places} ({error.strerror}). "
                "Free some space and run the same command again; finished tasks are kept."
            ) from error


def staged_nodes(vectors: Vectors) -> StoredFile:
    path = vectors.nodes_path
    return StoredFile(LocalFolder(path.parent), path.name, *vectors.nodes_checksum, RESUME)


def _is_sound(folder: Folder, manifest: dict[str, Any]) -> bool:
    if not is_sealed(manifest):
        return False
    graph = Graph(folder, manifest)
    try:
        publish.check_files([nodes_file(graph), *map(partial(part_file, graph), part_names(graph))])
    except DamagedFile:
        log.warning("%s: the graph of an earlier run is damaged; building it again.", folder)
        return False
    return True


def _changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    changes = ["the inputs have changed"] if old.get("inputs") != new["inputs"] else []
    before = {"graphbuild's version": old.get("version"), **old.get("settings", {})}
    after = {"graphbuild's version": new["version"], **new["settings"]}
    for key in sorted({*before, *after}):
        if before.get(key) != after.get(key):
            changes.append(f"{key} was {before.get(key)} and is now {after.get(key)}")
    return " and ".join(changes) or "its settings differ"


def _check_access(folder: Folder, note: bytes | None) -> None:
    if folder.read(f"{WORK}/{NOTE}") != note:
        raise GraphBuildError(f"it does not see the output {folder}")
    name = f"{WORK}/probe-{secrets.token_hex(8)}"
    folder.write(name, b"")
    folder.remove(name)
