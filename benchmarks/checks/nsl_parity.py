"""Runs the real NSL beside `graphbuild.nsl` on seeded random inputs, and compares what they write.

    pip install . neural-structured-learning==1.4.0 tensorflow-cpu==2.15.1    # Python 3.10 or 3.11
    python -m benchmarks.checks.nsl_parity [--cases 24]

TSVs must have the same lines, in any order. Packed Examples must be equal, in the same order.
"""

import argparse
import copy
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import neural_structured_learning as real
import numpy as np
import tensorflow as tf

from graphbuild import nsl as ours

TOOLS = {"real": real.tools, "ours": ours}
LSH = [(0, 2), (1, 1), (4, 3), (0, 0), (12, 8), (32, 20), (33, 5), (128, 30)]  # Splits and rounds.


def example(name: str, vector: np.ndarray | None, label: int | None = None) -> bytes:
    record = tf.train.Example()
    features = record.features.feature
    features["id"].bytes_list.value.append(name.encode())
    if vector is not None:
        features["embedding"].float_list.value.extend(vector)
    if label is not None:
        features["label"].int64_list.value.append(label)
    return bytes(record.SerializeToString())


def write(path: Path, records: list[bytes]) -> str:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def make_inputs(rng: np.random.Generator, folder: Path) -> tuple[list[str], str, str]:
    """Shards of embeddings, and the labelled and unlabelled Examples of most of their IDs."""
    count, dim = int(rng.integers(200, 700)), int(rng.choice([3, 16, 50, 200]))
    centres = rng.normal(size=(12, dim)) + rng.uniform(0, 1)
    spread = np.exp(rng.uniform(-4, 0, (count, 1)))
    vectors = centres[rng.integers(12, size=count)] + spread * rng.normal(size=(count, dim))
    vectors[-10:] = vectors[:10]  # Copies, whose weights tie.
    ids = [f"{rng.choice(['n', 'N ', 'é', '語'])}{i}" for i in range(count)]
    ids[20:25] = ids[50:55]  # Repeated IDs.
    records = [example(name, vector) for name, vector in zip(ids, vectors, strict=True)]
    records.insert(100, example(ids[0], None))
    shards = [write(folder / f"shard-{i}", records[i::3]) for i in range(3)]
    third = count // 3
    labeled = [example(ids[i], vectors[i], i % 10) for i in range(third)]
    unlabeled = [example(ids[i], vectors[i]) for i in range(third - 5, count - 20)]
    return shards, write(folder / "labeled", labeled), write(folder / "unlabeled", unlabeled)


def examples_in(path: Path) -> list[Any]:
    records = tf.data.TFRecordDataset(str(path)).as_numpy_iterator()
    return [tf.train.Example.FromString(record) for record in records]


def compare(seed: int, folder: Path) -> Counter[str]:
    rng = np.random.default_rng(seed)
    shards, labeled, unlabeled = make_inputs(rng, folder)
    splits, rounds = LSH[seed % len(LSH)]
    config = real.configs.GraphBuilderConfig(
        similarity_threshold=float(rng.choice([0.5, 0.8, 0.95, 0.99])),
        lsh_splits=splits,
        lsh_rounds=rounds,
        random_seed=seed,
    )
    packing = {
        "add_undirected_edges": bool(rng.integers(2)),
        "max_nbrs": [3, 10, None][seed % 3],
    }
    others = "" if seed % 5 == 4 else unlabeled
    results: dict[str, dict[str, Any]] = {}
    for name, tools in TOOLS.items():
        tsv, half, packed = (folder / f"{name}.{suffix}" for suffix in ("tsv", "half", "packed"))
        tools.build_graph_from_config(shards, str(tsv), config)
        tools.pack_nbrs(labeled, others, str(tsv), str(packed), **packing)
        found = results[name] = {
            "lines": sorted(tsv.read_bytes().splitlines()),
            "examples": examples_in(packed),
        }
        # A directed graph with unequal weights, through the functions on dicts.
        graph: dict[str, dict[str, float]] = {}
        found["new"] = [
            tools.add_edge(graph, [*line.decode().split("\t")[:2], number % 7 / 4])
            for number, line in enumerate(found["lines"][::3] * 2)
        ]
        tools.write_tsv_graph(str(half), graph)
        tools.pack_nbrs(labeled, others, str(half), str(packed), **packing)
        found["examples"] += examples_in(packed)
        graph = tools.read_tsv_graph(str(half))
        found["dicts"] = [half.read_bytes(), copy.deepcopy(graph), graph]
        tools.add_undirected_edges(graph)

    wanted = results["real"]
    differing = [key for key in wanted if results["ours"][key] != wanted[key]]
    verdict = f"DIFFERENT: {', '.join(differing)}" if differing else "equal"
    print(
        f"seed {seed}: {f'LSH {splits} x {rounds}' if splits else 'exact'} at "
        f"{config.similarity_threshold}, {len(wanted['lines']):,} lines, "
        f"{len(wanted['examples']):,} Examples: {verdict}",
        flush=True,
    )
    sizes = {key: len(wanted[key]) for key in ("lines", "examples")}
    return Counter(**sizes, failures=bool(differing or not wanted["lines"]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=24)
    cases = parser.parse_args().cases
    logging.disable(logging.ERROR)  # Both warn of the faults that the inputs have on purpose.
    # NSL opens its TSV in the mode "rU", which Python 3.11 no longer has.
    real.tools.graph_utils.open = lambda path, mode: open(path, mode.replace("U", ""))  # noqa: SIM115
    total: Counter[str] = Counter()
    for seed in range(cases):
        with tempfile.TemporaryDirectory() as folder:
            total.update(compare(seed, Path(folder)))
    print(
        f"{cases - total['failures']} of {cases} cases equal NSL {real.__version__}: "
        f"{total['lines']:,} TSV lines and {total['examples']:,} packed Examples."
    )
    return 1 if total["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
