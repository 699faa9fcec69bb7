"""What the report learns from one pass over the edges. It holds four bytes a node."""

import threading
from dataclasses import dataclass

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import node_dtype
from graphbuild.graph.reader import StoredGraph, node_batches, part_names, read_part
from graphbuild.metrics import METRICS, metric_of
from graphbuild.progress import Progress

FINE_BINS = 2**14  # Merged into BARS once the weights' true range is known.
BARS = 60
HUBS = 10
CHUNK = 2**20
READERS = 4  # Counting degrees is serial, and keeps up with about this many.


@dataclass(frozen=True)
class Measures:
    weight_bounds: list[float]  # Bar b counts weights from bound b up to bound b + 1.
    weight_counts: list[int]
    degree_counts: list[int]  # Nodes of degree 0, 1, 2-3, 4-7 and so on.
    hubs: list[tuple[int, str, int]]  # The node, ID and degree of the best-linked nodes.


def measure(graph: StoredGraph) -> Measures:
    low, high = _weight_range(graph)
    fine = np.zeros(FINE_BINS, np.int64)
    degrees = np.zeros(graph.num_nodes, node_dtype(graph.num_nodes))
    lock = threading.Lock()

    def count(name: str) -> None:
        one = degrees.dtype.type(1)  # `add.at` is only fast when the types agree.
        for edges in read_part(graph, name):
            place = (edges.weight - np.float32(low)) / np.float32((high - low) / FINE_BINS)
            counts = np.bincount(place.clip(0, FINE_BINS - 1).astype(np.intp), None, FINE_BINS)
            with lock:
                fine[:] += counts
                np.add.at(degrees, edges.src, one)
                np.add.at(degrees, edges.dst, one)
            progress.advance(len(place), len(place))
            heartbeat()

    with Progress("Reading the graph", graph.num_edges) as progress:
        Threads(min(READERS, default_threads())).map(count, part_names(graph))
    return Measures(*_bars(fine, low, high), _degree_counts(degrees), _hubs(graph, degrees))


def _weight_range(graph: StoredGraph) -> tuple[float, float]:
    """From the settings, or by one more pass where the metric has no bounds."""
    settings, (low, high) = graph.manifest["settings"], METRICS[metric_of(graph.manifest).name]
    if np.isfinite(high):
        everywhere = settings.get("min_neighbors") or settings["similarity_threshold"] is None
        return low if everywhere else min(settings["similarity_threshold"], high - 1e-4), high
    weights = (edges.weight for name in part_names(graph) for edges in read_part(graph, name))
    ends = [float(end) for some in weights for end in (some.min(), some.max())] or [0.0, 1.0]
    return min(ends), max(*ends, min(ends) + max(1e-4 * abs(min(ends)), 1e-30))


def _bars(fine: np.ndarray, low: float, high: float) -> tuple[list[float], list[int]]:
    """At most BARS equal bars over the range that holds weights."""
    used = np.flatnonzero(fine)
    if not len(used):
        return [], []
    span = max(used[-1] + 1 - used[0], BARS)
    width = -(-span // BARS)
    bars = -(-span // width)
    # No bar may hang over `high`, where it would look short only for being part empty.
    first = max(0, min(used[0], FINE_BINS - bars * width))
    starts = first + width * np.arange(bars)
    bounds = np.minimum(np.append(starts, starts[-1] + width), FINE_BINS)
    counts = np.add.reduceat(fine, starts)
    return (low + bounds * (high - low) / FINE_BINS).tolist(), counts.tolist()


def _degree_counts(degrees: np.ndarray) -> list[int]:
    counts = np.zeros(64, np.int64)
    for start in range(0, len(degrees), CHUNK):
        counts += np.bincount(np.frexp(degrees[start : start + CHUNK])[1], None, 64)
    return np.trim_zeros(counts, "b").tolist()


def _hubs(graph: StoredGraph, degrees: np.ndarray) -> list[tuple[int, str, int]]:
    hubs: list[tuple[int, str, int]] = []
    start = 0
    for batch in node_batches(graph):
        here = degrees[start : start + len(batch)]
        for row in np.argsort(-here, kind="stable")[:HUBS].tolist():
            if here[row]:
                hubs.append((start + row, _as_text(batch["id"][row].as_py()), int(here[row])))
        hubs = sorted(hubs, key=lambda hub: -hub[2])[:HUBS]
        start += len(batch)
    return hubs


def _as_text(node_id: object) -> str:
    text = node_id.decode(errors="backslashreplace") if isinstance(node_id, bytes) else str(node_id)
    return text if len(text) <= 80 else text[:79] + "…"
