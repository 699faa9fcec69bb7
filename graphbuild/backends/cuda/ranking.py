"""A join of which only each left row's best edges, and those that tie with them, come back.

The entries stay on the GPU (lists.cuh). Each row meets its nearest cells first, in sweeps of
growing size, and after each sweep its filter's limit falls to what its K-th best allows.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from graphbuild.backends.cuda.blocks import Side
from graphbuild.backends.cuda.candidates import Candidates
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.filtering import GROUP_ROWS, Sweep
from graphbuild.backends.cuda.joining import Join
from graphbuild.backends.cuda.meetings import nearest_meetings, other_meetings, some_meetings
from graphbuild.backends.cuda.sorting import digits_of, sort
from graphbuild.graph.edges import Edges, node_dtype

ENTRY = np.dtype([("left", "u4"), ("falling", "u4"), ("node", "i8")])  # As in lists.cuh.
_ENTRY_BYTES = 44  # Two copies, and what sorting them takes.
_MOST_ENTRIES = 1 << 21
_NEAR_GROUPS = (1, 4, 16, 64)  # The sweeps end after so many of a row's nearest groups.
_GROWTH = 4  # Of the parts in which it meets the very nearest.


def best_edges(join: Join) -> Iterator[Edges]:
    for left, groups in join.filter.lefts():
        yield from _Lists(join, left).search(groups)


class _Lists:
    """Those of one left block, in an eighth of the scratch memory."""

    def __init__(self, join: Join, left: Side) -> None:
        self.join, self.stream, self.left, self.nodes = join, join.stream, left, left.block.nodes
        self.k, self.metric, floors = int(join.tiles.best), join.space.metric, join.tiles.floors
        self.room = max(2, min(self.stream.nbytes // 8 // _ENTRY_BYTES, _MOST_ENTRIES))
        self.entries, self.spare = (self.stream.scratch(16 * self.room) for _ in range(2))
        self.held = self.ranked = 0  # The entries, and those of them that the last cut left.
        bars = np.full(len(self.nodes), -np.inf)
        if floors is not None:
            known = np.isfinite(floors := floors[left.block.begin :][: len(bars)].astype(float))
            bars[known] = floors[known] - 3 * self.metric.error(floors[known])
        self.bars, self.limits = self.stream.upload(bars), self.stream.scratch(4 * len(bars))
        self._tighten(bars)

    def search(self, groups: np.ndarray) -> Iterator[Edges]:
        for sweep in self._sweeps(groups):
            for words in self.join.filter.sweep(self.left, sweep):
                for edges in self.join.edges(words, self.bars):
                    yield from self._enter(words.right, edges)
            yield from self._cut()
            # Limits change only here, so no buffer's size decides what narrow margins miss.
            self._tighten(self.stream.download(self.bars, np.float64, len(self.nodes)))
        yield from self._download(self.entries, 0, self.held)

    def _sweeps(self, groups: np.ndarray) -> Iterator[Sweep]:
        tiles = self.join.tiles
        near = nearest_meetings(tiles, groups, _NEAR_GROUPS[-1])
        ends = [0, max(64, 2 * self.k)] if tiles.floors is None else [0]
        while 0 < _GROWTH * ends[-1] < GROUP_ROWS:
            ends.append(_GROWTH * ends[-1])
        for columns in pairwise([end for end in ends if end < GROUP_ROWS] + [GROUP_ROWS]):
            yield Sweep(partial(some_meetings, near[:, 0]), columns, self.limits)
        for first, last in pairwise(_NEAR_GROUPS):
            pairs = near[:, first:last].reshape(-1, 2)
            yield Sweep(partial(some_meetings, pairs), limits=self.limits)
        yield Sweep(partial(other_meetings, tiles, groups, near), limits=self.limits)

    def _tighten(self, bars: np.ndarray) -> None:
        space, limit = self.join.space, self.join.filter.limit
        limits, known = np.full(len(bars), limit, np.int32), np.flatnonzero(bars > -np.inf)
        radii = self.metric.radii(space.rows, self.nodes[known], bars[known])
        limits[known] = np.minimum(limit, space.limits(radii))
        self.stream.write(self.limits, limits)

    def _enter(self, right: Side, edges: Candidates) -> Iterator[Edges]:
        start = 0
        while start < edges.size:
            if self.held == self.room:
                yield from self._cut()
                if 2 * self.held > self.room:  # The host takes them over; the bars still hold.
                    yield from self._download(self.entries, 0, self.held)
                    self.held = self.ranked = 0
            size = min(edges.size - start, self.room - self.held)
            to = self.entries.part(16 * self.held, 16 * size)
            self.stream.launch("enter", size, right.on_gpu, edges.part(start, size), to)
            start, self.held = start + size, self.held + size

    def _cut(self) -> Iterator[Edges]:
        """Raises the bars and keeps K entries a row. Yields those that tie with a row's last."""
        stream, count = self.stream, self.held
        if count == self.ranked:
            return
        with stream.timed("rank", self.join.tally), stream.scope():
            digits = digits_of(1, 2**32 - 1) + digits_of(0, len(self.nodes) - 1)
            ranked = (self.entries, sort(stream, self.entries, count, 4, digits), count, self.k)
            errors = float(self.metric.absolute_error), float(self.metric.relative_error)
            stream.launch("raise_bars", count, ranked, *errors, self.bars)
            counters = stream.upload(np.zeros(2, np.uint64))
            stream.launch("cut_lists", count, ranked, self.bars, self.spare, counters)
            self.held, tied = stream.download(counters, np.uint64, 2).tolist()
        self.entries, self.spare, self.ranked = self.spare, self.entries, self.held
        yield from self._download(self.entries, count - tied, tied)

    def _download(self, entries: Buffer, first: int, count: int) -> Iterator[Edges]:
        if count:
            with self.stream.timed("copy", self.join.tally):
                found = self.stream.download(entries, ENTRY, count, first)
            falling, dtype = found["falling"], node_dtype(self.join.space.rows.count)
            weights = np.where(falling >> 31, falling, falling ^ np.uint32(2**31 - 1))
            src, dst = self.nodes[found["left"]].astype(dtype), found["node"].astype(dtype)
            yield Edges(src, dst, weights.view(np.float32))
