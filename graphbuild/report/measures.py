"""What the report learns from one pass over the edges. It holds four bytes a node."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.limits import default_threads
from graphbuild.execute.threads import Threads
from graphbuild.export.pairs import described
from graphbuild.export.texts import Texts
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.graph.reader import (
    StoredGraph,
    as_weight,
    least_score,
    node_batches,
    part_names,
    read_scores,
)
from graphbuild.markup import inert
from graphbuild.metrics import metric_of
from graphbuild.progress import Progress

FINE_BINS = 2**14  # Merged into BARS once the scores' true range is known.
BARS = 60
HUBS = 10
EXAMPLES = 12
CHUNK = 2**20
READERS = 4  # Counting degrees is serial, and keeps up with about this many.
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Measures:
    weight_bounds: list[float]  # From the weakest to the best. Bar b lies between b and b + 1.
    weight_counts: list[int]
    degree_counts: list[int]  # Nodes of degree 0, 1, 2-3, 4-7 and so on.
    hubs: list[tuple[int, str, int]]  # The node, ID and degree of the best-linked nodes.
    copies: int  # Edges with the best weight that the metric has.
    examples: list[dict[str, Any]]  # Pairs at evenly spaced weights, best first.


def measure(graph: StoredGraph, texts: Texts | None = None) -> Measures:
    low, high = _score_range(graph)
    fine = np.zeros(FINE_BINS, np.int64)
    degrees = np.zeros(graph.num_nodes, node_dtype(graph.num_nodes))
    metric, examples, lock = metric_of(graph.manifest), _Examples(), threading.Lock()
    copy = metric.highest - 2 * metric.error(0)

    def count(name: str) -> int:
        one, copies = degrees.dtype.type(1), 0  # `add.at` is only fast when the types agree.
        for edges in read_scores(graph, name):
            place = (edges.weight - np.float32(low)) / np.float32((high - low) / FINE_BINS)
            bins = place.clip(0, FINE_BINS - 1).astype(np.intp)
            counts = np.bincount(bins, None, FINE_BINS)
            copies += int(np.count_nonzero(edges.weight >= copy))
            examples.offer(edges, bins)
            with lock:
                fine[:] += counts
                np.add.at(degrees, edges.src, one)
                np.add.at(degrees, edges.dst, one)
            progress.advance(len(place), len(place))
            heartbeat()
        return copies

    with Progress("Reading the graph", graph.num_edges) as progress:
        copies = sum(Threads(min(READERS, default_threads())).map(count, part_names(graph)))
    chosen = examples.spread(np.flatnonzero(fine))
    pairs = described(graph, chosen.only(slice(None, None, -1)), texts)
    bounds, counts = _bars(fine, low, high)
    bounds = [as_weight(graph, bound) for bound in bounds]
    return Measures(bounds, counts, _degree_counts(degrees), _hubs(graph, degrees), copies, pairs)


class _Examples:
    """One edge of each bin: that of the lowest hash, so a random one, whatever the edges' order."""

    def __init__(self) -> None:
        self._hashes, self._lock = np.full(FINE_BINS, 2**64 - 1, np.uint64), threading.Lock()
        self._edges = Edges(
            *(np.zeros(FINE_BINS, kind) for kind in (np.int64, np.int64, np.float32))
        )

    def offer(self, edges: Edges, bins: np.ndarray) -> None:
        hashes = edges.src.astype(np.uint64)
        for end in (edges.dst.astype(np.uint64), np.uint64(0)):
            hashes *= _MIX
            hashes ^= end
        at = np.flatnonzero(hashes <= self._hashes.take(bins))
        with self._lock:
            np.minimum.at(self._hashes, bins[at], hashes[at])
            at = at[hashes[at] == self._hashes[bins[at]]]
            for kept, offered in zip(self._edges, edges, strict=True):
                kept[bins[at]] = offered[at]

    def spread(self, used: np.ndarray) -> Edges:
        """Those of the `used` bins that lie nearest to evenly spaced ones, in ascending order."""
        if len(used) > EXAMPLES:
            targets = np.linspace(used[0], used[-1], EXAMPLES)
            used = np.unique(used[abs(used[:, None] - targets).argmin(axis=0)])
        return self._edges.only(used)


def _score_range(graph: StoredGraph) -> tuple[float, float]:
    """A range that holds every score. Under a metric with no bounds it takes one more pass."""
    metric = metric_of(graph.manifest)
    if np.isfinite([metric.lowest, metric.highest]).all():
        low, high = max(metric.lowest, least_score(graph)), metric.highest
    else:
        scores = (edges.weight for name in part_names(graph) for edges in read_scores(graph, name))
        ends = [float(end) for some in scores for end in (some.min(), some.max())]
        low, high = min(ends, default=0.0), max(ends, default=0.0)
    return min(low, high - max(1e-4 * abs(high), 1e-30)), high


def _bars(fine: np.ndarray, low: float, high: float) -> tuple[list[float], list[int]]:
    """At most BARS equal bars over the range that holds scores."""
    used = np.flatnonzero(fine)
    if not len(used):
        return [], []
    span = max(int(used[-1] + 1 - used[0]), BARS)
    width = -(-span // BARS)
    bars = -(-span // width)
    # No bar may hang over `high`, where it would look short only for being part empty.
    first = max(0, min(int(used[0]), FINE_BINS - bars * width))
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
                hubs.append((start + row, inert(batch["id"][row].as_py(), 80), int(here[row])))
        hubs = sorted(hubs, key=lambda hub: -hub[2])[:HUBS]
        start += len(batch)
    return hubs
