"""Runs the tasks that no earlier run has finished, and reads back the edges that tasks wrote."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from graphbuild.backends.protocol import SCORED
from graphbuild.backends.resources import Resources
from graphbuild.execute.threads import Threads
from graphbuild.graph.decoding import read_edges
from graphbuild.graph.edges import Edges, turned
from graphbuild.graph.parts import Done, Parts
from graphbuild.graph.reader import StoredGraph, part_file, part_names
from graphbuild.metrics.base import Metric
from graphbuild.progress import Progress, log
from graphbuild.search.tasks import Produce, Tally, Task, cut
from graphbuild.storage.checksums import StoredFile

Result = TypeVar("Result")
# Each progress bar's label, with its stage among the manifest's times.
STAGES = {"Joining": "join", "Ranking": "neighbors", "Joining locally": "local_join"}
STAGES |= {"Searching leaves": "leaves", "Comparing codes": "leaves"}
STAGES |= {"Carrying over": "carry", "Merging": "merge", "Trimming": "merge"}


@dataclass(frozen=True, eq=False)
class EdgeFiles:
    """Stored edges, read with scores for weights. Each file is checked as it is read."""

    files: list[StoredFile]
    sizes: np.ndarray  # Each file's edges.
    metric: Metric
    scratch: Path

    @classmethod
    def of_graph(cls, graph: StoredGraph, metric: Metric, scratch: Path) -> "EdgeFiles":
        sizes = np.array([part["edges"] for part in graph.manifest["parts"]], np.int64)
        return cls([part_file(graph, name) for name in part_names(graph)], sizes, metric, scratch)

    @property
    def count(self) -> int:
        return int(self.sizes.sum())

    @property
    def key(self) -> str:
        return repr([file.crc32c for file in self.files])

    def tasks(self, each_edge: float = 1.0, target: float = 1.0) -> list[Task]:
        """By default one for each file. With a higher target, small files share a task."""
        return cut(0, self.sizes * each_edge + 1, np.ones_like(self.sizes), target)

    def read(self, task: Task, weights: bool = True) -> Iterator[Edges]:
        for file in self.files[task.begin : task.end]:
            yield from (turned(e, self.metric) for e in read_edges(file, weights, self.scratch))

    def map(self, label: str, run: Callable[[Task], Result], threads: Threads) -> list[Result]:
        with Progress(label, len(self.files)) as progress:
            return threads.map(run, self.tasks(), progress)


class Runner:
    """Each call of `run` is a step. A resume takes the same steps, and skips finished tasks."""

    def __init__(self, parts: Parts, metric: Metric, resources: Resources) -> None:
        self.parts, self.metric, self.resources = parts, metric, resources
        self.kernel_seconds: Counter[str] = Counter()  # Of this run.
        self._finished, self._step = parts.finished(), 0
        self._all: dict[str, Done] = {}

    def run(self, label: str, produce: Produce, tasks: Sequence[Task], key: str) -> dict[str, Done]:
        """Writes each task's edges, and returns its record by name. `produce` is picklable."""
        step, self._step = f"{self._step:02d}-", self._step + 1
        digest = hashlib.sha256(repr((label, key, [task.name for task in tasks])).encode())
        prefix = f"{step}{digest.hexdigest()[:12]}-"
        done = {name: own for name, own in self._finished.items() if name.startswith(prefix)}
        if stale := {name for name in self._finished if name.startswith(step)} - done.keys():
            log.warning("This run cuts the work into other tasks than the last run. Redoing it.")
            self.parts.discard(stale)
        waiting = [task for task in tasks if prefix + task.name not in done]
        costs = [task.cost + 1 for task in waiting]
        write = partial(_write, produce, self.metric, self.parts, prefix)
        with self.resources.clock(STAGES[label]), Progress(label, sum(costs)) as progress:
            progress.advance(0, sum(record.edges for record in done.values()))
            for record in self.resources.executor.map(write, waiting, progress, costs):
                done[record.task] = record
                self.kernel_seconds.update({k: v for k, v in record.tally.items() if k != SCORED})
        self._all |= done
        return done

    def adopt(self, old: EdgeFiles) -> dict[str, Done]:
        """A step that takes over an earlier graph's parts. They come first, in their own order."""
        step, self._step = f"{self._step:02d}-", self._step + 1
        files = [own for own in zip(old.files, old.sizes.tolist(), strict=True) if own[1]]

        def adopt(number: int) -> Done:
            return self.parts.adopt(f"{step}old-{number:09d}", *files[number])

        sizes = [file.bytes for file, _ in files]
        with self.resources.clock("carry"), Progress("Checking parts", sum(sizes)) as progress:
            found = self.resources.threads.map(adopt, range(len(files)), progress, sizes)
        return {done.task: done for done in found}

    def files(self, done: dict[str, Done]) -> EdgeFiles:
        parts = [part for name in sorted(done) for part in done[name].files]
        sizes = np.array([part.edges for part in parts], np.int64)
        return EdgeFiles([*map(self.parts.stored, parts)], sizes, self.metric, self.parts.scratch)

    def counts(self) -> dict[str, int]:
        """The graph's tasks, those that an earlier run had finished, and the pairs scored."""
        scored = round(sum(done.tally.get(SCORED, 0) for done in self._all.values()))
        resumed = len(self._all.keys() & self._finished.keys())
        return {"tasks": len(self._all), "tasks_resumed": resumed, "candidates": scored}


def _write(produce: Produce, metric: Metric, parts: Parts, prefix: str, task: Task) -> Done:
    tally: Tally = {}
    weighed = map(partial(turned, metric=metric), produce(task, tally))
    return parts.write(prefix + task.name, weighed, tally)
