"""From words to edges: ownership (own.cuh), scoring (score.cuh) and download (edges.cuh)."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.candidates import Candidates, expand
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.fetching import Fetcher
from graphbuild.backends.cuda.filtering import Filter, Words
from graphbuild.backends.cuda.rows import (
    is_scaled,
    resident_rows,
    row_bytes,
    score_kernel,
    upload_rows,
)
from graphbuild.backends.cuda.segments import SegmentRows
from graphbuild.backends.cuda.stream import WARP, Allocate, Read, Stream
from graphbuild.backends.protocol import SCORED, CellRule, KeyRule, Space, Tiles
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.native import _cpu
from graphbuild.vectors.table import Table

_MOST_CANDIDATES = 1 << 20
_MOST_FETCHED = 1 << 19  # Fetching holds a few copies of the candidates on the host.
_CANDIDATE_BYTES = 48  # Its pair and weight, twice, and then its slots or its download.
_RUN_BYTES = 12


class Join:
    """Beside the filter's share of the scratch memory, uses an eighth each for pairs and rows."""

    def __init__(
        self,
        stream: Stream,
        cache: DeviceCache,
        space: Space,
        tiles: Tiles,
        tally: dict[str, float],
    ) -> None:
        self.stream, self.space, self.tiles, self.tally = stream, space, tiles, tally
        self.filter, table = Filter(stream, cache, space, tiles, tally), space.rows
        self._keys: Fetcher[Buffer] | None = None
        with stream.timed("upload", tally):
            self._segment, whole = SegmentRows.of(self.filter.loader, space, tiles), None
            if not self._segment:
                span = 0, table.count
                whole = resident_rows(stream, cache, table, space.metric, space.codes.width, span)
            shape, copies = (table.dtype, table.width), (tiles.left.rows, tiles.right.rows)
            upload = partial(upload_rows, stream, *shape, scaled=is_scaled(space.metric))
            self._rows = Fetcher(stream, table, whole, row_bytes(*shape), upload, copies)
            if isinstance(tiles.rule, KeyRule) and tiles.rule.round > 0:
                self._keys = _key_fetcher(stream, cache, tiles.rule.keys)
            self._labels = space.labels and _key_fetcher(stream, cache, space.labels.keys)
        resident = (whole or self._segment) and all(
            k.whole for k in (self._keys, self._labels) if k
        )
        most = _MOST_CANDIDATES if resident else _MOST_FETCHED
        self._most = max(WARP, min(most, stream.nbytes // 8 // _CANDIDATE_BYTES))

    def batches(self) -> Iterator[Edges]:
        for words in self.filter.everything():
            for edges in self.edges(words):
                yield self._download(words, edges)

    def edges(self, words: Words, bars: Buffer | None = None) -> Iterator[Candidates]:
        """The owned candidates that reach the threshold, and their left row's bar if it has one."""
        stream = self.stream
        for skipped, candidates in expand(stream, words, self._most):
            with stream.timed("score", self.tally):
                owned = self._own(words, candidates)
                self.tally[SCORED] = self.tally.get(SCORED, 0) + owned
                self._score(words, skipped, candidates)
                if bars:
                    stream.launch("drop_beaten", candidates.size, candidates, bars)
                starts, count = self._count("count_kept", candidates)
            if count:
                edges = Candidates.room(stream, count)
                stream.launch("gather_kept", candidates.size, candidates, starts, edges)
                yield edges

    def _own(self, words: Words, candidates: Candidates) -> int:
        """Returns how many candidates the labels and the rule leave."""
        stream, rule, size = self.stream, self.tiles.rule, candidates.size
        blocks = words.left.on_gpu, words.right.on_gpu
        if self.tiles.directed:
            stream.launch("drop_loops", size, *blocks, candidates)
        if self._labels and (labels := self.space.labels):
            for run, keys in self._labels.runs(words, candidates):
                rules = int(labels.within), int(labels.across)
                stream.launch("own_by_labels", run.candidates.size, *blocks, *run, keys, *rules)
        if isinstance(rule, CellRule) and (rule.low >= 0 or rule.high < self.filter.limit):
            low, high = (max(-1, min(int(bound), 2**31)) for bound in (rule.low, rule.high))
            cells = self.filter.pieces, self.filter.centroids
            stream.launch("own_by_gap", size, *blocks, candidates, *cells, low, high)
        elif isinstance(rule, KeyRule) and self._keys:
            for run, keys in self._keys.runs(words, candidates):
                shape = (rule.keys.width, rule.words, rule.round)
                stream.launch("own_by_keys", run.candidates.size, *blocks, *run, keys, *shape)
        elif not self._labels:
            return size
        return self._count("count_kept", candidates)[1]

    def _score(self, words: Words, skipped: int, candidates: Candidates) -> None:
        stream, threshold = self.stream, float(self.tiles.threshold)
        in_blocks, in_pairs = (score_kernel(self.space, form) for form in ("blocks", "pairs"))
        blocks, whole = [words.left.on_gpu, words.right.on_gpu], self._rows.whole
        sides = whole and (whole, whole)
        if self._segment:
            blocks, sides = self._segment.blocks(words.left, words.right), self._segment.rows
        if not sides:
            for (run, slots), rows in self._rows.runs(words, candidates):
                stream.launch(in_pairs, run.size, *blocks, run, (rows, rows), threshold, slots)
            return
        scored = (blocks[0], blocks[1], candidates, sides, threshold)
        if words.dense_size:
            dense = (words.each, words.dense, words.dense_size, words.lists, skipped)
            stream.launch(in_blocks, WARP * words.dense_size, *scored, dense)
        stream.launch(in_pairs, candidates.size, *scored, None)

    def _count(self, kernel: str, candidates: Candidates) -> tuple[Buffer, int]:
        """Where the things that the kernel counts start for each warp, and how many there are."""
        starts = self.stream.counters(warps := -(-candidates.size // WARP))
        self.stream.launch(kernel, candidates.size, candidates, starts)
        return starts, self.stream.total(starts, warps)

    def _download(self, words: Words, edges: Candidates) -> Edges:
        stream, count = self.stream, edges.size
        with stream.timed("copy", self.tally):
            starts, runs = self._count("count_runs", edges)
            ends = [0, 4 * count, 4 * count + _RUN_BYTES * runs, 5 * count + _RUN_BYTES * runs]
            packed = stream.scratch(ends[-1])
            parts = (packed.part(ends[i], ends[i + 1] - ends[i]) for i in range(3))
            stream.launch("pack_runs", count, edges, starts, *parts)
            weights, heads, lows = np.split(stream.download(packed, np.uint8, ends[-1]), ends[1:3])
            src, dst = np.empty((2, count), node_dtype(self.space.rows.count))
            nodes = words.left.block.nodes, words.right.block.nodes
            _cpu.unpack_runs(heads.view(np.uint32), lows, *nodes, self.tiles.directed, src, dst)
        return Edges(src, dst, weights.view(np.float32))


def _key_fetcher(stream: Stream, cache: DeviceCache, keys: Table) -> Fetcher[Buffer]:
    def upload(count: int, read: Read, allocate: Allocate = stream.scratch) -> Buffer:
        return stream.write_rows(allocate(count * keys.row_bytes), keys.row_bytes, read)

    whole = cache.get(stream, keys, None, keys.nbytes, partial(upload, keys.count, keys.read))
    return Fetcher(stream, keys, whole, keys.row_bytes, upload)
