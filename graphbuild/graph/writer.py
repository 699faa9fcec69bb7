"""Turns the parts that a build's tasks wrote into a graph's folder, which is whole or absent."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from functools import partial
from typing import Any, Protocol, cast

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.graph.manifest import (
    EDGES,
    FINGERPRINTS,
    FORMAT,
    MANIFEST,
    NODES,
    Manifest,
    format_version,
    read_manifest,
)
from graphbuild.graph.parts import Done, Parts
from graphbuild.graph.reader import (
    StoredGraph,
    fingerprints_file,
    nodes_file,
    part_file,
    part_names,
)
from graphbuild.native._io import crc32c
from graphbuild.progress import log
from graphbuild.storage import Location, open_folder
from graphbuild.storage.checksums import DamagedFile, StoredFile, check_files
from graphbuild.storage.folder import WORK, checksum
from graphbuild.storage.folder_output import CLUTTER, FolderOutput
from graphbuild.storage.journal import DRAFT, JOURNAL, Move
from graphbuild.storage.records import is_sealed, seal, to_json
from graphbuild.urls import real_place, real_places
from graphbuild.version import __version__

_DRAFT = f"{WORK}/{DRAFT}"


class Nodes(Protocol):
    """What a graph takes from the staged vectors."""

    @property
    def count(self) -> int: ...

    @property
    def nodes_file(self) -> StoredFile: ...

    @property
    def fingerprints(self) -> StoredFile | None: ...


class GraphWriter(FolderOutput):
    noun = "a graph"

    def __init__(self, output: Location, settings: Settings) -> None:
        if not str(output):
            raise InputError("The output path is empty. Name a folder for the graph.")
        super().__init__(open_folder(output), settings)

    def begin(self, nodes: Nodes | None, key: str) -> Manifest | None:
        """Returns the manifest if an earlier run of the build `key` has published its graph."""
        self._key = key
        if self._maybe_ours and (manifest := read_manifest(self.root)):
            if manifest.get("build_key") != key:
                if not self.settings.overwrite:
                    raise self._already_exists()
            elif self._is_sound(manifest):
                self._published = True
                log.info("An earlier run had finished this graph; cleaning up after it.")
                return {**manifest, "tasks_resumed": manifest.get("tasks", 0)}
        self._maybe_ours = False
        return None

    def commit(
        self, nodes: Nodes, parts: Parts, done: Mapping[str, Done], summary: dict[str, Any]
    ) -> Manifest:
        """Publishes the files that the tasks reported in `done`, and returns the manifest."""
        files = [file for task in sorted(done) for file in done[task].files]
        # A graph with no edges has one empty part, which shows other readers the schema.
        files = files or [parts.write_file("empty.parquet", iter(()), {})]
        digits = max(5, len(str(len(files) - 1)))
        named = [file._replace(name=f"part-{n:0{digits}}.parquet") for n, file in enumerate(files)]
        entries = {
            "format": FORMAT,
            "format_version": format_version(summary["settings"]),
            "graphbuild_version": __version__,
            "created": datetime.now(timezone.utc).isoformat(),
            "build_key": self._key,
            "nodes": nodes.count,
            "edges": sum(file.edges for file in files),
        }
        entries |= {key: value for key, value in summary.items() if key not in entries}
        staged = {NODES: nodes.nodes_file}
        if nodes.fingerprints:
            staged[FINGERPRINTS] = nodes.fingerprints
        for name, own in staged.items():
            entries[f"{name.partition('.')[0]}_file"] = {"bytes": own.bytes, "crc32c": own.crc32c}
        manifest = cast(Manifest, seal(entries | {"parts": [file._asdict() for file in named]}))

        self.check_lock()
        self.root.make(f"{_DRAFT}/{EDGES}")
        moves = [
            Move(f"{parts.name}/{file.name}", f"{EDGES}/{final.name}", file.bytes, file.crc32c)
            for file, final in zip(files, named, strict=True)
        ]
        moves += [self._draft_copy(own, name) for name, own in staged.items()]
        moves.append(self._draft_manifest(manifest))
        # Reading a large graph back would add a tenth to its build, so there the parts that the
        # file system shows to be untouched since their tasks are not read.
        large = sum(move.bytes for move in moves) > self.settings.tuning.read_back_bytes
        trusted = {name for task in done.values() if large for name in parts.untouched(task)}
        self._publish(moves, self._present(), trusted)
        return manifest

    def copy(self, graph: StoredGraph) -> None:
        """Publishes a copy of a finished graph, which is checked as it is read."""
        if self.begin(None, graph.manifest["build_key"]):
            return
        self.root.make(f"{_DRAFT}/{EDGES}")
        moves = [self._draft_copy(file, file.name) for file in _files(graph)]
        self._publish([*moves, self._draft_manifest(graph.manifest)], self._present())

    def check_sources(self, sources: Iterable[Any]) -> None:
        root = real_place(str(self.root))
        ours = tuple(f"{root}/{name}/" for name in self._present())
        for place in real_places(sources) if ours else ():
            if f"{place}/".startswith(ours):
                raise InputError(f"{place} is an input, and part of the output. Choose another.")

    def _present(self) -> list[str]:
        names = self.root.names()
        return [name for name in (MANIFEST, EDGES, NODES, FINGERPRINTS) if name in names]

    def _draft_copy(self, staged: StoredFile, name: str) -> Move:
        source = f"{_DRAFT}/{name}"
        with staged.opened() as (file, _), self.root.create(source, self.scratch) as write:
            file.seek(0)
            staged.compare(*checksum(file, write))
        return Move(source, name, staged.bytes, staged.crc32c)

    def _draft_manifest(self, manifest: Manifest) -> Move:
        source, data = f"{_DRAFT}/{MANIFEST}", to_json(seal(manifest))
        self.root.write(source, data)
        return Move(source, MANIFEST, len(data), crc32c(data))

    def _is_finished(self) -> bool:
        return bool(read_manifest(self.root))

    def _exists(self, interrupted: bool) -> bool:
        if self._is_finished():
            return True
        names = set(self.root.names()) - CLUTTER - {WORK}
        if interrupted:
            names &= set(self._present())  # Other files may have come since the build began.
        # Beside a journal, these are the remains of a graph that was being moved in or out.
        if names and not self.root.is_file(f"{WORK}/{JOURNAL}"):
            raise self._foreign(min(names))
        return False

    def _is_sound(self, manifest: Manifest) -> bool:
        if not is_sealed(manifest):
            return False
        try:
            check_files(_files(StoredGraph(self.root, manifest)))
        except DamagedFile:
            log.warning("%s: the graph of an earlier run is damaged; building it again.", self.root)
            return False
        return True


def _files(graph: StoredGraph) -> list[StoredFile]:
    parts = map(partial(part_file, graph), part_names(graph))
    return [*parts, *filter(None, (nodes_file(graph), fingerprints_file(graph)))]
