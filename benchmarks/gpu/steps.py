"""Times builds on a GPU. benchmarks/gpu/run.sh runs these steps.

    python -m benchmarks.gpu.steps kernels|reference|builds|joins|hard|steady|lists|near FOLDER

`kernels` times each kernel against the card's peak (kernels.py).
`reference` times the whole process of the complete graph, and `builds` that of every method; each
graph is checked against float64. `joins` times the search alone beside its peers (joins.py).
Those three take the reference job; the others are larger ones (jobs.py). FOLDER keeps the data.
A wrong graph or a run that fails makes this exit with 1; speed is a figure, and never fails.
"""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.datasets import DATASETS, REFERENCE_ROWS, Dataset, synthetic
from benchmarks.gpu import kernels as gpu_kernels
from benchmarks.gpu.jobs import JOBS, Job, runs
from benchmarks.gpu.joins import SEARCHES
from benchmarks.measure import process
from benchmarks.measure.job import GB, Bench, Build
from benchmarks.measure.jobs import GRAPH_RECALL, NSL_HASHES
from benchmarks.measure.machine import machine
from graphbuild.backends import open_backend
from graphbuild.backends.cuda.device import open_gpu
from graphbuild.execute.budget import default_memory
from graphbuild.execute.limits import default_threads
from graphbuild.units import human_bytes

METHODS = {  # Each one's recall target, and its options.
    "exact": (1.0, ""),
    "auto": (GRAPH_RECALL, ""),
    "cells": (GRAPH_RECALL, "--method cells"),
    "lsh": (GRAPH_RECALL, "--method lsh"),
    "by-hand": (1.0, NSL_HASHES),
}


class Result(NamedTuple):
    name: str
    text: str
    run: dict[str, Any]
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


def _settings(step: str) -> Iterator[tuple[str, int, str, Iterable[str]]]:
    """A name, the host's budget, options, and the methods to run with them."""
    ample, on_gpu = default_memory(), "--device cuda"
    yield "GPU", ample, on_gpu, ["exact"] if step == "reference" else METHODS
    yield "CPU", ample, "--device cpu", ["exact"]
    if step == "builds":
        yield "GPU, --memory 2GB", 2 * GB, on_gpu, ["exact"]
    if step == "builds" and find_spec("distributed"):
        yield "a worker for each GPU", ample, f"{on_gpu} --scheduler local", ["exact"]


def builds(step: str, job: Dataset, folder: Path, threads: int) -> Iterator[Result]:
    sizes = set()
    for name, memory, options, methods in _settings(step):
        for method in methods:
            recall, own = METHODS[method]
            build = Build(job, recall, memory, options=f"{own} {options}")
            try:
                run = build.measure(Bench(folder, threads))
            except (RuntimeError, AssertionError) as error:
                yield Result(f"{name}, {method}", "failed", {}, [str(error)])
                continue
            sizes |= {run["edges"]} if method == "exact" else set()
            faults = [f"The complete graphs differ in size: {sorted(sizes)}"] * (len(sizes) > 1)
            text = (
                f"{run['seconds']:.2f} s by {run['method']}, {run['edges']:,} edges, recall "
                f"{run['recall']:.4f}, {human_bytes(run['peak_bytes'])} on the host. "
                f"Stages: {_seconds(run['stage_seconds'])}. "
                f"Kernels, over all threads: {_seconds(run['kernel_seconds'])}"
            )
            yield Result(f"{name}, {method}", text, run, faults)


def _seconds(times: dict[str, float]) -> str:
    return ", ".join(f"{name} {seconds:.1f} s" for name, seconds in times.items())


def joins(step: str, job: Dataset, folder: Path, threads: int) -> Iterator[Result]:
    job.vectors(folder)
    ours = None
    for name in SEARCHES:
        command = [sys.executable, "-m", "benchmarks.gpu.joins", name, folder / f"{job.name}.npy"]
        command += [job.threshold, "--threads", threads]
        try:
            run = json.loads(process.measured(command).stdout)
        except RuntimeError as error:
            yield Result(name, "failed", {}, [str(error)])
            continue
        ours = run if name == "ours" else ours
        if ours and name.startswith("ours") and run["edges"] != ours["edges"]:
            run["fault"] = f"{name} found {run['edges']:,} edges, not {ours['edges']:,}"
        yield _compared(name, run, None if name.startswith("k-means") else ours)


def kernels(folder: Path, rows: int) -> Iterator[Result]:
    for name, run in gpu_kernels.timings(open_gpu(0), folder, rows):
        text = f"{1e3 * run['seconds']:.1f} ms in {run['launches']:,} launches"
        if "peak" in run:
            unit = "TB/s" if run["peak"] == "memory" else "T operations/s"
            text += (
                f", {run['rate'] / 1e12:.4g} {unit}, {run['share']:.0%} of the {run['peak']} peak"
            )
        yield Result(name, text, run, [])


def large(job: Job, folder: Path, threads: int) -> Iterator[Result]:
    ours = None
    for name, run in runs(job, folder, threads):
        yield _compared(name, run, ours := ours or run)


def _compared(name: str, run: dict[str, Any], ours: dict[str, Any] | None) -> Result:
    if "lacks" in run:
        return Result(name, f"not run: {run['lacks']} is not installed", run, [])
    facts = [f"{run['seconds']:.3f} s"]
    if ours:
        facts.append(f"{run['seconds'] / ours['seconds']:.2f}x ours")
    if "edges" in run:
        facts.append(f"{run['edges']:,} edges")
    text = ", ".join(filter(None, [*facts, run["setting"]]))
    return Result(name, text, run, [run["fault"]] if "fault" in run else [])


def record(results: Iterator[Result], where: str, stem: Path) -> list[str]:
    """Appends each result to `stem`.md and `stem`.jsonl as it comes. Returns the faults."""

    def append(suffix: str, line: str) -> None:
        with open(stem.with_suffix(suffix), "a", encoding="utf-8") as file:
            print(line, file=file)

    stem.parent.mkdir(parents=True, exist_ok=True)
    append(".md", f"\n{where}\n")
    print(where, flush=True)
    faults = []
    for result in results:
        line = f"- {result.name}: {result.text}." + "".join(f" FAULT: {f}" for f in result.faults)
        append(".md", line)
        append(".jsonl", json.dumps({"machine": where, **result._asdict()}))
        print(line, flush=True)
        faults += result.faults
    return faults


def main() -> None:
    steps = {"reference": builds, "builds": builds, "joins": joins}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["kernels", *steps, *JOBS])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, help="for a smaller job")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--output", type=Path, help="for STEP.md and STEP.jsonl; FOLDER by default")
    args = parser.parse_args()

    if job := JOBS.get(args.step):
        rows = args.rows or job.rows
        results = large(job._replace(rows=rows), args.folder, args.threads)
    elif args.step == "kernels":
        results = kernels(args.folder, rows := args.rows or gpu_kernels.ROWS)
    else:
        rows = args.rows or REFERENCE_ROWS
        results = steps[args.step](args.step, reference_job(rows), args.folder, args.threads)
    where = f"{rows:,} rows on {open_backend('cuda').name}; {machine(args.threads)}"
    sys.exit(bool(record(results, where, (args.output or args.folder) / args.step)))


if __name__ == "__main__":
    main()
