"""What a build keeps in its output's work folder, so that a resume carries on with its tasks."""

import hashlib
import io
import json
from typing import Any

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.graph.edges import node_dtype
from graphbuild.graph.parts import Parts
from graphbuild.index.centroids import Centroids
from graphbuild.index.index import Design, Index
from graphbuild.native._io import crc32c
from graphbuild.planning.plan import Plan
from graphbuild.progress import log
from graphbuild.search.goal import Goal
from graphbuild.storage.folder import WORK, LocalFolder
from graphbuild.storage.journal import DRAFT, JOURNAL
from graphbuild.storage.output import CHECKPOINT, Output
from graphbuild.storage.records import from_json, to_json
from graphbuild.storage.scratch import NOTE
from graphbuild.vectors.staged import Vectors
from graphbuild.version import __version__

_DATA = ".data"


class Checkpoint:
    def __init__(self, output: Output, vectors: Vectors, settings: dict[str, Any]) -> None:
        """`settings` is all that decides the edges."""
        self._output, self._folder, self._dtype = output, output.home, node_dtype(vectors.count)
        self._inputs, self._settings, self._index = vectors.identity, settings, ""
        self.key = _key(self._record({}))
        self._home = f"{WORK}/{self.key}"

    def _record(self, more: dict[str, Any]) -> bytes:
        settings = dict(sorted((self._settings | more).items()))
        return to_json({"version": __version__, "inputs": self._inputs, "settings": settings})

    def begin(self, more: dict[str, Any] | None = None) -> None:
        """Takes up an unfinished build of the same inputs, settings and `more`, or starts anew."""
        output, folder, record = self._output, self._folder, self._record(more or {})
        # Each build has a folder of its own, so not even a stray task can mix two builds' work.
        self._home, build = f"{WORK}/{_key(record)}", json.loads(record)
        output.check_lock()
        earlier = from_json(folder.read(f"{WORK}/{CHECKPOINT}"))
        if earlier == build:
            for parts in self._all_parts():
                parts.tidy(checksums=isinstance(folder, LocalFolder))
        else:
            if earlier:
                message = "%s holds an unfinished build, but %s. Starting afresh."
                log.warning(message, folder, _changes(earlier, build))
            output.clear_work(keep=(NOTE, JOURNAL, DRAFT, output.scratch.name))
            folder.write(f"{WORK}/{CHECKPOINT}", record)
        folder.make(self._home)
        output.can_resume = self._has_work

    def design(self, goal: Goal) -> tuple[Design, float] | None:
        """What `keep_index` stored in an earlier run."""
        if not (stored := self.load("design")):
            return None
        own: dict[str, Any] = dict(np.load(io.BytesIO(stored)))
        numbers = (float(own[name]) for name in ("rest_mean", "scale", "fine_scale"))
        projection = Projection(goal.metric, own["centre"], own.get("axes"), *numbers)
        centroids = Centroids(own["points"], own["coarse"], own["starts"])
        counts = len(centroids.points), len(centroids.coarse)
        sizes = int(own["reserved"]), int(own["shortlist"])
        return Design(projection, *counts, centroids, *sizes), float(own["passing"])

    def keep_index(self, index: Index, reserved: int, passing: float, goal: Goal) -> None:
        """Stores its design. Earlier tasks are dropped if any node now has another code or cell."""
        self._index, earlier = _checksum(index, goal), (self.load("checksum") or b"").decode()
        if earlier == self._index:
            return
        if earlier:
            log.warning("This machine builds another index than the last run. Starting afresh.")
            for parts in self._all_parts():
                parts.clear()
        own = vars(index.projection).items()
        fitted = {name: value for name, value in own if name != "metric" and value is not None}
        fitted |= vars(index.cells.levels) | {"shortlist": index.shortlist}
        np.savez(file := io.BytesIO(), reserved=reserved, passing=passing, **fitted)
        self.save("design", file.getvalue())
        self.save("checksum", self._index.encode())

    def plan(self) -> Plan | None:
        record = from_json(self.load(self.of_index("plan")))
        return Plan.restored(record) if record else None

    def keep(self, plan: Plan) -> Plan:
        if not plan.update:
            self.save(self.of_index("plan"), to_json(plan.record()))
        return plan

    def parts(self) -> Parts:
        parts = self._parts(f"tasks-{self._index}.parts")
        self._folder.make(parts.name)
        return parts

    def of_index(self, name: str) -> str:
        """A name for what holds only with today's codes and cells."""
        return f"{name}-{self._index}"

    def write(self, name: str, data: bytes | memoryview) -> None:
        """For large data, whose checksum the caller keeps. It does not wait for the disk."""
        self._folder.write(f"{self._home}/{name}{_DATA}", bytes(data))

    def read(self, name: str) -> bytes | None:
        return self._folder.read(f"{self._home}/{name}{_DATA}")

    def remove(self, name: str) -> None:
        self._folder.remove(f"{self._home}/{name}{_DATA}")

    def save(self, name: str, data: bytes) -> None:
        self._folder.write(f"{self._home}/{name}.state", hashlib.sha256(data).digest() + data)
        self._folder.sync(f"{self._home}/{name}.state")

    def load(self, name: str) -> bytes | None:
        """What `save` stored, or None if that is missing or damaged."""
        stored = self._folder.read(f"{self._home}/{name}.state") or b""
        return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None

    def _has_work(self) -> bool:
        has_data = any(name.endswith(_DATA) for name in self._folder.names(self._home))
        return has_data or any(parts.has_records() for parts in self._all_parts())

    def _all_parts(self) -> list[Parts]:
        return [self._parts(n) for n in self._folder.names(self._home) if n.endswith(".parts")]

    def _parts(self, name: str) -> Parts:
        scratch, tuning = self._output.scratch, self._output.settings.tuning
        return Parts(self._folder, f"{self._home}/{name}", self._dtype, scratch, tuning)


def _key(record: bytes) -> str:
    return hashlib.sha256(record).hexdigest()[:16]


def _checksum(index: Index, goal: Goal) -> str:
    """A checksum of the codes and cells, which decide the pairs that a task's name stands for."""
    groups, codes = index.cells.groups, index.space.codes
    value = crc32c(b"%d" % index.space.limit(goal.sample_threshold), 0)
    for array in (groups.nodes, groups.starts, index.cells.centroids):
        value = crc32c(array.reshape(-1).view("u1").data, value)
    for span in codes.spans():
        value = crc32c(codes.read(*span).reshape(-1).view("u1").data, value)
    return f"{value:08x}"


def _changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    changes = ["the inputs have changed"] if old.get("inputs") != new["inputs"] else []
    before = {"graphbuild's version": old.get("version"), **old.get("settings", {})}
    after = {"graphbuild's version": new["version"], **new["settings"]}
    for key in sorted({*before, *after}):
        if before.get(key) != after.get(key):
            changes.append(f"{key} was {before.get(key)} and is now {after.get(key)}")
    return " and ".join(changes) or "its settings differ"
