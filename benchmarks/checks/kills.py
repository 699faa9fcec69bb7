"""Stops builds at random moments, runs them again, and compares their edges with an unbroken one's.

    python -m benchmarks.checks.kills [--rows 100000] [--kills 20] [--folder DIR] [--real-disk]

A build is stopped by SIGKILL, by Ctrl-C or by a disk that fills, and resumes with other threads
and memory. By default the full disk is a file size limit of zero, set while the build runs (Linux
only). With --real-disk, a file takes all the free space under --folder instead: give it a small
file system of its own.
"""

import argparse
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.datasets import synthetic
from benchmarks.measure.fingerprint import fingerprint
from benchmarks.measure.markdown import table

METHODS = {
    "exact": ["--method", "exact"],
    "cells": ["--method", "cells", "--recall", "0.99"],
    "lsh": ["--method", "lsh", "--recall", "0.99"],
    "lsh by hand": ["--lsh-splits", "16", "--lsh-rounds", "4"],
    "capped": ["--max-neighbors", "20"],
}
FIRST = ["--threads", "2", "--memory", "2GB"]
RESUMED = ["--threads", "1", "--memory", "600MB"]
PROGRAM = [sys.executable, "-B", "-m", "graphbuild"]

Process = subprocess.Popen[str]


def require(condition: bool, promise: str) -> None:
    if not condition:
        raise AssertionError(promise)


@dataclass
class Job:
    """One method's build, with the edges and the duration of an unbroken run."""

    folder: Path
    method: str

    def __post_init__(self) -> None:
        self.output = self.folder / "graph"
        process = self._start(FIRST)
        started = time.monotonic()
        self._finish(process)
        self.seconds, self.edges = time.monotonic() - started, fingerprint(self.output)
        require(self.edges[0] > 0, "the graph has edges to compare")
        shutil.rmtree(self.output)

    def trial(self, stop: Callable[[Process], None], share: float) -> tuple[int, int] | None:
        """The tasks that were resumed, and all tasks; or None if the build ended too soon."""
        process = self._start(FIRST)
        time.sleep(share * self.seconds)
        stop(process)
        _, messages = process.communicate()
        (self.folder / "ballast").unlink(missing_ok=True)
        if process.returncode > 0:
            require("Traceback" not in messages, f"it stops with a plain message:\n{messages}")
        whole = (self.output / "manifest.json").exists()
        if whole:
            require(fingerprint(self.output) == self.edges, "a graph with a manifest is whole")
        counts = None
        if not whole or (self.output / "_work").exists():
            records = self.output.glob("_work/*/*.parts/*.json")
            finished = sum(path.read_bytes().endswith(b"}\n") for path in records)
            result = self._finish(self._start(RESUMED))
            counts = result["tasks_resumed"], result["tasks"]
            require(counts[0] >= finished, f"all {finished} finished tasks are kept")
        require(fingerprint(self.output) == self.edges, "the edges are an unbroken build's")
        verified = subprocess.run([*PROGRAM, "verify", self.output], capture_output=True, text=True)
        require(verified.returncode == 0, f"the graph passes `verify`:\n{verified.stderr}")
        names = {*os.listdir(self.output), *os.listdir(self.folder)} - {"graph", "vectors.npy"}
        require(
            names == {"edges", "fingerprints.bin", "manifest.json", "nodes.parquet"},
            f"no litter: {names}",
        )
        shutil.rmtree(self.output)
        return counts

    def _start(self, resources: list[str]) -> Process:
        """Returns once the build has touched the output, as there is nothing to test before."""
        words = ["build", "vectors.npy", "-o", "graph", "--threshold", "0.95", "--json"]
        process = subprocess.Popen(
            [*PROGRAM, *words, "--no-disk-check", *METHODS[self.method], *resources],
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        while process.poll() is None and not self.output.exists():
            time.sleep(0.002)
        return process

    def _finish(self, process: Process) -> dict[str, int]:
        result, messages = process.communicate()
        require(process.returncode == 0, f"the build finishes:\n{messages}")
        return json.loads(result)


def forbid_writing(process: Process) -> None:
    with suppress(ProcessLookupError):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))


def fill_disk(folder: Path, process: Process) -> None:
    """Pauses the build meanwhile, so that the disk is full from this moment of its work."""
    process.send_signal(signal.SIGSTOP)
    with suppress(OSError), open(folder / "ballast", "wb", buffering=0) as ballast:
        while ballast.write(bytes(1 << 20)):
            pass
    process.send_signal(signal.SIGCONT)


def trials(
    folder: Path, rows: int, methods: list[str], stops: list[str], real_disk: bool, seed: int
) -> Iterator[list[str]]:
    """Yields a line for each trial, and raises AssertionError at the first broken promise."""
    how: dict[str, Callable[[Process], None]] = {
        "kill -9": Process.kill,
        "Ctrl-C": lambda process: process.send_signal(signal.SIGINT),
        "full disk": (lambda process: fill_disk(folder, process)) if real_disk else forbid_writing,
    }
    np.save(folder / "vectors.npy", synthetic.embeddings(synthetic.RECIPES["dense"], rows))
    jobs, rng = [Job(folder, method) for method in methods], random.Random(seed)
    for number, stop in enumerate(stops):
        job, share = jobs[number % len(jobs)], rng.random()
        while (counts := job.trial(how[stop], share)) is None:
            require(share > 1e-3, f"{stop} stops a build")
            share *= rng.uniform(0.5, 1)
        yield [stop, job.method, f"{share:.0%}", "{} of {}".format(*counts), f"{job.edges[0]:,}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--interrupts", type=int, default=5)
    parser.add_argument("--full-disks", type=int, default=5)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--real-disk", action="store_true")
    args = parser.parse_args()
    if args.real_disk and (not args.folder or shutil.disk_usage(args.folder).total > 8 << 30):
        parser.error("--real-disk fills the file system of --folder, which must be under 8 GiB")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    stops = ["kill -9"] * args.kills + ["Ctrl-C"] * args.interrupts
    stops += ["full disk"] * args.full_disks
    print(table(["Stopped by", "Method", "At", "Tasks resumed", "Edges"], []))
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name).absolute()
        for line in trials(folder, args.rows, args.methods, stops, args.real_disk, args.seed):
            print(f"| {' | '.join(line)} |", flush=True)
    print(f"\nAll {len(stops)} builds resumed to the edges of an unbroken one.")


if __name__ == "__main__":
    main()
