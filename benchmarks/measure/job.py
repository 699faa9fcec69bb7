"""The kinds of job that are timed: a build, an update, an export and a call of the Python API."""

import hashlib
import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.datasets import Dataset
from benchmarks.measure.exports import EXPORTS
from benchmarks.measure.fingerprint import fingerprint
from benchmarks.measure.process import SHORT_SECONDS, measured, python
from benchmarks.measure.truth import K, TrueLists, TruePairs, Truth
from graphbuild import open_graph

GB = 10**9
RECALL_SLACK = 0.02  # A recall on sampled nodes may be this much below its target by chance.
Run = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    """Where jobs run, and with what."""

    folder: Path  # It keeps the data sets, and holds each job's output for a while.
    threads: int
    version: Path | None = None  # A folder whose graphbuild is run in place of the installed one.
    runs: int | None = None

    def needs_another_run(self, done: list[Run]) -> bool:
        if self.runs or not done:
            return len(done) < (self.runs or 1)
        return len(done) < 3 and done[0]["seconds"] <= SHORT_SECONDS


def require(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


# The jobs and peers that share a truth run one after another, so only the last one is kept.
@lru_cache(1)
def true_edges(data: Dataset, folder: Path) -> Truth:
    return Truth(data.vectors(folder), data.threshold)


@lru_cache(1)
def true_lists(data: Dataset, folder: Path, k: int = K, two_sets: bool = False) -> TrueLists:
    rows = data.vectors(folder)
    return TrueLists(rows[::2], k=k, against=rows[1::2]) if two_sets else TrueLists(rows, k=k)


@lru_cache(1)
def true_pairs(data: Dataset, folder: Path) -> TruePairs:
    return TruePairs(data.vectors(folder), data.threshold)


@dataclass(frozen=True)
class Job(ABC):
    data: Dataset
    recall: float = 1.0
    memory: int = 12 * GB

    @abstractmethod
    def prepare(self, bench: Bench, output: Path) -> list[object]:
        """Does the work that is not timed, beside `output`, and returns the command to time."""

    @abstractmethod
    def check(self, bench: Bench, output: Path) -> Run:
        """Returns figures about the output, and raises AssertionError if it is wrong."""

    def identity(self, output: Path) -> object:
        """A value that every version must agree on, or None if the output is free to differ."""
        return None

    @contextmanager
    def prepared(self, bench: Bench) -> Iterator["Trial"]:
        """Yields the job, ready to run. All that it writes is deleted afterwards."""
        bench.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="output-", dir=bench.folder) as work:
            output = Path(work, "output")
            yield Trial(self.prepare(bench, output), output)

    def measure(self, bench: Bench) -> Run:
        """The fastest run's figures, once the output has passed its check."""
        runs: list[Run] = []
        with self.prepared(bench) as trial:
            while bench.needs_another_run(runs):
                runs.append(trial.run())
            checked = self.check(bench, trial.output)
        peak = max(run["peak_bytes"] for run in runs)
        require(peak <= self.memory, f"the peak memory is {peak:,} bytes, over the budget")
        shape = dict(zip(("rows", "dim"), self.data.vectors(bench.folder).shape, strict=True))
        for run in runs:
            run["seconds"] = run.pop("call_seconds", run["seconds"])
        best = min(runs, key=lambda run: run["seconds"])
        return best | checked | {"peak_bytes": peak, "threshold": self.data.threshold} | shape

    def _command(self, bench: Bench, *words: object) -> list[object]:
        limits = ["--threads", bench.threads, "--memory", self.memory]
        return [*python("graphbuild", bench.version), *words, *limits, "--json"]

    def _require_recall(self, recall: float) -> None:
        least = self.recall - RECALL_SLACK * (self.recall < 1)
        require(recall >= least, f"the recall against float64 is {recall:.6f}")


@dataclass(frozen=True)
class Trial:
    command: list[object]
    output: Path

    def run(self) -> Run:
        """Replaces the output. Returns the time, the memory and the figures that were printed."""
        shutil.rmtree(self.output, ignore_errors=True)
        self.output.unlink(missing_ok=True)
        os.sync()  # The last run's dirty pages are not this run's cost.
        process = measured(self.command)
        printed = json.loads(process.stdout)
        names = "edges method recall stage_seconds kernel_seconds call_seconds"
        figures = {name: printed[name] for name in names.split() if name in printed}
        if forecast := printed.get("forecast"):
            figures["forecast"] = {name: forecast[name] for name in ("edges", "seconds")}
        return figures | {"seconds": process.seconds, "peak_bytes": process.peak_bytes}


