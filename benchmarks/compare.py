"""graphbuild beside Faiss, NumPy and NSL, on the same data with the same threads.

    python -m benchmarks.compare FOLDER
    python -m benchmarks.compare FOLDER --sets fashion --columns exact numpy --update

FOLDER keeps the data sets, and needs about 12 GB. Our time is the whole process, from TFRecord
shards to a finished graph. A peer's is its search alone (see benchmarks/peers.py). Every graph is
checked against float64, and a wrong edge makes this exit with 1.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from graphbuild.budget import default_threads

from benchmarks import compare_page, process
from benchmarks.datasets import DATASETS, Dataset, write_shards
from benchmarks.machine import machine
from benchmarks.peers import PEERS, RECALL
from benchmarks.truth import Truth

OURS: dict[str, tuple[object, ...]] = {
    "exact": (),
    "auto": ("--recall", RECALL),
    "cells": ("--recall", RECALL, "--method", "cells"),
    "lsh": ("--recall", RECALL, "--method", "lsh"),
    "by-hand": ("--lsh-splits", 32, "--lsh-rounds", 20, "--seed", 0),
}
DEFAULT_COLUMNS = ["exact", "auto", "cells", "lsh", *PEERS]
KEPT = "seconds peak_bytes bytes edges method recall recall_low stage_seconds kernel_seconds"
NSL_ROWS = 40_000


def peer_environment(threads: int) -> dict[str, str]:
    """Some images pin OpenBLAS to an old processor, which would slow the peers several times."""
    env = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return env | dict.fromkeys(limits, str(threads))


def run_ours(
    column: str, shards: Path, threshold: float, truth: Truth, args: argparse.Namespace
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        graph = Path(scratch, "graph")
        resources = ("--threads", args.threads, "--memory", args.memory, "--device", "cpu")
        built = process.build(shards, graph, threshold, *resources, *OURS[column])
        check = truth.check(graph, args.threads)
    forecast = {key: value for key, value in built["forecast"].items() if np.isscalar(value)}
    return {key: built[key] for key in KEPT.split()} | {"forecast": forecast, "check": check}


def run_peer(peer: str, vectors: Path, threshold: float, args: argparse.Namespace) -> Any:
    command = [sys.executable, "-m", "benchmarks.peers", peer, vectors, threshold]
    options = ["--threads", args.threads, "--seconds", args.peer_seconds]
    return json.loads(process.measured([*command, *options], peer_environment(args.threads)).stdout)


def run_set(dataset: Dataset, args: argparse.Namespace) -> dict[str, Any]:
    vectors, shards = dataset.vectors(args.folder), dataset.shards(args.folder)
    threshold, runs = dataset.threshold, {}
    truth = Truth(vectors, threshold) if OURS.keys() & args.columns else None
    for column in args.columns:
        if truth and column in OURS:
            warm(shards)
            runs[column] = run_ours(column, shards, threshold, truth, args)
        else:
            runs[column] = run_peer(column, args.folder / f"{dataset.name}.npy", threshold, args)
        print(f"{dataset.name} {column}: {runs[column]['seconds']:.1f} s", file=sys.stderr)
    return {"rows": len(vectors), "dim": vectors.shape[1], "threshold": threshold, "runs": runs}


def warm(shards: Path) -> None:
    """The peers start with their rows in memory, and we with the shards in the page cache."""
    for shard in shards.iterdir():
        shard.read_bytes()


def run_nsl(args: argparse.Namespace) -> dict[str, Any]:
    """NSL cannot finish a whole set, and does not scale simply, so both sides get the same rows."""
    dataset = DATASETS["dense"]
    vectors = dataset.vectors(args.folder)[:NSL_ROWS]
    truth = Truth(vectors, dataset.threshold)
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        shards, tsv = Path(scratch, "shards"), Path(scratch, "graph.tsv")
        write_shards(vectors, shards, 16)
        runs = {
            c: run_ours(c, shards, dataset.threshold, truth, args) for c in ("exact", "by-hand")
        }
        command = [args.nsl_python, "-m", "benchmarks.peer_nsl", shards, tsv, dataset.threshold]
        run = process.measured(command, peer_environment(args.threads))
    runs["nsl"] = json.loads(run.stdout.splitlines()[-1]) | {"peak_bytes": run.peak_bytes}
    return {"rows": len(vectors), "threshold": dataset.threshold, "runs": runs}


def faults(results: dict[str, Any]) -> list[str]:
    return [
        f"{name} {column} differs from float64: {check}"
        for name, entry in results["sets"].items()
        for column, run in entry["runs"].items()
        if (check := run.get("check"))
        if check["false"]
        or not check["weight_error"] <= 1e-6
        or (check["missing"] and run["recall_low"] == 1)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="*", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--columns", nargs="+", choices=[*OURS, *PEERS], default=DEFAULT_COLUMNS)
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--memory", default="2GB", help="our budget; the peers have none")
    parser.add_argument("--peer-seconds", type=float, default=3, help="of timed work for each")
    parser.add_argument("--nsl-python", help="an interpreter that has neural-structured-learning")
    parser.add_argument("--output", type=Path, default=Path("docs/benchmarks"))
    parser.add_argument("--update", action="store_true", help="keep the results not run again")
    args = parser.parse_args()

    args.output.mkdir(parents=True, exist_ok=True)
    saved = args.output / "compare.json"
    results: dict[str, Any] = {"machine": machine(args.threads), "memory": args.memory, "sets": {}}
    if args.update and saved.exists():
        earlier = json.loads(saved.read_text())
        if any(earlier[key] != results[key] for key in ("machine", "memory")):
            parser.error(f"{saved} comes from another machine, thread count or budget")
        results = earlier
    for name in args.sets:
        entry = run_set(DATASETS[name], args)
        entry["runs"] = results["sets"].get(name, {}).get("runs", {}) | entry["runs"]
        results["sets"][name] = entry
        saved.write_text(json.dumps(results, indent=1) + "\n")
    if args.nsl_python:
        results["nsl"] = run_nsl(args)
        saved.write_text(json.dumps(results, indent=1) + "\n")

    page = compare_page.markdown(results)
    (args.output / "compare.md").write_text(page, encoding="utf-8")
    print(page)
    compare_page.plot(results, args.output / "compare.svg")
    sys.exit("\n".join(faults(results)) or 0)


if __name__ == "__main__":
    main()
