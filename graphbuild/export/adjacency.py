"""Sorts a graph's edges by (row, column) in fixed memory. An undirected edge is two entries.

One pass counts each row's entries, which fixes where every row will lie. A second deals the
entries to one scratch file per band of rows. Each band is then sorted in memory by one thread.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphbuild.errors import GraphBuildError, InputError
from graphbuild.execute.budget import Budget
from graphbuild.execute.threads import Threads
from graphbuild.export.scan import SCAN_BYTES, scan
from graphbuild.graph.edges import Edges, turned
from graphbuild.graph.reader import StoredGraph
from graphbuild.metrics import metric_of
from graphbuild.native import _export
from graphbuild.progress import Progress
from graphbuild.tuning import Tuning

SPILL_BYTES = _export.ENTRY_BYTES  # Per entry, on disk.
BAND_ROWS = 1 << 16  # An entry names its row within the band in 16 bits.
_SORT_BYTES = 56  # Per entry of a band: as dealt, as a key, sorted, and the copies a writer makes.
_NODE_BYTES = 40
_LEAST_BUFFERED = 128  # Entries that a thread buffers for each band, before it writes them.


@dataclass(frozen=True)
class Band:
    """The entries of consecutive rows, sorted."""

    first_row: int
    indptr: np.ndarray  # Positions in the whole matrix.
    columns: np.ndarray  # int32
    weights: np.ndarray  # float32

    @property
    def start(self) -> int:
        return int(self.indptr[0])

    def rows(self) -> np.ndarray:
        degrees = np.diff(self.indptr)
        return np.repeat(np.arange(len(degrees), dtype=np.int32) + self.first_row, degrees)


def count_entries(graph: StoredGraph, normalize: bool) -> int:
    return (2 - graph.directed) * graph.num_edges + (graph.num_nodes if normalize else 0)


def check_normalizable(graph: StoredGraph) -> None:
    if graph.directed:
        raise InputError(
            f"GCN normalisation needs an undirected graph, and {graph.path} holds directed lists. "
            "Build it with --mutual, or with --max-neighbors in place of --k."
        )
    if (name := metric_of(graph.manifest).name) != "cosine":
        raise InputError(
            "GCN normalisation gives each node a self-loop of weight 1, which suits only the "
            f"cosine, and the metric of {graph.path} is {name}. Leave the normalisation out."
        )


def sorting_bytes(graph: StoredGraph) -> int:
    """Memory that is enough whatever the degrees, which are not known before the first pass."""
    widest = min(graph.num_nodes, graph.num_edges + 1)
    bands = count_entries(graph, True) // (SCAN_BYTES // _SORT_BYTES) + graph.num_nodes // BAND_ROWS
    buffers = (bands + 2) * _LEAST_BUFFERED * SPILL_BYTES
    return _NODE_BYTES * graph.num_nodes + SCAN_BYTES + 2 * widest * _SORT_BYTES + buffers


class Adjacency:
    """The matrix A of a graph, or with `normalize` D^-1/2 (A + I) D^-1/2.

    A directed edge is in the row of its `src`, or if `transposed` in that of its `dst`.
    """

    def __init__(
        self,
        graph: StoredGraph,
        budget: Budget,
        normalize: bool,
        tuning: Tuning,
        transposed: bool = False,
    ) -> None:
        self._row_ends = (int(transposed),) if graph.directed else (0, 1)
        self._graph, self._normalize, self._tuning = graph, normalize, tuning
        self._budget = budget.take(_NODE_BYTES * graph.num_nodes, SCAN_BYTES)
        self.indptr, self._scale = self._count()

    def sort(self, scratch: Path, take: Callable[[Band], None]) -> None:
        """Calls `take` once per band, from several threads. `scratch` is left empty."""
        if self.indptr[-1] == 0:
            return
        bounds, sorters = self._bands()
        files = [scratch / f"band-{band}" for band in range(len(bounds) - 1)]
        self._deal(bounds, files)

        def sort_band(band: int) -> None:
            indptr = self.indptr[bounds[band] : bounds[band + 1] + 1]
            count = int(indptr[-1] - indptr[0])
            if count == 0:
                return
            entries = np.fromfile(files[band], np.uint8)
            files[band].unlink()
            keys = np.empty(count, np.uint64)
            result = Band(
                int(bounds[band]), indptr, np.empty(count, np.int32), np.empty(count, np.float32)
            )
            try:
                _export.sort_band(
                    entries, indptr, result.first_row, self._graph.num_nodes, self._scale,
                    keys, result.columns, result.weights,
                )  # fmt: skip
            except IndexError:
                message = "The graph or a scratch file changed during the export. Run it again."
                raise GraphBuildError(message) from None
            del entries, keys
            take(result)

        costs = np.diff(self.indptr[bounds]).tolist()
        with Progress("Sorting", int(self.indptr[-1]), "entries") as progress:
            Threads(sorters).map(sort_band, range(len(files)), progress, costs)

    def _count(self) -> tuple[np.ndarray, np.ndarray | None]:
        nodes, lock = self._graph.num_nodes, threading.Lock()
        indptr = np.zeros(nodes + 1, np.int64)
        degrees, sums = indptr[1:], np.zeros(nodes if self._normalize else 0, np.int64)

        def count(batches: Iterator[Edges]) -> None:
            for edges in batches:
                for ends in (edges[end] for end in self._row_ends):
                    with lock:
                        _export.count_nodes(degrees, ends)
                        if self._normalize:
                            _export.sum_weights(sums, ends, edges.weight)

        threads = self._budget.threads_for(SCAN_BYTES)
        scan(self._graph, count, "Counting", threads, weights=self._normalize)
        degrees += int(self._normalize)
        np.cumsum(degrees, out=degrees)
        if not self._normalize:
            return indptr, None
        strength = 1 + sums * _export.STRENGTH_UNIT
        if nodes and strength.min() <= 0:
            node = int(strength.argmin())
            raise InputError(
                f"GCN normalisation needs positive degrees, but the weights of node {node} and its "
                f"self-loop sum to {strength[node]:.3g}. Build with a threshold of 0 or more."
            )
        return indptr, strength**-0.5

    def _bands(self) -> tuple[np.ndarray, int]:
        """Returns the bounds of the bands of rows, and how many bands can be sorted at once."""
        widest = int(np.diff(self.indptr).max())
        budget = self._budget.take(0, 2 * widest * _SORT_BYTES)
        # Small bands sort faster, but the fewer there are the longer each write while dealing.
        wanted = max(self._tuning.band_entries, int(self.indptr[-1]) // 1024)
        share = budget.spare // budget.threads_for(SCAN_BYTES) // _SORT_BYTES
        step = max(widest, min(wanted, share - widest))
        # A band has the rows that start within one step, so it passes that by less than a row.
        cuts = np.searchsorted(self.indptr, np.arange(0, self.indptr[-1], step))
        nodes = self._graph.num_nodes
        bounds = np.union1d(cuts, np.append(np.arange(0, nodes, BAND_ROWS), nodes))
        return bounds, budget.threads_for((step + widest) * _SORT_BYTES)

    def _deal(self, bounds: np.ndarray, files: list[Path]) -> None:
        least, most = _LEAST_BUFFERED, max(1, self._tuning.band_entries // 128)
        per_thread = SCAN_BYTES + len(files) * least * SPILL_BYTES
        threads = self._budget.take(0, per_thread).threads_for(per_thread)
        spare = self._budget.spare // threads - SCAN_BYTES
        capacity = min(most, spare // (len(files) * SPILL_BYTES))
        dealer, metric = _Dealer(bounds, files, capacity), metric_of(self._graph.manifest)

        def deal_weights(batches: Iterator[Edges]) -> None:
            dealer.deal((turned(edges, metric) for edges in batches), self._row_ends)

        scan(self._graph, deal_weights, "Partitioning", threads)
        if self._normalize:
            nodes = np.arange(self._graph.num_nodes, dtype=np.int32)
            loops = Edges(nodes, nodes, np.ones(len(nodes), np.float32))
            dealer.deal(iter([loops]), row_ends=(0,))


class _Dealer:
    """Appends entries to the file of their row's band, through buffers private to each call."""

    def __init__(self, bounds: np.ndarray, files: list[Path], capacity: int) -> None:
        self._bounds, self._files, self._capacity = bounds, files, capacity
        self._band_of = np.repeat(np.arange(len(files), dtype=np.int32), np.diff(bounds))
        self._locks = [threading.Lock() for _ in files]

    def deal(self, batches: Iterator[Edges], row_ends: tuple[int, ...]) -> None:
        """Each of `row_ends` makes an entry of an edge: 0 in its `src`'s row, 1 in its `dst`'s."""
        buffers = np.empty((len(self._files), self._capacity * SPILL_BYTES), np.uint8)
        held = np.zeros(len(self._files), np.int64)

        def flush(band: int) -> None:
            with self._locks[band], open(self._files[band], "ab") as file:
                file.write(buffers[band, : held[band] * SPILL_BYTES].data)
            held[band] = 0

        for src, dst, weight in batches:
            for rows, columns in ((dst, src) if end else (src, dst) for end in row_ends):
                done = 0
                while True:
                    done += _export.deal(
                        self._band_of, self._bounds, buffers, held,
                        rows[done:], columns[done:], weight[done:],
                    )  # fmt: skip
                    if done == len(rows):
                        break
                    flush(self._band_of[rows[done]])
        for band in np.flatnonzero(held).tolist():
            flush(band)
