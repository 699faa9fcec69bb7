"""The filter for sparse rows under the cosine. Their candidates are scored on the host.

Folding deals a unit row's columns into buckets, and keeps only its length in each. That lengthens
no distance, so a folded row serves as a code (docs/gpu.md).
"""

import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.costs import Costs
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.candidates import expand
from graphbuild.backends.cuda.filtering import Filter
from graphbuild.backends.cuda.stream import Stream
from graphbuild.backends.protocol import SCORED, Groups, Space, Tiles
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.metrics.base import Kernel
from graphbuild.native import _cpu
from graphbuild.vectors.table import Table

WIDTHS = (128, 256, 512, 1024)
SCALE = 127.0  # No value of a unit row is then clipped.
_TRIED_ROWS = 1024
_MOST_CANDIDATES = 1 << 18


@dataclass(frozen=True, eq=False, kw_only=True)
class Folded(Table):
    """Codes that are made as they are read."""

    rows: Table
    nodes: np.ndarray | None = None  # The node of each code, if that is not its own number.

    @classmethod
    def of(cls, rows: Table, width: int, nodes: np.ndarray | None = None) -> "Folded":
        count = rows.count if nodes is None else len(nodes)
        return cls(rows.path, np.dtype(np.int8), count, width, rows=rows, nodes=nodes)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.take(np.arange(start, min(stop, self.count)))

    def take(self, indices: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        codes = np.empty((len(indices), self.width), np.int8) if out is None else out
        nodes = indices if self.nodes is None else self.nodes[indices]
        _cpu.fold(self.rows, np.ascontiguousarray(nodes, np.int64), SCALE, self.width, codes)
        return codes


class Folds:
    """Chooses each search's width. It makes each table once, as the device cache goes by tables."""

    def __init__(self, costs: Costs) -> None:
        self._costs, self._lock = costs, threading.Lock()
        self._widths: weakref.WeakKeyDictionary[Table, dict[float, int]]
        self._tables: weakref.WeakKeyDictionary[Table, dict[int, Folded]]
        self._widths, self._tables = weakref.WeakKeyDictionary(), weakref.WeakKeyDictionary()

    def search(self, space: Space, tiles: Tiles) -> tuple[Space, Tiles] | None:
        """The same search with folded codes; None where the CPU's own filter costs less."""
        if tiles.best or space.metric.kernel != Kernel.COSINE or not space.metric.has_kernel:
            return None
        with self._lock:
            widths = self._widths.setdefault(space.codes, {})
            if tiles.threshold not in widths:
                widths[tiles.threshold] = self._width(space, tiles.threshold)
            if not (width := widths[tiles.threshold]):
                return None

            def table(blank: Table, nodes: np.ndarray | None) -> Folded:
                new = Folded.of(space.rows, width, nodes)
                return self._tables.setdefault(blank, {}).setdefault(width, new)

            def folded(groups: Groups) -> Groups:
                return replace(groups, codes=groups.codes and table(groups.codes, groups.nodes))

            tiles = replace(tiles, left=folded(tiles.left), right=folded(tiles.right), rule=None)
            return _with_codes(space, table(space.codes, None)), tiles

    def _width(self, space: Space, threshold: float) -> int:
        rows, on_host = space.rows, self._costs.for_rows(space.rows, space.metric)
        nodes = np.random.default_rng(0).choice(rows.count, min(rows.count, _TRIED_ROWS), False)

        def cycles(width: int) -> float:
            if not width:
                return on_host.pair(0)
            folded = _with_codes(space, Folded.of(rows, width))
            codes = folded.codes.take(np.sort(nodes)).astype(np.float32)
            products = (codes := codes[codes.any(axis=1)]) @ codes.T
            apart = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
            passed = np.count_nonzero(apart <= folded.limit(threshold)) - len(codes)
            return self._costs.pair(width) + passed / len(nodes) ** 2 * on_host.candidate(0)

        return min((0, *WIDTHS), key=cycles)


def _with_codes(space: Space, codes: Table) -> Space:
    """Rounding moves each value by at most a half."""
    return replace(space, codes=codes, scale=SCALE, error=0.501 * codes.width**0.5)


def join(
    stream: Stream, cache: DeviceCache, space: Space, tiles: Tiles, tally: dict[str, float]
) -> Iterator[Edges]:
    most, dtype = max(1, min(_MOST_CANDIDATES, stream.nbytes // 64)), node_dtype(space.rows.count)
    for words in Filter(stream, cache, space, tiles, tally).everything():
        for _, candidates in expand(stream, words, most):
            with stream.timed("score", tally):
                pairs = stream.download(candidates.pairs, np.int32, 2 * candidates.size)
                src, dst = words.left.block.nodes[pairs[::2]], words.right.block.nodes[pairs[1::2]]
                if not tiles.directed:
                    src, dst = np.minimum(src, dst), np.maximum(src, dst)
                owned = space.labels.allow(src, dst) & (src != dst) if space.labels else src != dst
                scores = space.scores(
                    src := src[owned].astype(dtype), dst := dst[owned].astype(dtype)
                )
                found = Edges(src, dst, scores.astype(np.float32))
                found = found.only(space.reach(found, tiles.threshold))
            tally[SCORED] = tally.get(SCORED, 0) + len(src)
            if len(found.src):
                yield found
