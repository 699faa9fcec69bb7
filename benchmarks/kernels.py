"""Each CPU kernel's share of one core's measured peak, and the serial share of a build.

    python -m benchmarks.kernels FOLDER [--sets dense sparse]

Only useful products count: code width for each filtered pair, and dimension for each scored one.
Sorting, packing and fetching rows are part of a kernel's time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.datasets import DATASETS, Dataset
from benchmarks.figures import table
from benchmarks.machine import machine
from benchmarks.sampled import sampled
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.cuda.kmeans import faiss_means
from graphbuild.backends.protocol import SCORED
from graphbuild.execute.threads import Threads
from graphbuild.index.centroids import ROWS_PER_CELL
from graphbuild.index.hashing import Hash
from graphbuild.index.sample import Sample
from graphbuild.methods.cells import CellSearch

TASKS = 12  # Of a build's, evenly spread.
_SERIAL = """
import json, sys, time
from graphbuild.cli import main
try:
    main(sys.argv[1:])
finally:
    print(json.dumps([time.thread_time(), time.process_time()]))
"""


def peaks(program: Path) -> np.ndarray:
    """Products a second, in int8 and float32."""
    if not program.exists():
        source = Path(__file__).with_name("peak.cpp")
        subprocess.run(["g++", "-O2", "-march=native", source, "-o", program], check=True)
    return np.array(subprocess.check_output([program]).split(), float)


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def shares(sample: Sample, program: Path) -> Iterator[str]:
    """The peak is measured beside the kernels, as other tenants of a machine change it."""
    before, backend, space = peaks(program), CpuBackend(), sample.index.space
    exact, seconds = CellSearch(name="exact", cycles=0, reaches=[sample.limit]), dict[str, float]()
    every, tiles = exact.tasks(sample, sample.index.cells)
    tasks = every[:: max(1, len(every) // TASKS)]
    filtered = 0
    for task in tasks:
        for some in tiles(task):
            for _ in backend.join(space, some, seconds):
                pass
            filtered += backend._idle[0].filtered
    scored = seconds.pop(SCORED)
    rows, codes = space.rows.read(0, 50_000), space.codes.read(0, 200_000)
    planes, cells = (
        Hash(16, 32, 0).planes(sample.index.projection.centre),
        sample.index.cells.centroids,
    )
    hashing = rows.size * 16 * 32 / timed(lambda: backend.hash_rows(rows, planes))
    placing = codes.size * len(cells) / timed(lambda: backend.assign_cells(codes, cells))
    integers, floats = (before + peaks(program)) / 2

    part = sum(task.cost for task in tasks) / sum(task.cost for task in every)
    yield f"{space.codes.width}"
    yield f"{filtered / part / sample.pairs.total:.1%}"
    yield f"{seconds['filter'] / sum(seconds.values()):.0%}"
    yield f"{filtered * space.codes.width / seconds['filter'] / integers:.0%}"
    yield f"{scored * space.rows.width / seconds['score'] / floats:.0%}"
    yield f"{placing / integers:.0%}"
    yield f"{hashing / floats:.0%}"


def k_means(sample: Sample) -> Iterator[str]:
    count = len(sample.index.cells.centroids)
    codes = sample.index.space.codes.read(0, count * ROWS_PER_CELL)
    yield f"{timed(lambda: CpuBackend().find_centroids(codes, count, Threads(1))):.2f} s"
    yield f"{timed(lambda: faiss_means(codes, count, None)):.2f} s"


def serial(dataset: Dataset, folder: Path) -> Iterator[str]:
    """All parallel work runs on pool threads, so the main thread's CPU time is the serial part."""
    with tempfile.TemporaryDirectory(dir=folder) as output:
        words = ["build", dataset.shards(folder), "-o", output, "--threshold", dataset.threshold]
        command = [sys.executable, "-c", _SERIAL, *map(str, words), "--quiet", "--device=cpu"]
        alone, whole = json.loads(subprocess.check_output(command).splitlines()[-1])
    yield f"{alone:.1f} s of {whole:.1f} s"
    yield f"{whole / (alone + (whole - alone) / 16):.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=list(DATASETS)[:5])
    args = parser.parse_args()
    kernels, stages = [], []
    with tempfile.TemporaryDirectory() as work:
        program = Path(work, "peak")
        integers, floats = peaks(program) / 1e9
        importing = timed(lambda: __import__("faiss"))
        for dataset in map(DATASETS.__getitem__, args.sets):
            with sampled(dataset, args.folder) as (sample, _):
                kernels.append((dataset.name, *shares(sample, program)))
                means = list(k_means(sample))
            stages.append((dataset.name, *serial(dataset, args.folder), *means))
    print(f"{machine(1)}\nPeak: {integers:.0f} int8 and {floats:.0f} float32 products a ns.\n")
    join = ("Code width", "Pairs filtered", "Filter's share of the join")
    print(table(("Data", *join, "Filter", "Score", "Nearest centroid", "Hash"), kernels), "\n")
    print(table(("Data", "Serial CPU time", "Cap on 16 threads", "Our k-means", "faiss's"), stages))
    print(f"\nImporting faiss takes {importing:.2f} s more.")


if __name__ == "__main__":
    main()
