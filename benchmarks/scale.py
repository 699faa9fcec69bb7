"""Times a build on Dask workers against one on threads.

    python -m benchmarks.scale FOLDER [--rows 800000] [--workers 2]

It uses `sparse`, whose shards are kept in FOLDER. Each side runs `--repeats` times in turn, and
its median counts. The command fails if the two sides' edges differ.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import datasets, synthetic
from benchmarks.figures import seconds_text, table
from benchmarks.fingerprint import fingerprint
from benchmarks.machine import machine
from graphbuild import GraphBuilderConfig, build_graph_from_config
from graphbuild.units import human_bytes

SPARSE = datasets.DATASETS["sparse"]

Build = Callable[[Path], dict[str, Any]]


def shards(folder: Path, rows: int) -> Path:
    if rows == datasets.REFERENCE_ROWS:
        return SPARSE.shards(folder)
    path = folder / f"sparse-{rows}"
    if not path.exists():
        vectors = synthetic.embeddings(synthetic.RECIPES["sparse"], rows)
        datasets.write_shards(vectors, path, min(SPARSE.shard_count, rows // 250 + 1))
    return path


def compare(title: str, sides: dict[str, Build], work: Path, repeats: int) -> str:
    """The first side is the one that the other is held against."""
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in sides}
    edges = set()
    for _ in range(repeats):
        for name, build in sides.items():
            os.sync()  # The last run's dirty pages are not this run's cost.
            runs[name].append(build(work / "graph"))
            print(f"{name}: {_stages(runs[name][-1])}", file=sys.stderr)
            edges.add(fingerprint(work / "graph"))
            shutil.rmtree(work / "graph")
    if len(edges) > 1:
        raise AssertionError(f"{title}: the edges differ: {edges}")
    seconds = [median(run["seconds"] for run in side) for side in runs.values()]
    lines = [
        (
            name,
            side[0]["method"],
            f"{side[0]['edges']:,}",
            human_bytes(peak) if (peak := max(run.get("peak_bytes", 0) for run in side)) else "",
            seconds_text(taken),
            f"{taken / seconds[0]:.2f}",
        )
        for (name, side), taken in zip(runs.items(), seconds, strict=True)
    ]
    return table([title, "Method", "Edges", "Peak memory", "Time", "Ratio"], lines)


def _stages(run: dict[str, Any]) -> str:
    stages = run.get("stage_seconds", {}).items()
    return ", ".join(f"{stage} {seconds_text(seconds)}" for stage, seconds in stages)


def workers(inputs: Path, work: Path, args: argparse.Namespace) -> None:
    """Start-up is left aside: the cluster is running, and each side has built once before."""
    import distributed

    from graphbuild.execute.local import local_cluster

    def build(output: Path, **settings: Any) -> dict[str, Any]:
        config = GraphBuilderConfig(
            similarity_threshold=SPARSE.threshold, device="cpu", progress=False, **settings
        )
        started = time.perf_counter()
        graph = build_graph_from_config([inputs], output, config)
        return {**graph.manifest, "seconds": time.perf_counter() - started}

    count = args.workers
    print(machine(count))
    with (
        local_cluster([None] * count, 1, work) as (address, security, _),
        distributed.Client(address, security=security, set_as_default=False) as client,
    ):
        for recall in (1.0, 0.99):
            each = partial(build, recall=recall)
            sides: dict[str, Build] = {
                f"{count} threads": partial(each, threads=count),
                f"{count} one-thread workers": partial(each, scheduler=client, workers=count),
            }
            if recall == 1:
                compare("Warming up", sides, work, 1)
            print("\n" + compare(f"Recall {recall:g}", sides, work, args.repeats))


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=datasets.REFERENCE_ROWS)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args(words)
    inputs = shards(args.folder, args.rows)
    with tempfile.TemporaryDirectory(dir=args.folder) as work:
        workers(inputs, Path(work).absolute(), args)


if __name__ == "__main__":
    main()
