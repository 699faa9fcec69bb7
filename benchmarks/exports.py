"""Time and peak memory of `dedup`, `groups` and `export` on a stored graph, as whole processes.

    python -m benchmarks.exports GRAPH [--memory 2GB] [--jobs dedup groups csr tsv]

Each output is written beside the graph, checked, and deleted. Exits with 1 over the budget.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.machine import machine
from benchmarks.process import measured
from graphbuild import Graph, open_graph
from graphbuild.config import memory_bytes
from graphbuild.execute import limits
from graphbuild.graph.reader import part_names, read_part
from graphbuild.metrics import metric_of
from graphbuild.units import human_bytes


def sampled_edges(graph: Graph) -> list[tuple[int, int, float]]:
    """Up to 50 edges from each of 20 parts."""
    rng, names = np.random.default_rng(0), part_names(graph)
    sample = []
    for name in rng.choice(names, min(20, len(names)), replace=False):
        if batch := next(read_part(graph, str(name)), None):
            sample += [(batch.src[i], batch.dst[i], batch.weight[i])
                       for i in rng.integers(len(batch.src), size=50)]  # fmt: skip
    return sample


def check_dedup(graph: Graph, output: Path) -> None:
    """Over every edge: a row is dropped exactly if an earlier kept row is linked to it."""
    table = pq.read_table(output, columns=["keep", "weight"])
    kept, best = table["keep"].to_numpy(), np.full(graph.num_nodes, np.nan, np.float32)
    pick = np.fmin if metric_of(graph.manifest).is_distance else np.fmax
    for name in part_names(graph):
        for edges in read_part(graph, name):
            pick.at(best, *edges.only(kept[edges.src])[1:])
    np.testing.assert_array_equal(np.isnan(best), kept)
    np.testing.assert_array_equal(table["weight"].to_numpy(), best)


def check_groups(graph: Graph, output: Path) -> None:
    group = pq.read_table(output, columns=["group"])["group"].to_numpy()
    np.testing.assert_equal(len(group), graph.num_nodes)
    for src, dst, _ in sampled_edges(graph):
        np.testing.assert_equal(group[src], group[dst])


def check_csr(graph: Graph, output: Path) -> None:
    indptr, indices, weights = (
        np.load(output / f"{name}.npy", mmap_mode="r") for name in ("indptr", "indices", "weights")
    )
    np.testing.assert_equal([indptr[-1], len(indices)], [2 * graph.num_edges] * 2)
    for src, dst, weight in sampled_edges(graph):
        for row, column in ((src, dst), (dst, src)):
            columns = indices[indptr[row] : indptr[row + 1]]
            np.testing.assert_array_less(columns[:-1], columns[1:])
            at = indptr[row] + np.searchsorted(columns, column)
            np.testing.assert_equal((indices[at], weights[at]), (column, weight))


def check_tsv(graph: Graph, output: Path) -> None:
    with open(output, "rb") as file:
        lines = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 22), b""))
    np.testing.assert_equal(lines, 2 * graph.num_edges)


JOBS = {
    "dedup": (["dedup"], check_dedup),
    "groups": (["groups"], check_groups),
    "csr": (["export", "--format", "csr"], check_csr),
    "tsv": (["export", "--format", "tsv"], check_tsv),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path)
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=["dedup", "groups", "csr"])
    args = parser.parse_args()
    graph, limit, peaks = open_graph(args.graph), memory_bytes(args.memory) or 0, []
    print(machine(limits.default_threads()))
    print(f"{graph.num_nodes:,} nodes, {graph.num_edges:,} edges, --memory {args.memory}\n")
    print("| Command | Seconds | Peak memory | Output |\n|---|---|---|---|")
    for job in args.jobs:
        words, check = JOBS[job]
        with tempfile.TemporaryDirectory(dir=args.graph.absolute().parent) as folder:
            output = Path(folder) / job
            os.sync()
            options = [args.graph, "-o", output, "--memory", args.memory, "--json"]
            run = measured([sys.executable, "-m", "graphbuild", *words, *options])
            size = json.loads(run.stdout).get("bytes") or output.stat().st_size
            check(graph, output)
        peaks.append(run.peak_bytes)
        figures = f"{run.seconds:.1f} | {human_bytes(run.peak_bytes)} | {human_bytes(size)}"
        print(f"| `{' '.join(words)}` | {figures} |", flush=True)
    return int(max(peaks) > limit)


if __name__ == "__main__":
    sys.exit(main())
