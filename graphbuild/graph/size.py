"""Forecasts the room that edges take on disk, from a sample of them."""

import numpy as np

from graphbuild.graph.edges import Edges

PART_OVERHEAD = 450  # Bytes for each part: its headers, its footer and its entry in the manifest.
MANIFEST_BYTES = 3000
WEIGHT_BYTES = 4
_RUNS = 8  # A node's edges are written in about this many runs.


def bytes_per_edge(sample: Edges, degrees: np.ndarray, counts: np.ndarray) -> float:
    """Sampled edge i stands for `counts[i]` edges, and `degrees[i]` is the degree of its `src`."""
    if not len(counts):
        return 8.0
    # The range of node numbers over which neighbours lie. It is less than all if the input is
    # sorted by topic. Two random points of a range are e^-1.5 of it apart, by geometric mean.
    apart = np.maximum(1, np.abs(sample.src - sample.dst))
    span = np.exp(1.5 + np.average(np.log(apart), weights=counts))
    # Edges leave in runs with one end fixed. The longer the run, the smaller the other end's steps.
    run = np.maximum(1, degrees / _RUNS)
    swept = np.log2(1 + span / np.minimum(run, 256)) + 2
    fixed = np.log2(1 + span) * np.minimum(0.8, 32 / run)
    return float(np.average(swept + fixed, weights=counts)) / 8 + WEIGHT_BYTES


def graph_bytes(edges: float, edge_bytes: float, nodes_file: int, parts: int = 1) -> int:
    rest = nodes_file + MANIFEST_BYTES + min(parts, edges + 1) * PART_OVERHEAD
    return round(float(edges) * edge_bytes + rest)
