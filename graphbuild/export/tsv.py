"""Writes edges as NSL's TSV: original IDs, six decimals, no header, undirected edges both ways."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

import numpy as np

from graphbuild.errors import InputError, starting_threads
from graphbuild.execute.budget import Budget
from graphbuild.export.ids import all_names, names_bytes, shown
from graphbuild.export.scan import SCAN_BYTES
from graphbuild.graph.decoding import reading_bytes
from graphbuild.graph.edges import Edges, turned
from graphbuild.metrics.base import Metric
from graphbuild.native import _export
from graphbuild.progress import Progress
from graphbuild.sides import Sides
from graphbuild.storage.checksums import StoredFile
from graphbuild.tuning import Tuning

Scorer = Callable[[Edges], np.ndarray]  # Gives the float64 score of each edge.


class TsvFormat:
    """Prints a graph's edges as lines. It holds all the IDs in memory."""

    def __init__(
        self,
        nodes: StoredFile,
        count: int,
        directed: bool,
        metric: Metric,
        budget: Budget,
        tuning: Tuning,
    ) -> None:
        self._metric = metric
        self._chunk_bytes, self._ways = tuning.text_bytes, 1 if directed else 2
        self._relative = metric.name != "cosine"  # Whether small weights need more digits.
        held = names_bytes(nodes, count) + reading_bytes(nodes)
        self._budget = budget.take(held, SCAN_BYTES + 3 * self._chunk_bytes)
        self._names = all_names(nodes, count)
        self._threads = min(16, self._budget.take(SCAN_BYTES).threads_for(3 * self._chunk_bytes))

    def check_ids(self, sides: Sides) -> None:
        """Refuses IDs that a TSV cannot hold, or that would stand for two nodes."""
        node, obstacle = _export.find_tsv_obstacle(self._names)
        if obstacle:
            raise InputError(
                f"The ID {shown(self._names[node])} of node {node} {obstacle}, so a TSV cannot "
                "hold it. Change the ID, or keep the graph as a folder."
            )
        if sides.are_two and (shared := self._names.count_shared(len(sides.left))):
            raise InputError(
                f"{shared:,} IDs are on both sides, and a TSV cannot tell their two nodes apart. "
                "Give each side its own IDs, as with --ids, or keep the graph as a folder."
            )

    @property
    def spare_bytes(self) -> int:
        """What is left of the budget while `write` runs."""
        return self._budget.spare - SCAN_BYTES - 3 * self._chunk_bytes * self._threads

    def least_bytes(self, edges: int) -> int:
        """A lower bound on the size of a file with this many edges."""
        return self._ways * edges * (2 * self._names.shortest + _export.LINE_OVERHEAD - 1)

    def write(self, file: IO[bytes], batches: Iterable[Edges], total: int, score: Scorer) -> int:
        """Scores and formats on a pool of threads, writes in order, and returns the edge count."""
        edge_bytes = self._ways * (2 * self._names.longest + _export.LINE_OVERHEAD)
        widest = self._ways * _export.MORE_DIGITS

        def text(edges: Edges) -> tuple[int, np.ndarray]:
            src, dst, weights = turned(edges._replace(weight=score(edges)), self._metric)
            long = 1 + np.count_nonzero((abs(weights) >= 9) | (self._relative & (abs(weights) < 1)))
            lines = np.empty(len(src) * edge_bytes + long * widest, np.uint8)
            how = self._ways == 2, self._relative
            size = _export.format_edges(self._names, src, dst, weights, *how, lines)
            return len(edges.src), lines[:size]

        def drain(to: int) -> None:
            while len(pending) > to:
                count, lines = pending.popleft().result()
                file.write(lines.data)
                progress.advance(count)

        threads = self._threads
        pending: deque[Future[tuple[int, np.ndarray]]] = deque()
        with (
            starting_threads(),
            ThreadPoolExecutor(threads) as pool,
            Progress("Writing TSV", total, "edges") as progress,
        ):
            for chunk in _chunks(
                batches, max(1, self._chunk_bytes // (edge_bytes + self._relative * widest))
            ):
                pending.append(pool.submit(text, chunk))
                drain(2 * threads)
            drain(0)
        return int(progress.done)


def _chunks(batches: Iterable[Edges], size: int) -> Iterator[Edges]:
    for edges in batches:
        for start in range(0, len(edges.src), size):
            yield edges.only(slice(start, start + size))
