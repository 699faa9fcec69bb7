"""How often the reported 95% interval of recall holds the truth, over many seeds.

    python -m benchmarks.checks.coverage FOLDER [--seeds 100] [--rows 20000]

The truth is the share of float64's edges or entries that were found. Each seed draws
other planes, cells and samples.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import graphbuild
from benchmarks.datasets import DATASETS, synthetic
from benchmarks.measure.markdown import table

SETTINGS: dict[str, dict[str, Any]] = {
    "lsh, 0.9": {"method": "lsh", "recall": 0.9},
    "cells, 0.99": {"method": "cells", "recall": 0.99},
    "12 x 4 by hand": {"lsh_splits": 12, "lsh_rounds": 4},
    "15 nearest, 0.95": {"k": 15, "recall": 0.95, "threshold": None},
    "15 nearest that reach it, 0.95": {"k": 15, "recall": 0.95, "method": "cells"},
}
SKEWED = {
    "skewed": synthetic.skewed,
    "crowd": lambda rng, rows: synthetic.crowd_and_pairs(rng, rows, 60, 0.002, rows // 50, 0.3),
}


def true_pairs(rows: np.ndarray, threshold: float | None, k: int | None) -> np.ndarray:
    """Ascending keys of the edges or, with `k`, of the lists' entries."""
    units, keys = rows / np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True), []
    for nodes in np.array_split(np.arange(len(units)), 1 + len(units) // 500):
        scores = units[nodes] @ units.T
        scores[np.arange(len(nodes)), nodes] = -np.inf
        due = scores >= (-2 if threshold is None else threshold - 1e-12)
        due &= (
            scores >= np.partition(scores, -k)[:, -k, None]
            if k
            else nodes[:, None] < np.arange(len(units))
        )
        keys.append(np.flatnonzero(due) + nodes[0] * len(units))
    return np.concatenate(keys)


def trial(
    rows: np.ndarray, due: np.ndarray, seed: int, settings: dict[str, Any]
) -> tuple[float, ...]:
    """Whether the truth is below the interval or above it, whether that is a point, its width, and
    the truth."""
    with tempfile.TemporaryDirectory() as folder:  # With no output, few rows are searched exactly.
        output = Path(folder, "graph")
        graph = graphbuild.build(rows, output=output, random_seed=seed, progress=False, **settings)
        ends = graph.to_arrow(ids=False).columns[:2]
    src, dst = (column.to_numpy().astype(np.int64) for column in ends)
    truth = np.isin(src * len(rows) + dst, due).sum() / len(due)
    low, high = graph.recall_low, graph.recall_high
    return truth < low - 1e-12, truth > high + 1e-12, low == high, high - low, truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--sets", nargs="+", default=[*SKEWED, *list(DATASETS)[:4]])
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    args, lines, failed = parser.parse_args(), [], False
    logging.disable(logging.WARNING)  # Each hand-set build would warn of its recall.
    for name in args.sets:
        if name in SKEWED:
            rows, threshold = SKEWED[name](np.random.default_rng(0), args.rows), 0.9
        else:
            rows = np.array(DATASETS[name].vectors(args.folder)[: args.rows])
            threshold = DATASETS[name].threshold
        for label in args.settings:
            settings: dict[str, Any] = {"threshold": threshold} | SETTINGS[label]
            due = true_pairs(rows, settings["threshold"], settings.get("k"))
            trials = [trial(rows, due, seed, settings) for seed in range(args.seeds)]
            below, above, points, widths, truths = np.array(trials).T
            counts = (f"{flags.sum():.0f}" for flags in (below, above, points))
            lines.append((name, label, *counts, f"{widths.mean():.4f}", f"{truths.min():.4f}"))
            failed |= below.mean() > 0.05 or below.mean() + above.mean() > 0.1
            print(*lines[-1], sep="  ", file=sys.stderr)
    head = ("Data", "Method", "Below", "Above", "Known exactly", "Mean width", "Lowest true recall")
    print(table(head, lines))
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
