"""The join on the GPU: filter, ownership (own.cuh), precise score and compaction (score.cuh)."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.candidates import Candidates, Filter
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.fetching import Fetcher
from graphbuild.backends.cuda.rows import Read, Rows, row_bytes, upload_rows
from graphbuild.backends.cuda.stream import WARP, Allocate, Stream
from graphbuild.backends.protocol import SCORED, CellRule, KeyRule, Space, Tiles
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.metrics.base import Kernel

_MOST_CANDIDATES = 1 << 21
_MOST_FETCHED = 1 << 19  # Fetching holds a few copies of the candidates on the host.
_CANDIDATE_BYTES = 48  # Its pair, slots, weight and edge, with some to spare.


class Join:
    """Beside the filter's half of the stream, uses a quarter for candidates, an eighth for rows."""

    def __init__(
        self,
        stream: Stream,
        cache: DeviceCache,
        space: Space,
        tiles: Tiles,
        tally: dict[str, float],
    ) -> None:
        self.stream, self.space, self.tiles, self.tally = stream, space, tiles, tally
        table, rule = space.rows, tiles.rule
        self.keys: Fetcher[Buffer] | None = None
        with stream.timed("upload", tally):
            upload = partial(_upload_rows, stream, space)
            copies = tiles.left.rows, tiles.right.rows
            nbytes = row_bytes(table.dtype, table.width)
            self.rows = Fetcher(stream, cache, table, nbytes, upload, copies)
            if isinstance(rule, KeyRule) and rule.round > 0:
                upload_keys = partial(_upload_keys, stream, rule.keys.width)
                self.keys = Fetcher(stream, cache, rule.keys, rule.keys.row_bytes, upload_keys)
            self.filter = Filter(stream, cache, space, tiles, tally)

    def batches(self) -> Iterator[Edges]:
        resident = self.rows.whole is not None and (not self.keys or self.keys.whole is not None)
        most = _MOST_CANDIDATES if resident else _MOST_FETCHED
        most = max(WARP, min(most, self.stream.nbytes // 4 // _CANDIDATE_BYTES))
        for candidates in self.filter.candidates(most):
            with self.stream.timed("score", self.tally):
                self._own(candidates)
                self.tally[SCORED] = self.tally.get(SCORED, 0) + self._owned(candidates)
                weights, starts, count = self._score(candidates)
            if count:
                yield self._emit(candidates, weights, starts, count)

    def _own(self, candidates: Candidates) -> None:
        stream, rule, (sides, pairs, size) = self.stream, self.tiles.rule, candidates
        blocks = sides.device_left, sides.device_right
        if self.tiles.directed:
            stream.launch("drop_loops", size, *blocks, pairs, size)
        if isinstance(rule, CellRule) and self._cuts(rule):
            low, high = (max(-1, min(int(bound), 2**31)) for bound in (rule.low, rule.high))
            cells = self.filter.pieces, self.filter.centroids
            stream.launch("own_by_gap", size, *blocks, pairs, size, *cells, low, high)
        if isinstance(rule, KeyRule) and self.keys:
            for run, keys in self.keys.runs(candidates):
                stream.launch(
                    "own_by_keys", run.size, *blocks, run.pairs, run.size, run.slots, keys,
                    rule.keys.width, rule.words, rule.round,
                )  # fmt: skip

    def _owned(self, candidates: Candidates) -> int:
        stream, rule, (_, pairs, size) = self.stream, self.tiles.rule, candidates
        if not self.keys and not (isinstance(rule, CellRule) and self._cuts(rule)):
            return size
        counts = stream.counters(warps := -(-size // WARP))
        stream.launch("count_owned", size, pairs, size, counts)
        return stream.total(counts, warps)

    def _cuts(self, rule: CellRule) -> bool:
        return rule.low >= 0 or rule.high < self.filter.limit

    def _score(self, candidates: Candidates) -> tuple[Buffer, Buffer, int]:
        """Each candidate's weight, where each warp's edges start, and how many there are."""
        stream, sides, warps = self.stream, candidates.sides, -(-candidates.size // WARP)
        weights, starts = stream.scratch(4 * candidates.size), stream.counters(warps)
        kernel = self.space.metric.kernel.name.lower()
        for run, rows in self.rows.runs(candidates):
            stream.launch(
                f"{kernel}_{self.space.rows.dtype.name}", run.size,
                sides.device_left, sides.device_right, run.pairs, run.size, run.slots,
                rows or (None, None, 0), float(self.tiles.threshold),
                weights.part(4 * run.start, 4 * run.size),
                starts.part(4 * (run.start // WARP), 4 * -(-run.size // WARP)),
            )  # fmt: skip
        return weights, starts, stream.total(starts, warps)

    def _emit(self, candidates: Candidates, weights: Buffer, starts: Buffer, count: int) -> Edges:
        stream, (sides, pairs, size) = self.stream, candidates
        node = node_dtype(self.space.rows.count)
        dtypes = node, node, np.dtype(np.float32)
        columns = tuple(stream.scratch(count * dtype.itemsize) for dtype in dtypes)
        with stream.timed("copy", self.tally):
            stream.launch(
                f"emit_{node.name}", size, sides.device_left, sides.device_right, pairs, size,
                weights, starts, int(self.tiles.directed), columns,
            )  # fmt: skip
            return Edges(*map(partial(stream.download, count=count), columns, dtypes))


def _upload_rows(stream: Stream, space: Space, allocate: Allocate, count: int, read: Read) -> Rows:
    scaled = space.metric.kernel == Kernel.COSINE
    return upload_rows(stream, allocate, space.rows.dtype, space.rows.width, count, read, scaled)


def _upload_keys(stream: Stream, width: int, allocate: Allocate, count: int, read: Read) -> Buffer:
    keys = allocate(4 * width * count)
    stream.write_rows(keys, count, width, read)
    return keys
