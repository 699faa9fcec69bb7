"""The files that tasks write, and the records that say which tasks are done.

Each attempt at a task writes under a name of its own, and its record last. So nothing is renamed
or written twice, attempts cannot collide, and one that was cut short has no record.
"""

import os
import secrets
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.decoding import read_edges
from graphbuild.graph.edges import Edges
from graphbuild.graph.encoding import Encoder
from graphbuild.graph.manifest import Part
from graphbuild.progress import Progress, log
from graphbuild.storage import Folder
from graphbuild.storage.checksums import RESUME, DamagedFile, StoredFile
from graphbuild.storage.folder import LocalFolder, checksum, version
from graphbuild.storage.records import from_json, is_sealed, seal, to_json
from graphbuild.tuning import Tuning


@dataclass(frozen=True)
class Done:
    """A finished task's record."""

    task: str
    files: tuple[Part, ...]
    tally: dict[str, float]  # Each kernel's seconds, and the pairs scored.
    # The `version` of each local file as its task left it. A record from an earlier run has none.
    versions: dict[str, tuple[int, ...]] = field(default_factory=dict, compare=False)

    @property
    def edges(self) -> int:
        return sum(file.edges for file in self.files)

    @property
    def bytes(self) -> int:
        return sum(file.bytes for file in self.files)


