"""Compares this checkout's time and edges with an earlier release's, on each of our own jobs.

    pip install --no-deps --target RELEASE git+file://$PWD@COMMIT
    python -m benchmarks.release FOLDER RELEASE
    python -m benchmarks.release FOLDER RELEASE --only graphs/fashion/recall --runs 5

The two take turns as whole processes of this interpreter, and the best run of each counts. A job
with no recall target must give the same edges in both. If one does not, or if a run fails, this
exits with 1 once the rest has run. Speed is a figure, and never fails.
"""

import argparse
import compileall
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.datasets import DATASETS, Dataset
from benchmarks.measure.job import Bench, Job, Run
from benchmarks.measure.jobs import published_jobs, rule_jobs
from benchmarks.measure.machine import core_count, machine
from benchmarks.measure.markdown import table, table_row
from benchmarks.measure.process import CHECKOUT, measured, python

SLOWER = 1.05  # A ratio above this is marked, to be repeated with more runs.
HEAD = ("Job", "Release", "Checkout", "Ratio", "Ratio of the call alone", "Edges", "Runs")


class Comparison(NamedTuple):
    release: list[Run]
    checkout: list[Run]
    same_edges: bool | None  # None for a job whose output is free to differ.

    def best(self, figure: str) -> tuple[float, float]:
        return min(r[figure] for r in self.release), min(r[figure] for r in self.checkout)

    def ratio(self, figure: str) -> str:
        if figure not in self.checkout[0]:
            return ""
        old, new = self.best(figure)
        return f"{new / old:.3f}" + " SLOWER" * (new > SLOWER * old)

    def cells(self) -> list[object]:
        times = [f"{seconds:.2f} s" for seconds in self.best("seconds")]
        edges = {None: "", True: "same", False: "DIFFERENT"}[self.same_edges]
        return [*times, self.ratio("seconds"), self.ratio("call_seconds"), edges, len(self.release)]


def compare(job: Job, release: Bench, checkout: Bench) -> Comparison:
    old_runs: list[Run] = []
    new_runs: list[Run] = []
    with job.prepared(release) as old, job.prepared(checkout) as new:
        while release.needs_another_run(old_runs):
            old_runs.append(old.run())
            new_runs.append(new.run())
        wanted, found = job.identity(old.output), job.identity(new.output)
    return Comparison(old_runs, new_runs, None if wanted is None else found == wanted)


def compiled_version(folder: Path) -> str:
    """Compiles a folder's graphbuild to bytecode, and returns what it prints for --version."""
    if not (folder / "graphbuild/__init__.py").exists():
        sys.exit(f"{folder} has no graphbuild. Install one with pip's --no-deps --target.")
    compileall.compile_dir(folder / "graphbuild", quiet=1)
    return measured([*python("graphbuild", folder), "--version"]).stdout.strip()


def main(words: list[str], sets: Mapping[str, Dataset] = DATASETS) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.release",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=Path, help="keeps the data sets")
    add("release", type=Path, help="the folder into which the release was installed")
    add("--only", nargs="+", metavar="NAME", help="jobs, or their names' starts, such as lists/")
    add("--runs", type=int, help="of each job (default: 1 if it takes over 8 s, else 3)")
    add("--threads", type=int, default=core_count())
    args = parser.parse_args(words)
    jobs = published_jobs(sets) | rule_jobs(sets)
    for start in args.only or ():
        if not any(name.startswith(start) for name in jobs):
            parser.error(f"no job's name starts with {start}. The jobs are: {', '.join(jobs)}")

    release = Bench(args.folder, args.threads, args.release, args.runs)
    print(machine(args.threads))
    for label, folder in (("Release", args.release), ("Checkout", CHECKOUT)):
        print(f"{label}: {compiled_version(folder)} in {folder}")
    print("\n" + table(HEAD, []), flush=True)
    failed = False
    for name in [name for name in jobs if name.startswith(tuple(args.only or [""]))]:
        try:
            comparison = compare(jobs[name], release, replace(release, version=CHECKOUT))
        except RuntimeError as error:
            failed = True
            print(f"{name} FAILED: {error}", flush=True)
        else:
            failed |= comparison.same_edges is False
            print(table_row([name, *comparison.cells()]), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
