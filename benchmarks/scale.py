"""Builds `steady` at recall 0.99 from float16 shards, at sizes that exceed the memory budget.

    python -m benchmarks.scale FOLDER [--rows 3200000 25600000] [--memory 6GB]

It needs about 1,400 bytes of disk for each row, and deletes all that it writes. Each graph's recall
is checked against float64 on sampled rows.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import synthetic
from benchmarks.measure.job import require
from benchmarks.measure.machine import core_count, machine
from benchmarks.measure.markdown import table, table_row
from benchmarks.measure.process import measured, python
from graphbuild import open_graph

THRESHOLD, RECALL, SAMPLED = 0.95, 0.99, 400
HEAD = ("Rows", "Edges", "Time", "Forecast", "Growth", "Peak", "Scratch", "Recall", "By float64")


def write_shards(folder: Path, rows: int) -> list[Path]:
    folder.mkdir()
    for number, block in enumerate(synthetic.blocks(synthetic.RECIPES["steady"], rows)):
        np.save(folder / f"part-{number:05d}.npy", block.astype(np.float16))
    return sorted(folder.iterdir())


def disk_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += 512 * os.stat(Path(parent, name)).st_blocks
    return total


def true_recall(shards: list[Path], graph: Path) -> float:
    """Of the first rows' edges. The rows are in random order."""

    def units(shard: Path) -> np.ndarray:
        rows = np.load(shard).astype(np.float64)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    asked, true = units(shards[0])[:SAMPLED], set[tuple[int, int]]()
    for number, shard in enumerate(shards):
        src, dst = np.nonzero(asked @ units(shard).T >= THRESHOLD - 1e-12)
        pairs = zip(src.tolist(), (dst + number * synthetic.BLOCK_ROWS).tolist(), strict=True)
        true.update((a, b) for a, b in pairs if a < b)
    found = set[tuple[int, int]]()
    for batch in open_graph(graph).edges():
        src, dst = batch["src"].to_numpy(), batch["dst"].to_numpy()
        found.update(zip(src[src < SAMPLED].tolist(), dst[src < SAMPLED].tolist(), strict=True))
    require(found <= true, "the graph has pairs that are no edges")
    return len(found) / max(1, len(true))


def run(folder: Path, rows: int, memory: str, threads: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(dir=folder) as name, ThreadPoolExecutor(1) as pool:
        shards, out = write_shards(Path(name, "shards"), rows), Path(name, "out")
        out.mkdir()
        os.sync()
        words = ["build", shards[0].parent, "-o", out / "graph", "--threshold", THRESHOLD]
        words += ["--recall", RECALL, "--memory", memory, "--threads", threads, "--json"]
        running, peak = pool.submit(measured, [*python("graphbuild"), *words]), 0
        while not wait([running], 0.5).done:
            peak = max(peak, disk_bytes(out))
        process = running.result()
        figures = {"rows": rows, "seconds": process.seconds, "peak_bytes": process.peak_bytes}
        figures |= {"scratch_bytes": peak, "true_recall": true_recall(shards, out / "graph")}
        return json.loads(process.stdout) | figures


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[3_200_000, 25_600_000])
    parser.add_argument("--memory", default="6GB")
    parser.add_argument("--threads", type=int, default=core_count())
    args, runs = parser.parse_args(words), list[dict[str, Any]]()
    print(machine(args.threads), table(HEAD, []), sep="\n\n", flush=True)
    for rows in args.rows:
        runs.append(own := run(args.folder, rows, args.memory, args.threads))
        more, longer = (math.log(own[name] / runs[0][name]) for name in ("rows", "seconds"))
        cells = [f"{rows:,}", f"{own['edges']:,}"]
        cells += [f"{seconds:.1f} s" for seconds in (own["seconds"], own["forecast"]["seconds"])]
        cells += [f"N^{longer / more:.2f}" if more else "-"]
        cells += [f"{own[name] / 1e9:.1f} GB" for name in ("peak_bytes", "scratch_bytes")]
        cells += [f"{own[name]:.4f}" for name in ("recall", "true_recall")]
        print(table_row(cells), flush=True)
    for own in runs:
        stages = ", ".join(f"{name} {took:.1f}" for name, took in own["stage_seconds"].items())
        print(f"\n{own['rows']:,} rows: {own['reason']}. Stages: {stages}.")


if __name__ == "__main__":
    main(sys.argv[1:])
