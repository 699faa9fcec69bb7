"""Staging tables: each file against pyarrow's reading of it, and each frame against an array.

    python -m benchmarks.tables FOLDER [FORM ...] [--set lines] [--threads N] [--runs 3]

FOLDER holds the data sets of `benchmarks.datasets`, and gets the files, which have a 32-character
ID for each row. pyarrow reads a whole file into a table, with its defaults and as many threads.
Staging also checks the records, and writes the matrix and nodes.parquet to FOLDER's disk.
The two take turns, from a warm page cache. It needs pandas and Polars.
"""

import argparse
import hashlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from benchmarks.datasets import DATASETS
from benchmarks.figures import table
from benchmarks.machine import machine
from graphbuild.execute.budget import Budget, release_memory
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.progress import log
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.staging.stage import stage


def lists(ids: list[str], rows: np.ndarray) -> pa.Table:
    offsets = np.arange(0, rows.size + 1, rows.shape[1], dtype=np.int32)
    return pa.table({"id": ids, "embedding": pa.ListArray.from_arrays(offsets, rows.ravel())})


def wide(ids: list[str], rows: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(rows).add_prefix("d").assign(id=ids)


def cells(ids: list[str], rows: np.ndarray) -> pl.LazyFrame:
    numbers = pl.col("embedding").cast(pl.List(pl.String)).list.join(", ")
    return pl.LazyFrame(lists(ids, rows)).with_columns(embedding="[" + numbers + "]")


FILES: dict[str, tuple[Callable[..., Any], Callable[[Path], pa.Table]]] = {
    "parquet": (lambda path, *data: pq.write_table(lists(*data), path), pq.read_table),
    "csv": (lambda path, *data: pl.from_pandas(wide(*data)).write_csv(path), pa.csv.read_csv),
    "cells.csv": (lambda path, *data: cells(*data).sink_csv(path), pa.csv.read_csv),
    "jsonl": (lambda path, *data: pl.DataFrame(lists(*data)).write_ndjson(path), pa.json.read_json),
}
FRAMES: dict[str, Callable[[list[str], np.ndarray], Any]] = {
    "pandas": lambda ids, rows: pd.DataFrame({"id": ids, "embedding": list(rows)}),
    "pandas-wide": wide,
    "polars": lambda ids, rows: pl.DataFrame({"id": ids, "embedding": rows}),
}


def staged(inputs: Any, threads: int, scratch: Path) -> int:
    where = (scratch, Threads(threads), Budget(2**31, threads))
    return stage(resolve(inputs), None, ReadOptions(), *where).count


def medians(readers: list[Callable[[Path], int]], folder: Path, runs: int) -> list[float]:
    times: list[list[float]] = [[] for _ in readers]
    counts = set()
    for _ in range(runs):
        for read, own in zip(readers, times, strict=True):
            os.sync()
            release_memory()
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                start = time.perf_counter()
                counts.add(read(Path(scratch)))
                own.append(time.perf_counter() - start)
    if len(counts) > 1:
        raise SystemExit(f"The readers disagree on the number of rows: {counts}.")
    return [statistics.median(own) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("forms", nargs="*", default=[*FILES, *FRAMES])
    parser.add_argument("--set", choices=DATASETS, default="lines")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    pa.set_cpu_count(args.threads)
    log.setLevel("WARNING")
    rows = np.array(DATASETS[args.set].vectors(args.folder))
    ids = [hashlib.md5(b"%d" % row).hexdigest() for row in range(len(rows))]

    def read_whole(read: Callable[[Path], pa.Table], path: Path, scratch: Path) -> int:
        return len(read(path))

    lines = []
    for form in args.forms:
        if form in FILES:
            (write, read), inputs = FILES[form], args.folder / f"{args.set}.{form}"
            if not inputs.exists():
                write(draft := inputs.with_suffix(".partial"), ids, rows)
                draft.rename(inputs)
            name, yardstick = "pyarrow", partial(read_whole, read, inputs)
        else:
            inputs = FRAMES[form](ids, rows)
            name, yardstick = "the bare array", partial(staged, rows, args.threads)
        readers: list[Any] = [partial(staged, inputs, args.threads), yardstick]
        ours, theirs = medians(readers, args.folder, args.runs)
        lines.append([form, f"{ours:.2f} s", f"{name}, {theirs:.2f} s", f"{ours / theirs:.2f}x"])
    print(f"{args.set}: {len(rows):,} x {rows.shape[1]}, medians of {args.runs} runs")
    print(f"{machine(args.threads)}, pandas {pd.__version__}\n")
    print(table(["Form", "Staging", "Against", "Ratio"], lines))


if __name__ == "__main__":
    main()