@dataclass(frozen=True)
class Parts:
    folder: Folder
    name: str  # The subfolder that holds the files and the records.
    dtype: np.dtype  # Of `src` and `dst`.
    scratch: Path
    tuning: Tuning

    def write(self, task: str, batches: Iterable[Edges], tally: dict[str, float]) -> Done:
        attempt = secrets.token_hex(8)
        files: list[Part] = []
        versions = {}
        groups = self._row_groups(batches)
        try:
            for group in groups:
                name = f"{attempt}-{len(files)}.parquet"
                rest = chain(iter([group]), groups)
                del group
                files.append(self.write_file(name, rest, tally))
                versions[name] = self._version(name)
        except BaseException:
            for file in files:
                self.folder.remove(f"{self.name}/{file.name}")
            raise
        record = {"task": task, "files": files, "tally": tally}
        self.folder.write(f"{self.name}/{attempt}.json", to_json(seal(record)))
        return Done(task, tuple(files), dict(tally), versions)

    def adopt(self, task: str, file: StoredFile, edges: int) -> Done:
        """Checks a finished part, and links it here, or else copies it.

        It writes no record, so a resume does it again.
        """
        name, versions = f"{secrets.token_hex(8)}-adopted.parquet", {}
        if self._linked(file, name):
            versions[name] = self._version(name)
            file.check()
        else:
            with (
                file.opened(self.scratch) as (source, _),
                self.folder.create(f"{self.name}/{name}", self.scratch) as write,
            ):
                source.seek(0)
                file.compare(*checksum(source, write))
        assert file.crc32c is not None
        return Done(task, (Part(name, edges, file.bytes, file.crc32c),), {}, versions)

    def _linked(self, file: StoredFile, name: str) -> bool:
        if isinstance(self.folder, LocalFolder) and isinstance(file.folder, LocalFolder):
            with suppress(OSError):
                os.link(
                    (file.folder.path / file.name).resolve(), self.folder.path / self.name / name
                )
                return True
        return False

    def untouched(self, done: Done) -> list[str]:
        """The task's files that the file system shows to be as the task left them."""
        same = (name for name, old in done.versions.items() if old and old == self._version(name))
        return [f"{self.name}/{name}" for name in same]

    def _version(self, name: str) -> tuple[int, ...]:
        if isinstance(self.folder, LocalFolder):
            with suppress(FileNotFoundError):
                return version((self.folder.path / self.name / name).stat())
        return ()

    def write_file(self, name: str, groups: Iterator[Edges], tally: dict[str, float]) -> Part:
        """Writes one Parquet file, taking row groups until it is full or there are no more."""
        from graphbuild.native._io import crc32c

        edges = size = crc = 0
        busy = writing = 0.0

        def store(data: bytes | memoryview) -> None:
            nonlocal size, crc, writing
            size, crc = size + len(data), crc32c(data, crc)
            start = time.perf_counter()
            write(data)
            writing += time.perf_counter() - start

        with self.folder.create(f"{self.name}/{name}", self.scratch) as write:
            encoder = Encoder(store, self.dtype, self.tuning.row_group_edges)
            for group in groups:
                start = time.perf_counter()
                encoder.add(group)
                busy += time.perf_counter() - start
                edges += len(group.src)
                del group  # The back end is about to make the next one.
                if size >= self.tuning.part_bytes:
                    break
            start = time.perf_counter()
            encoder.finish()
            closing = time.perf_counter()
        tally["encode"] = tally.get("encode", 0.0) + max(0.0, busy + closing - start - writing)
        tally["write"] = tally.get("write", 0.0) + writing + time.perf_counter() - closing
        return Part(name, edges, size, crc)

    def _row_groups(self, batches: Iterable[Edges]) -> Iterator[Edges]:
        """Turns batches into row groups: a large one is passed on, and small ones are joined."""
        types = (self.dtype, self.dtype, np.dtype(np.float32))
        held: list[Edges] = []
        count, small = 0, self.tuning.row_group_edges // 4

        def merged() -> Edges:
            columns = zip(zip(*held, strict=True), types, strict=True)
            group = Edges(*(_join(pieces, dtype) for pieces, dtype in columns))
            held.clear()
            return group

        for batch in batches:
            size = len(batch.src)
            heartbeat(edges=size)
            if held and size >= small:
                count = 0
                yield merged()
            if size:
                # A small view may keep a large buffer alive.
                held.append(batch if size >= small else Edges(*map(np.array, batch)))
                count += size
            del batch
            if count >= small:
                count = 0
                yield merged()
        if held:
            yield merged()

    def finished(self) -> dict[str, Done]:
        """The records of the tasks whose files are all there at full size, by task name."""
        return dict(sorted({done.task: done for done in self._records().values()}.items()))

    def has_records(self) -> bool:
        return any(name.endswith(".json") for name in self.folder.names(self.name))

    def _records(self) -> dict[str, Done]:
        sizes = self.folder.sizes(self.name)
        names = sorted(name for name in sizes if name.endswith(".json"))
        texts = self.folder.read_all([f"{self.name}/{name}" for name in names])
        records = {}
        for name, record in zip(names, map(from_json, texts), strict=True):
            if record and is_sealed(record):
                files = tuple(Part(*file) for file in record["files"])
                if all(sizes.get(file.name) == file.bytes for file in files):
                    records[name] = Done(record["task"], files, record["tally"])
        return records

    def stored(self, part: Part) -> StoredFile:
        return StoredFile(self.folder, f"{self.name}/{part.name}", part.bytes, part.crc32c, RESUME)

    def read(self, done: Done, weights: bool = True) -> Iterator[Edges]:
        for file in done.files:
            yield from read_edges(self.stored(file), weights, self.scratch)

    def discard(self, tasks: Container[str]) -> None:
        """Removes every attempt at these tasks, each one's record first."""
        for name, done in self._records().items():
            for file in [name, *(file.name for file in done.files)] * (done.task in tasks):
                self.folder.remove(f"{self.name}/{file}")

    def clear(self) -> None:
        self.folder.remove(self.name)
        self.folder.make(self.name)

    def tidy(self, checksums: bool) -> None:
        """Removes all that a stopped build left but one sound attempt at each task.

        Tasks do not wait for the disk, so after a power cut only checksums tell what reached it.
        """
        kept: dict[str, list[str]] = {}
        records = self._records()
        total = sum(done.bytes for done in records.values())
        with Progress("Checking earlier work", total, "bytes") as progress:
            for name, done in records.items():
                if checksums and not all(map(self._is_sound, done.files)):
                    log.warning("The stored edges of task %s are damaged; redoing it.", done.task)
                else:
                    kept[done.task] = [name, *(file.name for file in done.files)]
                progress.advance(done.bytes)
        for name in set(self.folder.names(self.name)).difference(*kept.values()):
            self.folder.remove(f"{self.name}/{name}")

    def _is_sound(self, part: Part) -> bool:
        try:
            self.stored(part).check()
        except DamagedFile:
            return False
        return True


def _join(pieces: tuple[np.ndarray, ...], dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(pieces[0] if len(pieces) == 1 else np.concatenate(pieces), dtype)
