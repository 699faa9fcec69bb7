"""The rate of the Parquet writer, against pyarrow's and against the disk's.

    python -m benchmarks.writer GRAPH [--edges 100000000] [--threads N] [--folder DIR]

The edges are the row groups of a built graph, taken evenly from its parts and held in memory.
Encoders run on one core and their bytes are dropped. The writer and the disk are timed until
fsync returns, in --folder (default: beside the graph). Each figure is the median of three runs.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.figures import table
from benchmarks.machine import machine
from graphbuild import open_graph
from graphbuild.execute import Threads
from graphbuild.execute.limits import default_threads
from graphbuild.graph.edges import Edges
from graphbuild.graph.encoding import Encoder
from graphbuild.graph.parts import Parts
from graphbuild.storage import open_folder
from graphbuild.tuning import Tuning

_DELTA = {"src": "DELTA_BINARY_PACKED", "dst": "DELTA_BINARY_PACKED"}
_LEAN = {"use_dictionary": False, "write_statistics": False}
PYARROW: dict[str, dict[str, Any]] = {
    "pyarrow, defaults": {},
    "pyarrow, our encodings": {**_LEAN, "column_encoding": _DELTA, "compression": "none"},
    "pyarrow, and weights in Zstandard": {
        **_LEAN,
        "column_encoding": _DELTA,
        "compression": {"src": "none", "dst": "none", "weight": "zstd"},
        "compression_level": {"weight": 1},
    },
}


def load(graph: Path, edges: int) -> list[Edges]:
    files = [pq.ParquetFile(path) for path in sorted((graph / "edges").iterdir())]
    groups = [(file, group) for file in files for group in range(file.num_row_groups)]
    step = max(1, round(open_graph(graph).num_edges / edges))
    tables = (file.read_row_group(group) for file, group in groups[::step])
    return [Edges(*(column.to_numpy() for column in rows.columns)) for rows in tables]


def our_encoder(batches: list[Edges]) -> int:
    sizes: list[int] = []
    encoder = Encoder(
        lambda data: sizes.append(len(data)), batches[0].src.dtype, Tuning.row_group_edges
    )
    for batch in batches:
        encoder.add(batch)
    encoder.finish()
    return sum(sizes)


def their_encoder(tables: list[pa.Table], options: dict[str, Any]) -> int:
    sink = pa.MockOutputStream()
    with pq.ParquetWriter(sink, tables[0].schema, **options) as writer:
        for rows in tables:
            writer.write_table(rows)
    return sink.size()


def our_writer(batches: list[Edges], threads: int, path: Path) -> int:
    parts = Parts(open_folder(path), ".", batches[0].src.dtype, path, Tuning())
    done = Threads(threads).map(
        lambda n: parts.write(str(n), batches[n::threads], {}), range(threads)
    )
    for name in parts.folder.names():
        parts.folder.sync(name)
    return sum(task.bytes for task in done)


def disk(size: int, streams: int, path: Path) -> int:
    """Random bytes with nothing to compute, sent on their way to the disk as they are written."""
    block = np.random.default_rng(0).bytes(8 << 20)
    blocks = size // streams // len(block) + 1

    def stream(number: int) -> None:
        with open(path / str(number), "wb") as file:
            for index in range(blocks):
                file.write(block)
                if hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(file.fileno(), index * len(block), 0, os.POSIX_FADV_DONTNEED)
            os.fsync(file.fileno())

    Threads(streams).map(stream, range(streams))
    return streams * blocks * len(block)


def timed(run: Callable[[], int], emptied: Path) -> tuple[int, float]:
    times = []
    for _ in range(3):
        shutil.rmtree(emptied)
        emptied.mkdir()
        os.sync()
        started = time.perf_counter()
        size = run()
        times.append(time.perf_counter() - started)
    return size, median(times)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("graph", type=Path)
    parser.add_argument("--edges", type=int, default=100_000_000)
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args(words)
    batches = load(args.graph, args.edges)
    if not (edges := sum(len(batch.src) for batch in batches)):
        parser.error("the graph has no edges")
    schema = pq.read_schema(next((args.graph / "edges").iterdir()))
    tables = [pa.table(list(batch), schema=schema) for batch in batches]

    with tempfile.TemporaryDirectory(dir=args.folder or args.graph.parent) as name:
        path = Path(name)
        encoded = {"graphbuild": timed(partial(our_encoder, batches), path)}
        for label, options in PYARROW.items():
            encoded[label] = timed(partial(their_encoder, tables, options), path)
        size, seconds = timed(partial(our_writer, batches, args.threads, path), path)
        raw = [timed(partial(disk, size, streams, path), path) for streams in {1, args.threads}]

    lines = [
        (label, f"{edges / taken / 1e6:,.0f}", f"{total / edges:.2f}")
        for label, (total, taken) in encoded.items()
    ]
    rate, disk_rate = size / seconds, max(total / taken for total, taken in raw)
    print(f"{machine(args.threads)}; {edges:,} edges\n")
    print(table(["Encoder, one core", "Million edges a second", "Bytes an edge"], lines))
    print(
        f"\nThe whole writer stores {edges / seconds / 1e6:,.0f} million edges a second, which is "
        f"{rate / 1e6:,.0f} MB/s: {rate / disk_rate:.0%} of the disk's {disk_rate / 1e6:,.0f} MB/s."
    )


if __name__ == "__main__":
    main()
