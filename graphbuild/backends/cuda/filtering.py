"""From tiles to words, the pairs whose codes are near (meet.cuh, filter.cuh)."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.backends.cuda.blocks import PIECE, Loader, Side, padded_width
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.meetings import Meetings, all_meetings, busy_groups, count_meetings
from graphbuild.backends.cuda.stream import WARP, Stream, padded
from graphbuild.backends.cuda.tile import TILE, launch_tiles
from graphbuild.backends.protocol import CellRule, Space, Tiles
from graphbuild.execute.cancel import heartbeat

STRIP_TILES, WORD_BITS = 16, 32  # As in filter.cuh.
GROUP_ROWS = TILE * STRIP_TILES
_TILE_WORDS = TILE * TILE // WORD_BITS
_MEETING_BYTES, _MOST_MEETINGS = 64, 1 << 19
_WORD_BYTES = 40  # With its row, and what sorting it takes.
_FIRST_PASS, _LONGEST_PASS = 1 << 18, 1 << 25  # In tiles.
_FILL = 0.6  # A pass is planned to fill this share of the room for words,
_GROWTH = 64  # and to be at most this many times as long as the last.


class Sweep(NamedTuple):
    meetings: Meetings
    columns: tuple[int, int] = (0, GROUP_ROWS)  # The rows of each right group that take part.
    limits: Buffer | None = None  # By left position, in place of the threshold's.


class Words(NamedTuple):
    """What one pass found; valid until the next is asked for."""

    left: Side
    right: Side
    lists: Buffer | None
    each: Buffer
    rows: Buffer
    dense: Buffer
    strips: int
    size: int
    dense_size: int
    candidates: int


class DeviceMeetings(NamedTuple):
    each: Buffer
    strips: Buffer
    size: int
    lists: Buffer | None


def filter_kernel(width: int) -> str:
    return next((f"filter_{most}" for most in (32, 64, 128) if width <= most), "filter_wide")


class Filter:
    """Uses a quarter of the scratch memory for words, and what nothing else needs for meetings."""

    def __init__(
        self,
        stream: Stream,
        cache: DeviceCache,
        space: Space,
        tiles: Tiles,
        tally: dict[str, float],
    ) -> None:
        self.stream, self.tiles, self.tally = stream, tiles, tally
        self.limit, width = space.limit(tiles.threshold), padded_width(space.codes.width)
        self.pieces, self.loader = width // PIECE, Loader(stream, cache, space.codes)
        self._width, self._kernel = width, filter_kernel(width)
        self._room = max(_TILE_WORDS, stream.nbytes // 4 // _WORD_BYTES)
        self._pass, self._met, self._meetings = _FIRST_PASS, 0, int(count_meetings(tiles).sum())
        self.centroids: Buffer | None = None
        with stream.timed("upload", tally):
            self._rights = self.loader.cut(tiles.right)
        if isinstance(tiles.rule, CellRule):
            self.centroids = stream.upload(padded(np.asarray(tiles.rule.centroids, np.int8), width))
            self._reach = min(1.0, max(0, int(tiles.rule.high)) / max(1, self.limit))

    def lefts(self) -> Iterator[tuple[Side, np.ndarray]]:
        """Each left block in turn, with those of its groups that meet any."""
        for block in self.loader.cut(self.tiles.left):
            if len(groups := busy_groups(self.tiles, block)):
                with self.stream.scope():
                    with self.stream.timed("upload", self.tally):
                        left = self.loader.load(block)
                    yield left, groups

    def everything(self) -> Iterator[Words]:
        for left, groups in self.lefts():
            yield from self.sweep(left, Sweep(partial(all_meetings, self.tiles, groups)))

    def sweep(self, left: Side, sweep: Sweep) -> Iterator[Words]:
        stream = self.stream
        room = stream.spare - stream.nbytes * 5 // 8  # Less a block, words, candidates and rows.
        for block in self._rights:
            stride = int(left.block.sizes.max() + block.sizes.max()) if self.centroids else 0
            most = max(1, min(room // (_MEETING_BYTES + 8 * stride), _MOST_MEETINGS))
            with stream.scope():
                right = left if block == left.block else None
                for pairs in sweep.meetings(block, most):
                    with stream.timed("upload", self.tally):
                        right = right or self.loader.load(block)
                    with stream.scope():
                        meetings = self._meet(left, right, pairs, stride, sweep)
                        yield from self._filter(left, right, meetings, len(pairs), sweep)
                    self._met += len(pairs) * (sweep.columns[1] == GROUP_ROWS)
                    heartbeat(self._met / self._meetings)

    def _meet(
        self, left: Side, right: Side, pairs: np.ndarray, stride: int, sweep: Sweep
    ) -> DeviceMeetings:
        """The cell bound makes two meetings of each pair of groups."""
        stream, count = self.stream, len(pairs) * (2 if stride else 1)
        lists = stream.scratch(4 * stride * count) if stride else None
        meetings = DeviceMeetings(stream.scratch(20 * count), stream.counters(count), count, lists)
        if left.block.first or right.block.first:
            pairs = pairs - np.array([left.block.first, right.block.first], np.int32)
        schedule = (stream.upload(pairs), len(pairs), *sweep.columns, int(self.tiles.directed))
        both = (left.on_gpu, right.on_gpu, schedule, meetings)
        if lists:
            bound = (self.pieces, self.centroids, (sweep.limits, self.limit), self._reach, stride)
            stream.launch("trim", WARP * len(pairs), *both, *bound)
        else:
            stream.launch("meet", count, *both)
        return meetings

    def _filter(
        self, left: Side, right: Side, meetings: DeviceMeetings, pairs: int, sweep: Sweep
    ) -> Iterator[Words]:
        """A pass whose words overflow is dropped whole, and a shorter one takes its place."""
        stream, room, begin = self.stream, self._room, 0
        with stream.timed("filter", self.tally):
            tiles = STRIP_TILES * stream.total(meetings.strips, meetings.size)
        found = stream.scratch(16 * room), stream.scratch(4 * room), stream.scratch(room // 8)
        counters = stream.scratch(24)
        while begin < tiles:
            heartbeat((self._met + pairs * begin / tiles) / self._meetings)
            end = min(begin + self._pass, tiles)
            end -= end % STRIP_TILES * (self._pass >= STRIP_TILES)  # A cut strip has shorter runs.
            strips = -(-end // STRIP_TILES) - begin // STRIP_TILES
            with stream.timed("filter", self.tally):
                stream.write(counters, np.zeros(3, np.uint64))
                launch_tiles(
                    stream, self._kernel, strips, self._width,
                    left.on_gpu, right.on_gpu, self._width, meetings,
                    (sweep.limits, self.limit), begin, end, (*found, counters, room),
                )  # fmt: skip
                count, dense, candidates = stream.download(counters, np.uint64, 3).tolist()
            fitting = int((end - begin) * _FILL * room / count) if count else _LONGEST_PASS
            self._pass = max(1, min(fitting, _GROWTH * self._pass, _LONGEST_PASS))
            if count > room:
                continue
            if count:
                yield Words(left, right, meetings.lists, *found, strips, count, dense, candidates)
            begin = end


def count_candidates(filter: Filter) -> Iterator[tuple[int, np.ndarray]]:
    """Yields runs of left positions: the first of each, and every position's candidates."""
    stream, tiles = filter.stream, filter.tiles
    for left, groups in filter.lefts():
        begin, end = tiles.left.starts[[groups[0], groups[-1] + 1]].tolist()
        found = stream.upload(np.zeros(end - begin, np.int32))
        for words in filter.sweep(left, Sweep(partial(all_meetings, tiles, groups))):
            first = begin - left.block.begin
            stream.launch("count_by_row", words.size, words.each, words.size, first, found)
        yield begin, stream.download(found, np.int32, end - begin)
