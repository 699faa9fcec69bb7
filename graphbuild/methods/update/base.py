"""What the two kinds of update share: an earlier graph's parts as tasks, and a way out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphbuild.graph.decoding import read_edges
from graphbuild.graph.edges import Edges
from graphbuild.graph.reader import part_file, part_names
from graphbuild.index.nodes import NodeSample
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Method
from graphbuild.methods.tasks import Task, cut
from graphbuild.methods.update.changes import Changes
from graphbuild.storage.checksums import StoredFile


@dataclass(frozen=True, kw_only=True)
class Update(Method):
    """It is never stored in a checkpoint: a resume derives it again from the same two graphs."""

    kind = "update"
    changes: Changes
    afresh: Callable[[], Method]  # Chooses the method of a full build.

    def widened(self, sample: Sample, found: int, missed: NodeSample, left: float) -> Method:
        """Nothing says which pairs the earlier graph has missed, so all are searched again."""
        return self.afresh()

    def describe(self) -> str:
        return self.reason

    def record(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("kind", "cycles", "candidates", "recall")}


def shown(changes: Changes, complete: bool) -> dict[str, Any]:
    """The fields by which users see an update."""
    counts = ", ".join(f"{count:,} {name}" for name, count in changes.counts.items())
    name, recall = ("exact", 1.0) if complete else (changes.old.method, changes.old.recall)
    name = "cells" if name == "exact" and not complete else name
    return {"name": name, "recall": recall, "reason": f"an update of its rows: {counts}"}


@dataclass(frozen=True, eq=False)
class OldParts:
    """The earlier graph's edges. Each file is checked against its checksum as it is read."""

    files: list[StoredFile]
    sizes: np.ndarray
    scratch: Path

    @classmethod
    def of(cls, changes: Changes, scratch: Path) -> "OldParts":
        old = changes.old
        sizes = np.array([part["edges"] for part in old.manifest["parts"]])
        return cls([part_file(old, name) for name in part_names(old)], sizes, scratch)

    def tasks(self, each_edge: float, target: float) -> list[Task]:
        """Small parts share a task, so that a run of updates does not multiply them."""
        return cut(0, self.sizes * each_edge + 1, np.ones_like(self.sizes), target)

    def read(self, task: Task, weights: bool = True) -> Iterator[Edges]:
        for file in self.files[task.begin : task.end]:
            yield from read_edges(file, weights, self.scratch)
