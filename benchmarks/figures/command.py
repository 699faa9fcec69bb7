"""Measures every published CPU figure, and rewrites the pages that show them.

Results are kept in docs/performance.json as they come, and only those that it lacks are measured.
So the same command carries on after a stop. A wrong graph or a failed run gives no figure, and
makes this exit with 1 once the rest has run.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.datasets import DATASETS, Dataset
from benchmarks.figures import page
from benchmarks.figures.measurements import APART, SECTIONS, measurements, section_of
from benchmarks.measure.job import Bench, Run
from benchmarks.measure.machine import core_count, machine
from benchmarks.measure.process import CHECKOUT


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.figures", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="keeps the data sets, and needs 30 GB")
    add("--only", nargs="+", default=[], choices=SECTIONS, help="measure these sections again")
    add("--fresh", action="store_true", help="discard all earlier results")
    add("--threads", type=int, default=core_count())
    add("--runs", type=int, help="of each job of ours (default: 3 if it is short, else 1)")
    add("--peer-seconds", type=float, default=2, help="from which a peer's search is scaled")
    add("--nsl-python", help="an interpreter that has neural-structured-learning")
    add("--checkout", type=Path, default=CHECKOUT, help="the folder with README.md and docs/")
    return parser.parse_args(words)


def main(words: list[str], sets: Mapping[str, Dataset] = DATASETS) -> int:
    args = parse(words)
    saved = args.checkout / "docs/performance.json"
    results: dict[str, Any] = {"machine": machine(args.threads), "runs": {}}
    if saved.exists() and not args.fresh:
        earlier = json.loads(saved.read_text())
        if earlier["machine"] != results["machine"] and not APART.issuperset(args.only or SECTIONS):
            sys.exit(f"{saved} was measured on {earlier['machine']}. Start again with --fresh.")
        runs, results["machine"] = earlier["runs"], earlier["machine"]
        results["runs"] = {name: runs[name] for name in runs if section_of(name) not in args.only}

    def save() -> None:
        partial = saved.with_suffix(".partial")
        partial.write_text(json.dumps(results, indent=1) + "\n")
        partial.replace(saved)

    bench = Bench(args.folder, args.threads, runs=args.runs)
    every = measurements(sets, bench, args.peer_seconds, args.nsl_python, results["runs"])
    wanted = {name: every[name] for name in every if section_of(name) in (args.only or SECTIONS)}
    save()
    failed = measure_missing(wanted, results["runs"], save)
    page.publish(results, args.checkout)
    if failed:
        print(f"Failed: {', '.join(failed)}. The same command tries again.", file=sys.stderr)
    return int(bool(failed))


def measure_missing(
    wanted: Mapping[str, Callable[[], Run]], runs: dict[str, Run], save: Callable[[], None]
) -> list[str]:
    """Adds each missing result to `runs` and saves it. Returns the names of those that failed."""
    started, failed = time.monotonic(), []
    for name in [name for name in wanted if name not in runs]:
        try:
            runs[name] = wanted[name]()
        except Exception as error:
            failed.append(name)
            outcome = f"FAILED: {error!r}".replace("\\n", "\n")
        else:
            outcome = f"{runs[name]['seconds']:.2f} s"
            save()
        print(f"[{time.monotonic() - started:4.0f} s] {name}: {outcome}", file=sys.stderr)
    return failed
