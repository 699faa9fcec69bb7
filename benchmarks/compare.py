"""graphbuild beside Faiss, NumPy, NSL and its own first release, on the same data and threads.

    python -m benchmarks.compare FOLDER
    python -m benchmarks.compare FOLDER --sets fashion --columns exact numpy --update
    pip install --no-deps --target DIR git+file://$PWD@840b4c5    # then add --release DIR

FOLDER keeps the data sets, and needs about 25 GB. Our time is the whole process, from TFRecord
shards to a finished graph. A peer's is its index and search (see benchmarks/peers.py). Every
graph is checked against float64. A wrong edge, a missed recall, a broken budget or a failed run
makes this exit with 1, once the rest has run.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import compare_page, process, record
from benchmarks.datasets import DATASETS, Dataset, write_shards
from benchmarks.peers import PEERS, RECALL
from benchmarks.truth import Truth
from graphbuild.config import memory_bytes

CAP = 10
OURS: dict[str, tuple[object, ...]] = {
    "exact": (),
    "auto": ("--recall", RECALL),
    "cells": ("--recall", RECALL, "--method", "cells"),
    "lsh": ("--recall", RECALL, "--method", "lsh"),
    "lsh-0.9": ("--recall", 0.9, "--method", "lsh"),
    "by-hand": ("--lsh-splits", 32, "--lsh-rounds", 20, "--seed", 0),
    "capped": ("--max-neighbors", CAP),
}
RELEASED = {"release-exact": "exact", "release-auto": "auto"}
COLUMNS = [*PEERS, "plan", "release-exact", "exact", "release-auto", *list(OURS)[1:]]
REFERENCE_ONLY = ("by-hand", "capped")  # Unless --columns names them.
KEPT = (
    "seconds cpu_seconds peak_bytes bytes edges method recall recall_low recall_high "
    "candidates stage_seconds kernel_seconds"
)
NSL_ROWS = 40_000
Run = dict[str, Any]


def peer_environment(threads: int) -> dict[str, str]:
    """Some images pin OpenBLAS to an old processor, which would slow the peers several times."""
    env = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return env | dict.fromkeys(limits, str(threads))


def _options(threshold: float, args: argparse.Namespace) -> tuple[object, ...]:
    return "--threshold", threshold, "--threads", args.threads, "--memory", args.memory


def _scalars(forecast: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in forecast.items() if np.isscalar(value)}


def run_ours(
    column: str, shards: Path, truth: Truth, args: argparse.Namespace, *more: object
) -> Run:
    options = (*_options(truth.threshold, args), *OURS[column], *more)
    with process.built(shards, *options) as (built, graph):
        check = truth.check(graph, args.threads, CAP if column == "capped" else None)
    return {key: built[key] for key in KEPT.split()} | {
        "disk_bytes": built["bytes"] + built["nodes_file"]["bytes"],
        "plan": {key: built["plan"][key] for key in ("family", "code_width", "fine_width")},
        "target": built["settings"]["recall"],
        "forecast": _scalars(built["forecast"]),
        "check": check,
    }


def run_release(column: str, shards: Path, threshold: float, args: argparse.Namespace) -> Run:
    options = (*_options(threshold, args), *OURS[RELEASED[column]])
    with process.built(shards, *options, release=args.release) as (built, _):
        return {key: built[key] for key in ("seconds", "edges", "method", "graphbuild_version")}


def run_plan(shards: Path, threshold: float, args: argparse.Namespace) -> Run:
    run = process.graphbuild("plan", shards, *_options(threshold, args), "--scratch", args.folder)
    return {"forecast": _scalars(run.pop("printed")), **run}


def run_peer(peer: str, vectors: Path, threshold: float, args: argparse.Namespace) -> Run:
    command = [sys.executable, "-m", "benchmarks.peers", peer, vectors, threshold]
    options = ["--threads", args.threads, "--seconds", args.peer_seconds]
    return json.loads(process.measured([*command, *options], peer_environment(args.threads)).stdout)


def run_set(dataset: Dataset, args: argparse.Namespace) -> Iterator[tuple[str, Run | RuntimeError]]:
    shards, threshold = dataset.shards(args.folder), dataset.threshold
    truth = cache(lambda: Truth(dataset.vectors(args.folder), threshold))
    usual = [c for c in COLUMNS if dataset.name == "dense" or c not in REFERENCE_ONLY]
    for column in args.columns or [c for c in usual if args.release or c not in RELEASED]:
        try:
            if column in PEERS:
                yield column, run_peer(column, dataset.npy(args.folder), threshold, args)
            elif column in RELEASED:
                yield column, run_release(column, shards, threshold, args)
            elif column == "plan":
                yield column, run_plan(shards, threshold, args)
            else:
                yield column, run_ours(column, shards, truth(), args)
        except RuntimeError as error:
            yield column, error


def run_nsl(args: argparse.Namespace) -> dict[str, Any]:
    """NSL cannot finish a whole set, and does not scale simply, so both sides get the same rows."""
    dataset = DATASETS["dense"]
    vectors = dataset.vectors(args.folder)[:NSL_ROWS]
    truth = Truth(vectors, dataset.threshold)
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        shards, tsv = Path(scratch, "shards"), Path(scratch, "graph.tsv")
        write_shards(vectors, shards, 16)
        runs = {column: run_ours(column, shards, truth, args) for column in ("exact", "by-hand")}
        command = [args.nsl_python, "-m", "benchmarks.peer_nsl", shards, tsv, dataset.threshold]
        run = process.measured(command, peer_environment(args.threads))
    runs["nsl"] = json.loads(run.stdout.splitlines()[-1]) | {"peak_bytes": run.peak_bytes}
    return {"rows": len(vectors), "threshold": dataset.threshold, "runs": runs}


def faults(results: dict[str, Any]) -> Iterator[str]:
    """The broken promises. Speed is a figure, not a promise."""
    for name, entry in results["sets"].items():
        for column, run in entry["runs"].items():
            if column not in OURS:
                continue
            check, recall = run["check"], compare_page.true_recall(column, entry["runs"])
            lost = check["missing"] and run["recall_low"] == 1
            if lost or check["false"] or not check["weight_error"] <= 1e-6:
                yield f"{name} {column} differs from float64: {check}"
            if recall is not None and recall < run["target"] < 1:
                yield f"{name} {column} has a true recall of {recall:.5f}"
            if run["peak_bytes"] > memory_bytes(results["memory"]):
                yield f"{name} {column} peaks at {run['peak_bytes']:,} bytes"


def main() -> None:
    parser = record.parser(__doc__)
    parser.add_argument("--sets", nargs="*", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--columns", nargs="+", choices=COLUMNS)
    parser.add_argument("--peer-seconds", type=float, default=3, help="of timed work for each")
    parser.add_argument("--release", type=Path, help="a folder with an earlier version in it")
    parser.add_argument("--nsl-python", help="an interpreter that has neural-structured-learning")
    args, started = parser.parse_args(), time.monotonic()

    results = record.start("compare", args)
    results.setdefault("sets", {})
    failures = []
    for dataset in map(DATASETS.__getitem__, args.sets):
        rows, dim = dataset.vectors(args.folder).shape
        fresh = {"rows": rows, "dim": dim, "threshold": dataset.threshold, "runs": {}}
        runs = results["sets"].setdefault(dataset.name, fresh)["runs"]
        for column, run in run_set(dataset, args):
            runs.pop(column, None)
            if isinstance(run, RuntimeError):
                failures.append(outcome := str(run))
            else:
                runs[column], outcome = run, f"{run['seconds']:.1f} s"
            clock = time.monotonic() - started
            print(f"[{clock:4.0f} s] {dataset.name} {column}: {outcome}", file=sys.stderr)
            record.save("compare", args, results, compare_page.markdown)
    if args.nsl_python:
        results["nsl"] = run_nsl(args)
    record.save("compare", args, results, compare_page.markdown)
    compare_page.plot(results, args.output / "compare.svg")
    print(compare_page.markdown(results))
    sys.exit("\n".join([*failures, *faults(results)]) or 0)


if __name__ == "__main__":
    main()
