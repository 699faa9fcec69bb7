"""Reading the reference job's shards: graphbuild against batched tf.data parsing, in one run.

    python -m benchmarks.reader FOLDER [--set dense] [--threads N] [--runs 5]

FOLDER holds the data sets of `benchmarks.datasets`. Parsing drops each batch, as tf.data does here.
Staging is a build's whole first stage: it also looks for repeated IDs, and writes the matrix and
nodes.parquet to FOLDER's disk.
The readers take turns, from a warm page cache. Imports are not timed.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import DATASETS
from benchmarks.figures import table
from benchmarks.machine import machine
from graphbuild.execute.budget import Budget
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.sources.files import plain
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.rules import find_schema
from graphbuild.sources.resolve import resolve
from graphbuild.staging.schedule import find_spans
from graphbuild.staging.stage import stage
from graphbuild.vectors.shared_file import SharedFile
from graphbuild.vectors.staged import Vectors

BATCH = 4096


def batches(shards: Path, dim: int, parallel: bool) -> Any:
    """With `parallel`, files are read side by side too, which gives up the records' order."""
    import tensorflow as tf

    auto = tf.data.AUTOTUNE
    features = {
        "id": tf.io.FixedLenFeature([], tf.string),
        "embedding": tf.io.FixedLenFeature([dim], tf.float32),
    }
    files = sorted(map(str, shards.iterdir()))
    if parallel:
        records = tf.data.Dataset.from_tensor_slices(files).interleave(
            lambda file: tf.data.TFRecordDataset(file).batch(BATCH),
            num_parallel_calls=auto,
            deterministic=False,
        )
    else:
        records = tf.data.TFRecordDataset(files).batch(BATCH)
    parsed = records.map(lambda batch: tf.io.parse_example(batch, features), auto)
    return parsed.prefetch(auto)


def parse(shards: Path, dim: int, parallel: bool, scratch: Path) -> int:
    return sum(len(batch["embedding"]) for batch in batches(shards, dim, parallel))


def decode(shards: Path, threads: int, scratch: Path) -> int:
    """Staging's own decoder, with each thread's batches overwriting one another."""
    sources, options, pool = resolve(shards), ReadOptions(), Threads(threads)
    schema, (items,) = (
        find_schema(sources, options),
        find_spans([sources], options, pool, Budget(2**31, threads)),
    )
    room = max(BATCH, *(span.records or 0 for _, _, span in items))

    def share(number: int) -> int:
        own, records = items[number::threads], 0
        with SharedFile.create(scratch / str(number), 4 * room * schema.dim).opened() as file:
            while own:
                _, files, spans = zip(*own[:16], strict=True)
                _, counts = plain.copy(files, spans, schema, options, plain.Target(file, 0, room))
                if not counts:
                    raise SystemExit("These shards do not take the reader's quick way.")
                own, records = own[len(counts) :], records + sum(counts)
        return records

    return sum(pool.map(share, range(threads)))


def staged(shards: Path, threads: int, scratch: Path) -> Vectors:
    sources, options = resolve(shards), ReadOptions()
    return stage(sources, None, options, scratch, Threads(threads), Budget(2**31, threads))


def check(shards: Path, scratch: Path) -> tuple[int, int]:
    """Both readers give the same IDs and the same bits. Returns the matrix's shape."""
    import pyarrow.parquet as pq

    vectors, start = staged(shards, 1, scratch), 0
    ids = pq.read_table(scratch / vectors.nodes_file.name)["id"]
    for batch in batches(shards, vectors.dim, parallel=False):
        theirs, stop = batch["embedding"].numpy(), start + len(batch["id"])
        names = [name.decode() for name in batch["id"].numpy()]
        same = np.array_equal(vectors.rows.read(start, stop).view("u4"), theirs.view("u4"))
        if not same or ids[start:stop].to_pylist() != names:
            raise SystemExit(f"The readers disagree between rows {start} and {stop}.")
        start = stop
    return vectors.count, vectors.dim


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=DATASETS, default="dense")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    import tensorflow as tf

    tf.config.threading.set_inter_op_parallelism_threads(args.threads)
    tf.config.threading.set_intra_op_parallelism_threads(args.threads)
    shards = DATASETS[args.set].shards(args.folder)
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        rows, dim = check(shards, Path(scratch))

    theirs = {"tf.data, batched": False, "tf.data, batched and interleaved": True}
    readers: dict[str, Callable[[Path], int]] = {
        name: partial(parse, shards, dim, parallel) for name, parallel in theirs.items()
    }
    for count in sorted({1, *(n for n in (2, 4, 8, 16) if n < args.threads), args.threads}):
        on = f"on {count} thread" + "s" * (count > 1)
        readers[f"graphbuild, parsing {on}"] = partial(decode, shards, count)
        readers[f"graphbuild, staging {on}"] = partial(
            lambda n, scratch: staged(shards, n, scratch).count, count
        )
    times: dict[str, list[float]] = {name: [] for name in readers}
    for _ in range(args.runs):
        for name, read in readers.items():
            os.sync()
            with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
                start = time.perf_counter()
                found = read(Path(scratch))
                times[name].append(time.perf_counter() - start)
            if found != rows:
                raise SystemExit(f"{name} read {found:,} rows of {rows:,}.")

    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    best = min(medians[name] for name in theirs)
    lines = [
        [name, f"{m:.2f} s", f"{min(times[name]):.2f}-{max(times[name]):.2f} s", f"{best / m:.1f}x"]
        for name, m in medians.items()
    ]
    print(f"{args.set}: {rows:,} x {dim} in {len(os.listdir(shards)):,} shards, {args.runs} runs")
    print(f"{machine(args.threads)}, tensorflow {tf.__version__}\n")
    print(table(["Reader", "Median", "Range", "Speed, against the faster tf.data"], lines))


if __name__ == "__main__":
    main()
