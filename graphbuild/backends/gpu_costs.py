"""What each step of a search costs on a GPU, from the card's properties (docs/gpu.md).

The filter's rates are those that an earlier form of it reached on an H100. The other shares of the
peaks are estimates. What the host still does costs what it does on the CPU.
"""

from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.card import Card
from graphbuild.backends.costs import Costs
from graphbuild.metrics.base import Kernel, Metric
from graphbuild.vectors.table import Table

# A second of the GPU is priced as one of 16 cores at 3 GHz. So no plan depends on the host.
SECOND = 48e9
FREE_SHARE = 0.8  # Of the free memory, that a build takes.
STREAM_SHARE, MOST_STREAM_BYTES, USUAL_STREAMS = 0.25, 1 << 30, 16
_INT8_SHARE, _FLOAT_SHARE, _MEMORY_SHARE = 0.55, 0.3, 0.6  # Of the peaks, that kernels reach.
_COMPARED = 40  # The most pairs whose products a multiprocessor compares in a cycle.
_FETCHED = 600.0  # The host's cycles for a candidate whose rows are not on the card.
_USUAL_CODE_BYTES = 150
_MOST_LINKS = 2**30  # A join counts its members in int32.


@dataclass(frozen=True)
class GpuCosts(Costs):
    card: Card
    holds_rows: bool = True
    value_bytes: int = 4
    in_float64: bool = False  # Whether every pair is scored so.
    room: float = np.inf  # The bytes that the cache has beside the rows.

    SWEEPS, KEEPS_LISTS = False, True
    COLLISION = 2.0
    TILE = 100.0
    UNPRUNED = 0.5

    def for_rows(self, rows: Table, metric: Metric) -> Costs:
        """It goes by the card's whole memory, as a plan must not depend on what else is running."""
        if rows.sparse:
            return super().for_rows(rows, metric)
        memory = FREE_SHARE * self.card.memory
        cache = memory - min(STREAM_SHARE * memory, USUAL_STREAMS * MOST_STREAM_BYTES)
        holds_rows = rows.count * (rows.row_bytes + _USUAL_CODE_BYTES) <= cache
        return replace(
            self,
            holds_rows=holds_rows,
            room=cache - holds_rows * rows.count * (rows.row_bytes + 24),
            value_bytes=rows.dtype.itemsize,
            in_float64=rows.dtype == np.float64 or metric.kernel != Kernel.COSINE,
        )

    def for_lists(self, rows: int, width: int, size: int) -> Costs:
        """The CPU's, unless the card holds the codes and two copies of the shortlists."""
        fits = rows * (width + 64 + 16 * size) <= self.room and rows * size < _MOST_LINKS
        return self if fits else Costs()

    def seconds(self, cycles: float, on_host: float, host_rate: float, devices: int) -> float:
        on_host = min(on_host, cycles)
        return (cycles - on_host) / SECOND / devices + on_host / host_rate

    def _cycles(self, count: float) -> float:
        """The price of so many cycles of one multiprocessor."""
        return SECOND * count / self.card.cycles

    def _products(self, count: float, in_float64: bool) -> float:
        rate = self.card.float64_rate if in_float64 else self.card.float32_rate
        return SECOND * 2 * count / (_FLOAT_SHARE * rate)

    def encoding(self, dim: int, width: int) -> float:
        return self._products(width * dim, in_float64=True)

    def pair(self, width: int) -> float:
        multiplied = 32 if width <= 32 else 64 if width <= 64 else -(-width // 128) * 128
        tensor = SECOND * 2 * multiplied / (_INT8_SHARE * self.card.int8_rate)
        return max(tensor, self._cycles(1 / _COMPARED))

    def padded(self, share: float) -> float:
        """The GPU keeps two rectangles of each pair of groups, where the CPU keeps a staircase."""
        return float(share**0.75)

    def row_and_cell(self, width: int, share: float) -> float:
        return self._cycles(0.8 + width / 18)

    def meeting(self, pairs: float, members: float, width: int, size: int) -> float:
        """A pair is compared once for each of its lists, and an entry moves all those behind it."""
        return 3 * pairs * self.pair(width) + members * self._cycles(200 + size**2)

    def candidate(self, dim: int) -> float:
        fetching = 0 if self.holds_rows else _FETCHED
        return self._cycles(16) + self._products(dim, self.in_float64) + fetching

    def row(self, dim: int) -> float:
        if not self.holds_rows:
            return 2 * super().row(dim * self.value_bytes // 4)
        return SECOND * dim * self.value_bytes / (_MEMORY_SHARE * self.card.bandwidth)

    def hashing(self, dim: int, splits: int) -> float:
        return self._products(-(-splits // 32) * 32 * dim, self.value_bytes == 8) + 30

    def polytope(self, width: int, directions: int) -> float:
        return directions * 4 * self.pair(width) + 20

    def bucketing(self, width: int) -> float:
        return 100.0

    def collisions(self, candidates: float, rows: int, rounds: int) -> float:
        return candidates * (self.COLLISION + rounds / 16)
