"""How often the reported 95% interval of recall holds the truth, over many seeds.

    python -m benchmarks.checks.coverage FOLDER [--seeds 100] [--rows 20000]

The truth is the build's edges over float64's. Each seed draws other planes, cells and samples.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import DATASETS, synthetic
from benchmarks.measure.markdown import table
from graphbuild import GraphBuilderConfig, build_graph_from_config

SETTINGS: dict[str, dict[str, Any]] = {
    "lsh, 0.9": {"method": "lsh", "recall": 0.9},
    "cells, 0.99": {"method": "cells", "recall": 0.99},
    "12 x 4 by hand": {"lsh_splits": 12, "lsh_rounds": 4},
}


def true_edges(rows: np.ndarray, threshold: float) -> int:
    units = rows / np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    blocks = np.array_split(units, 1 + len(units) // 500)
    pairs = sum(np.count_nonzero(block @ units.T >= threshold - 1e-12) for block in blocks)
    return (int(pairs) - len(units)) // 2


def trial(
    rows: np.ndarray, threshold: float, edges: int, seed: int, settings: dict[str, Any]
) -> tuple[bool, bool, float, float]:
    """Whether the interval holds the truth, whether it is a point, its width, and the truth."""
    config = GraphBuilderConfig(
        similarity_threshold=threshold, random_seed=seed, progress=False, **settings
    )
    with tempfile.TemporaryDirectory() as output:
        graph = build_graph_from_config(rows, output, config)
    truth, low, high = graph.num_edges / edges, graph.recall_low, graph.recall_high
    return low - 1e-12 <= truth <= high + 1e-12, low == high, high - low, truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--sets", nargs="+", default=["skewed", *list(DATASETS)[:4]])
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    args, lines, failed = parser.parse_args(), [], False
    logging.disable(logging.WARNING)  # Each hand-set build would warn of its recall.
    for name in args.sets:
        if name == "skewed":
            rows, threshold = synthetic.skewed(np.random.default_rng(0), args.rows), 0.9
        else:
            rows = np.array(DATASETS[name].vectors(args.folder)[: args.rows])
            threshold = DATASETS[name].threshold
        edges = true_edges(rows, threshold)
        for label in args.settings:
            trials = [trial(rows, threshold, edges, s, SETTINGS[label]) for s in range(args.seeds)]
            held, points, widths, truths = np.array(trials).T
            counts = (f"{held.sum():.0f} of {args.seeds}", f"{points.sum():.0f}")
            lines.append((name, label, *counts, f"{widths.mean():.4f}", f"{truths.min():.4f}"))
            failed |= held.mean() < 0.9
            print(*lines[-1], sep="  ", file=sys.stderr)
    head = ("Data", "Method", "Held", "Known exactly", "Mean width", "Lowest true recall")
    print(table(head, lines))
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
