"""The reference job on a GPU. benchmarks/gpu.sh runs both steps.

    python -m benchmarks.gpu builds|joins FOLDER

`builds` times the whole process with every method, and checks each graph against float64. `joins`
times the search alone beside its peers (gpu_joins.py). FOLDER keeps the data. A wrong graph or a
run that fails makes this exit with 1; speed is a figure, and never fails.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import compare, process, synthetic
from benchmarks.datasets import DATASETS, REFERENCE_ROWS, Dataset
from benchmarks.figures import table
from benchmarks.gpu_joins import SEARCHES
from benchmarks.machine import machine
from benchmarks.truth import Truth
from graphbuild.backends import open_backend
from graphbuild.budget import default_memory
from graphbuild.limits import default_threads
from graphbuild.units import human_bytes

METHODS = ("exact", "auto", "cells", "lsh", "by-hand")
SMALL_BUDGET = "2GB"


class Outcome(NamedTuple):
    runs: dict[str, Any]
    table: str
    faults: list[str]


def reference_job(rows: int) -> Dataset:
    dense = DATASETS["dense"]
    if rows == REFERENCE_ROWS:
        return dense
    shards = max(1, dense.shard_count * rows // REFERENCE_ROWS)
    recipe = synthetic.RECIPES["dense"]
    return Dataset(
        f"dense-{rows}", lambda: synthetic.embeddings(recipe, rows), dense.threshold, shards
    )


def _settings() -> Iterator[tuple[str, Any, tuple[str, ...], tuple[str, ...]]]:
    """A name, the host's budget, options, and the methods to run with them."""
    ample, on_gpu = default_memory(), ("--device", "cuda")
    yield "GPU", ample, on_gpu, METHODS
    yield f"GPU, --memory {SMALL_BUDGET}", SMALL_BUDGET, on_gpu, ("exact",)
    if find_spec("distributed"):
        yield "a worker for each GPU", ample, (*on_gpu, "--scheduler", "local"), ("exact",)
    yield "CPU", ample, ("--device", "cpu"), ("exact",)


def builds(job: Dataset, folder: Path, threads: int) -> Outcome:
    shards, truth = job.shards(folder), Truth(job.vectors(folder), job.threshold)
    sets: dict[str, Any] = {}
    faults = []
    for name, memory, options, methods in _settings():
        runs = sets[name] = {}
        for method in methods:
            args = argparse.Namespace(threads=threads, memory=memory)
            try:
                runs[method] = compare.run_ours(method, shards, truth, args, *options)
                print(f"{name}, {method}: {runs[method]['seconds']:.2f} s", file=sys.stderr)
            except RuntimeError as error:
                faults.append(str(error))
        faults += compare.faults({"memory": memory, "sets": {name: {"runs": runs}}})
    counts = {name: runs["exact"]["edges"] for name, runs in sets.items() if "exact" in runs}
    if len(set(counts.values())) > 1:
        faults.append(f"The complete graphs differ in size: {counts}")

    head = "Device", "Asked", "Method", "Time", "Edges", "Recall", "Host peak", "Stages"
    lines = [
        (
            name,
            method,
            run["method"],
            f"{run['seconds']:.2f} s",
            f"{run['edges']:,}",
            f"{run['recall']:.4f}",
            human_bytes(run["peak_bytes"]),
            ", ".join(f"{stage} {time:.1f}" for stage, time in run["stage_seconds"].items()),
        )
        for name, runs in sets.items()
        for method, run in runs.items()
    ]
    return Outcome(sets, table(head, lines), faults)


def joins(job: Dataset, folder: Path, threads: int) -> Outcome:
    job.vectors(folder)
    runs, faults = {}, []
    for name in SEARCHES:
        command = [sys.executable, "-m", "benchmarks.gpu_joins", name, folder / f"{job.name}.npy"]
        command += [job.threshold, "--threads", threads]
        try:
            runs[name] = json.loads(process.measured(command).stdout)
            print(f"{name}: {runs[name]}", file=sys.stderr)
        except RuntimeError as error:
            faults.append(str(error))
    counts = {name: run["edges"] for name, run in runs.items() if name.startswith("ours")}
    if len(set(counts.values())) > 1:
        faults.append(f"The joins found different numbers of edges: {counts}")

    def line(name: str, run: dict[str, Any]) -> tuple[str, ...]:
        if "lacks" in run:
            return name, "", "", "", f"not run: {run['lacks']} is not installed"
        compared = "ours" in runs and not name.startswith("k-means")
        ratio = f"{run['seconds'] / runs['ours']['seconds']:.2f}x" if compared else ""
        edges = f"{run['edges']:,}" if "edges" in run else ""
        return name, f"{run['seconds']:.3f} s", ratio, edges, run["setting"]

    head = "Search", "Time", "Over ours", "Edges", "Setting"
    return Outcome(runs, table(head, [line(*item) for item in runs.items()]), faults)


def main() -> None:
    steps = {"builds": builds, "joins": joins}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=steps)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=REFERENCE_ROWS)
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--output", type=Path, help="for STEP.md and STEP.json; FOLDER by default")
    args = parser.parse_args()

    where = f"{args.rows:,} rows on {open_backend('cuda').name}; {machine(args.threads)}"
    outcome = steps[args.step](reference_job(args.rows), args.folder, args.threads)
    page, output = f"{where}\n\n{outcome.table}\n", args.output or args.folder
    output.mkdir(parents=True, exist_ok=True)
    (output / f"{args.step}.md").write_text(page, encoding="utf-8")
    saved = {"machine": where, "runs": outcome.runs, "faults": outcome.faults}
    (output / f"{args.step}.json").write_text(json.dumps(saved, indent=1) + "\n")
    print(page)
    sys.exit("\n".join(outcome.faults) or 0)


if __name__ == "__main__":
    main()
