"""A checked build by each method, in the form that benchmarks/gpu/steps.py compares."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.datasets import Dataset
from benchmarks.measure.job import Bench, Build, Run
from benchmarks.measure.jobs import GRAPH_RECALL, NSL_HASHES
from benchmarks.measure.truth import Truth
from graphbuild.config import memory_bytes

METHODS = {
    "exact": (1.0, ""),
    "auto": (GRAPH_RECALL, ""),
    "cells": (GRAPH_RECALL, "--method cells"),
    "lsh": (GRAPH_RECALL, "--method lsh"),
    "by-hand": (1.0, NSL_HASHES),
}


def run_ours(method: str, shards: Path, truth: Truth, args: argparse.Namespace, *more: str) -> Run:
    """Times a build with the threads and memory of `args`. `more` may name another device."""
    recall, options = METHODS[method]
    data = Dataset(shards.name, lambda: truth.vectors, truth.threshold)
    job = Build(data, recall, memory_bytes(args.memory) or 0, options=" ".join([options, *more]))
    try:
        return job.measure(Bench(shards.parent, args.threads))
    except AssertionError as fault:
        raise RuntimeError(f"{method}: {fault}") from fault


def faults(results: dict[str, Any]) -> Iterator[str]:
    """Names each exact build that reports itself incomplete. `run_ours` raises other faults."""
    for name, entry in results["sets"].items():
        for method, run in entry["runs"].items():
            if method == "exact" and run["recall"] < 1:
                yield f"{name} {method} reports a recall of {run['recall']}"
