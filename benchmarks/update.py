"""An update beside a fresh build of the same rows, and what fingerprints add to a build.

    python -m benchmarks.update FOLDER [--sets wordnet:k15 lines:0.99] [--share 1] [--turns 3]

A set is named as in datasets.py; `:k15` asks for lists, and `:0.99` for that recall. Of its rows,
`--share` percent are added, half as many removed, and half as many changed. Times are of whole
processes, from Parquet with integer IDs; the two builds alternate, and the best of each counts.
A complete update with other edges than the fresh build's makes this exit with 1.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import process
from benchmarks.datasets import DATASETS
from benchmarks.machine import machine
from graphbuild import open_graph
from graphbuild.execute.limits import default_threads

SETS = ("sparse", "steady-3200000", "wordnet:k15", "wordnet", "fashion", "lines", "dense")
BATCH_ROWS = 1 << 15


def write(path: Path, vectors: np.ndarray, ids: np.ndarray, rows: np.ndarray) -> Path:
    """The given rows of `vectors`, under these IDs."""
    kind = pa.list_(pa.float32(), vectors.shape[1])
    schema = pa.schema([("id", pa.int64()), ("embedding", kind)])
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as file:
        for at in range(0, len(ids), BATCH_ROWS):
            values = vectors[rows[at : at + BATCH_ROWS]].ravel()
            column = pa.FixedSizeListArray.from_arrays(values, type=kind)
            file.write(pa.table([ids[at : at + BATCH_ROWS], column], schema=schema))
    return path


def two_days(vectors: np.ndarray, share: float, folder: Path) -> tuple[Path, Path]:
    """Yesterday's input and today's. A changed row gets a vector that was held back."""
    half = round(len(vectors) * share / 200)
    picked = np.random.default_rng(0).permutation(len(vectors))[: 5 * half]
    spare, changed, removed, added = np.split(picked, np.arange(1, 4) * half)
    ids, rows = np.arange(len(vectors)), np.arange(len(vectors))
    rows[changed] = spare
    before, after = (np.delete(ids, np.append(spare, absent)) for absent in (added, removed))
    return (
        write(folder / "before.parquet", vectors, before, before),
        write(folder / "after.parquet", vectors, after, rows[after]),
    )


def edge_sum(path: Path) -> int:
    """The same for two graphs with the same edges, in any order."""
    total = 0
    for batch in open_graph(path).edges():
        src, dst = (batch[end].to_numpy().astype(np.uint64) for end in ("src", "dst"))
        pairs = (src << np.uint64(32) | dst) * np.uint64(0x9E3779B97F4A7C15)
        total += int((pairs ^ pairs >> np.uint64(29)).sum())
    return total % 2**64


def measure(spec: str, args: argparse.Namespace, folder: Path) -> bool:
    name, *asked = spec.split(":")
    dataset, options = DATASETS[name], ["--threads", args.threads, "--overwrite"]
    lists = [word[1:] for word in asked if word.startswith("k")]
    options += ["--k", *lists] if lists else ["--threshold", dataset.threshold]
    options += [part for word in asked if word[0] != "k" for part in ("--recall", word)]
    before, after = two_days(dataset.vectors(args.folder), args.share, folder)
    process.graphbuild("build", before, "-o", folder / "old", *options)
    before.unlink()

    runs: dict[str, list[dict[str, Any]]] = {"fresh": [], "update": []}
    for _ in range(args.turns):
        for kind, more in (("fresh", []), ("update", ["--from", folder / "old"])):
            runs[kind].append(
                process.graphbuild("build", after, "-o", folder / kind, *options, *more)
            )
    fresh, update = (min(own, key=lambda run: run["seconds"]) for own in runs.values())
    made, prints = update["printed"], fresh["printed"]["stage_seconds"]["fingerprint"]
    same = made["method"] != "exact" or edge_sum(folder / "fresh") == edge_sum(folder / "update")
    stages = ", ".join(f"{stage} {value:.2f}" for stage, value in made["stage_seconds"].items())
    print(
        f"{spec}: fresh {fresh['seconds']:.2f} s, of which fingerprints "
        f"{prints / fresh['seconds']:.1%}; update {update['seconds']:.2f} s, "
        f"{update['seconds'] / fresh['seconds']:.3f} of that; recall {made['recall']:.4f}"
        f"{'; a full build' * bool(made['update']['full_build'])}{'; OTHER EDGES' * (not same)}\n"
        f"  its stages: {stages}",
        flush=True,
    )
    return same


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--threads", type=int, default=default_threads())
    args = parser.parse_args()
    print(machine(args.threads))
    args.folder.mkdir(parents=True, exist_ok=True)
    sound = True
    for spec in args.sets:
        with tempfile.TemporaryDirectory(dir=args.folder) as name:
            sound &= measure(spec, args, Path(name))
    sys.exit(not sound)


if __name__ == "__main__":
    main()
