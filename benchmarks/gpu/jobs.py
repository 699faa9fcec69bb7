"""Large builds from an array, on the GPU and on the same box's cores, beside the GPU's peers.

benchmarks/gpu/steps.py runs them. Each build is timed in this process and checked against float64.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import graphbuild
from benchmarks.datasets import synthetic
from benchmarks.gpu import peers as gpu_peers
from benchmarks.measure.truth import K, TrueLists, Truth
from benchmarks.peers import Result

CHECKED_NODES = 200
SLACK = 0.02  # By which the recall on so few nodes may fall short of a target.


class Job(NamedTuple):
    recipe: str
    rows: int
    threshold: float | None  # None for lists.
    recall: float = 1.0
    cpu_share: float = 1.0  # Of the rows, where all would take the CPU too long.


JOBS = {
    "hard": Job("hard", 10_000_000, 0.8, cpu_share=0.125),
    "steady": Job("steady", 12_800_000, 0.95, 0.99),
    "lists": Job("steady", 1_000_000, None),
    "near": Job("steady", 6_400_000, None, 0.95),
}


def runs(job: Job, folder: Path, threads: int) -> Iterator[tuple[str, Result]]:
    """The GPU's build comes first. A run with a `fault` gave a wrong graph."""
    rows, k = synthetic.embeddings(synthetic.RECIPES[job.recipe], job.rows), K * (not job.threshold)
    searches: dict[str, Callable[[], Result]] = {
        "GPU": partial(_build, job, rows, 1.0, folder, threads=threads, device="cuda"),
        "CPU": partial(_build, job, rows, job.cpu_share, folder, threads=threads, device="cpu"),
        "fp16": partial(gpu_peers.fp16, rows, job.threshold or 0.0, k),
    }
    if k:
        searches["faiss-gpu"] = partial(gpu_peers.faiss_search, rows, 0.0, k)
    for name, search in searches.items():
        yield name, gpu_peers.unless_lacking(search)


def _build(job: Job, rows: np.ndarray, share: float, folder: Path, **settings: Any) -> Result:
    rows = rows[: int(share * len(rows))]
    settings |= {"threshold": job.threshold} if job.threshold else {"k": K}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        start, path = time.perf_counter(), Path(name, "graph")
        graph = graphbuild.build(rows, recall=job.recall, output=path, **settings)
        seconds, false = time.perf_counter() - start, 0.0
        if job.threshold:
            nodes = np.random.default_rng(0).permutation(len(rows))[:CHECKED_NODES]
            check = Truth(rows, job.threshold, nodes).check(path, settings["threads"])
            recall, false = 1 - check["missing"] / max(1, check["true"]), check["false"]
        else:
            truth = TrueLists(rows, CHECKED_NODES)
            recall = truth.recall(graph.to_knn()[0][truth.nodes])
        manifest = graph.manifest
    setting = f"by {manifest['method']}, true recall {recall:.4f}"
    if share < 1:
        setting += f"; {seconds:.1f} s for {len(rows):,} rows, scaled by their square"
    run: Result = {key: manifest.get(key) for key in ("stage_seconds", "kernel_seconds")}
    run |= {"seconds": seconds / share**2, "setting": setting}
    run |= {"edges": manifest["edges"]} if share == 1 else {}
    if false or recall < job.recall - SLACK * (job.recall < 1):
        run["fault"] = f"{false:g} false edges and a recall of {recall:.4f} on sampled nodes"
    return run