@dataclass(frozen=True)
class Build(Job):
    """`graphbuild build` from TFRecord shards, at the data set's threshold or for lists."""

    lists: bool = False
    options: str = ""

    def prepare(self, bench: Bench, output: Path) -> list[object]:
        shards = self.data.shards(bench.folder)
        for shard in shards.iterdir():
            with open(shard, "rb") as file:
                while file.read(1 << 24):
                    pass  # Peers start with their rows in memory, and we from the page cache.
        return self._build(bench, shards, output)

    def check(self, bench: Bench, output: Path) -> Run:
        if self.lists:
            truth = self._true_lists(bench)
            recall = truth.recall(open_graph(output).to_knn()[0][truth.nodes])
        else:
            found = self._true_edges(bench).check(output, bench.threads)
            right = not found["false"] and found["weight_error"] <= 1e-6
            require(right, f"the graph differs from float64: {found}")
            recall = 1 - found["missing"] / max(1, found["true"])
        if "--lsh-splits" not in self.options:  # LSH that is set by hand promises no recall.
            self._require_recall(recall)
        return {"true_recall": recall, "disk_bytes": _size(output)}

    def identity(self, output: Path) -> object:
        return fingerprint(output) if self.recall == 1 else None

    def _build(self, bench: Bench, source: Path, output: Path) -> list[object]:
        words = ["--k", K] if self.lists else ["--threshold", self.data.threshold]
        words += ["--recall", self.recall] if self.recall < 1 else []
        words += ["--device", "cpu", *self.options.split()]
        return self._command(bench, "build", source, "-o", output, *words)

    def _true_edges(self, bench: Bench) -> Truth:
        return true_edges(self.data, bench.folder)

    def _true_lists(self, bench: Bench) -> TrueLists:
        return true_lists(self.data, bench.folder)


@dataclass(frozen=True)
class Update(Build):
    """A build from Parquet, after 1% of the rows were added, 0.5% removed and 0.5% changed."""

    fresh: bool = False  # Builds the same rows without --from.

    def prepare(self, bench: Bench, output: Path) -> list[object]:
        vectors, old = self.data.vectors(bench.folder), output.with_name("old")
        old_ids, new_ids, new_rows = _changes(len(vectors))
        table = output.with_name("rows.parquet")
        if not self.fresh:
            _write_table(table, old_ids, vectors[old_ids])
            measured(self._build(bench, table, old))
        _write_table(table, new_ids, vectors[new_rows])
        return self._build(bench, table, output) + ([] if self.fresh else ["--from", old])

    def _true_edges(self, bench: Bench) -> Truth:
        return Truth(self._new_vectors(bench), self.data.threshold)

    def _true_lists(self, bench: Bench) -> TrueLists:
        return TrueLists(self._new_vectors(bench))

    def _new_vectors(self, bench: Bench) -> np.ndarray:
        vectors = self.data.vectors(bench.folder)
        return vectors[_changes(len(vectors))[2]]


def _changes(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The IDs before a change, the IDs after it, and the row that holds each one's new vector."""
    half = round(count / 200)
    picked = np.random.default_rng(0).permutation(count)[: 5 * half]
    spare, changed, removed, added = np.split(picked, np.arange(1, 4) * half)
    ids, rows = np.arange(count), np.arange(count)
    rows[changed] = spare
    before, after = (np.delete(ids, np.append(spare, absent)) for absent in (added, removed))
    return before, after, rows[after]


def _write_table(path: Path, ids: np.ndarray, vectors: np.ndarray) -> None:
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    table = pa.table({"id": ids, "embedding": column})
    pq.write_table(table, path, 1 << 15, compression="none", use_dictionary=False)


@dataclass(frozen=True)
class Export(Job):
    """A command that reads the data set's stored graph. `name` is one of EXPORTS."""

    name: str = "csr"

    def prepare(self, bench: Bench, output: Path) -> list[object]:
        graph, vectors = output.with_name("graph"), self.data.npy(bench.folder)
        words = ["--threshold", self.data.threshold, "--device", "cpu"]
        measured(self._command(bench, "build", vectors, "-o", graph, *words))
        return self._command(bench, *EXPORTS[self.name].command.split(), graph, "-o", output)

    def check(self, bench: Bench, output: Path) -> Run:
        graph = open_graph(output.with_name("graph"))
        EXPORTS[self.name].check(graph, output)
        return {"edges": graph.num_edges, "disk_bytes": _size(output)}


@dataclass(frozen=True)
class Call(Job):
    """A call of the Python API on an array, which call.py times inside a process of its own."""

    def identity(self, output: Path) -> object:
        values = np.load(output).astype(np.int64)
        return hashlib.sha256(values.tobytes()).hexdigest() if self.recall == 1 else None

    def _call(self, bench: Bench, output: Path, name: str, **settings: object) -> list[object]:
        settings |= {"recall": self.recall, "threads": bench.threads, "memory": self.memory}
        settings |= {"device": "cpu", "progress": False, "scratch": str(output.parent)}
        words = [name, self.data.npy(bench.folder), output, json.dumps(settings)]
        return [*python("benchmarks.measure.call", bench.version), *words]


@dataclass(frozen=True)
class Lists(Call):
    k: int = K
    two_sets: bool = False  # The even rows against the odd ones.

    def prepare(self, bench: Bench, output: Path) -> list[object]:
        return self._call(bench, output, "two_sets" if self.two_sets else "lists", k=self.k)

    def check(self, bench: Bench, output: Path) -> Run:
        truth = true_lists(self.data, bench.folder, self.k, self.two_sets)
        self._require_recall(recall := truth.recall(np.load(output)[truth.nodes]))
        return {"true_recall": recall}


class Dedup(Call):
    def prepare(self, bench: Bench, output: Path) -> list[object]:
        return self._call(bench, output, "dedup", threshold=self.data.threshold)

    def check(self, bench: Bench, output: Path) -> Run:
        found = true_pairs(self.data, bench.folder).check(np.load(output))
        require(not any(found.values()), f"the kept rows differ from float64's: {found}")
        return found


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
