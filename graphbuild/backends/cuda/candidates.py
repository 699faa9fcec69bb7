"""From tiles to candidates: the pairs whose codes are near (filter.cuh)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphbuild.backends.cuda.blocks import PIECE, Block, DeviceBlock, code_width, cut
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.stream import WARP, Stream, padded
from graphbuild.backends.protocol import CellRule, Space, Tiles
from graphbuild.execute.cancel import heartbeat

STRIP_ROWS, TILE_COLUMNS = 64, 32  # As in filter.cuh.
_TILE_BYTES = STRIP_ROWS * TILE_COLUMNS // 8
_MOST_MASK_BYTES = 1 << 27  # So that a pass's candidates can be counted in an int32.
_MOST_WARPS = 1 << 17


class Sides(NamedTuple):
    left: Block
    right: Block
    device_left: DeviceBlock
    device_right: DeviceBlock


class Candidates(NamedTuple):
    """Pairs of positions in two blocks; valid until the next are asked for."""

    sides: Sides
    pairs: Buffer
    size: int


class _Schedule(NamedTuple):
    """As in filter.cuh, with groups numbered within their blocks."""

    groups: np.ndarray
    firsts: np.ndarray
    starts: np.ndarray


class Filter:
    """Uses half of the stream's scratch memory: an eighth for each block, a quarter for masks."""

    def __init__(
        self,
        stream: Stream,
        cache: DeviceCache,
        space: Space,
        tiles: Tiles,
        tally: dict[str, float],
    ) -> None:
        self.stream, self.cache, self.tiles, self.tally = stream, cache, tiles, tally
        self.codes = space.codes
        self.pieces = code_width(space.codes) // PIECE
        self.limit = self.reach = space.limit(tiles.threshold)
        self.meetings = int(np.maximum(0, -((tiles.first - tiles.last) // tiles.step)).sum())
        self.met = 0
        self.centroids: Buffer | None = None
        if isinstance(tiles.rule, CellRule):
            centroids = np.asarray(tiles.rule.centroids, np.int8)
            self.centroids = stream.upload(padded(centroids, code_width(space.codes)))
            self.reach = max(-1, min(self.limit, int(tiles.rule.high)))

    def candidates(self, most: int) -> Iterator[Candidates]:
        """Yields the candidates, at most `most` at a time, always in the same order."""
        stream, tiles = self.stream, self.tiles
        rights = cut(tiles.right, self.codes, stream.nbytes // 8)
        for left in cut(tiles.left, self.codes, stream.nbytes // 8):
            with stream.scope():
                device_left = None
                for right, schedule in self._schedules(left, rights):
                    device_left = device_left or self._load(left)
                    with stream.scope():
                        device_right = device_left if right == left else self._load(right)
                        sides = Sides(left, right, device_left, device_right)
                        yield from self._meet(sides, schedule, most)

    def _load(self, block: Block) -> DeviceBlock:
        with self.stream.timed("upload", self.tally):
            return block.load(self.stream, self.cache, self.codes)

    def _schedules(self, left: Block, rights: list[Block]) -> Iterator[tuple[Block, _Schedule]]:
        step = self.tiles.step
        first = np.asarray(self.tiles.first[left.first : left.last], np.int64)
        last = np.asarray(self.tiles.last[left.first : left.last], np.int64)
        groups = np.flatnonzero(first < last)
        if not len(groups):
            return
        first, last = first[groups], last[groups]
        lowest, highest = first.min(), last.max()
        for right in rights:
            if right.last <= lowest or right.first >= highest:
                continue
            inside = np.maximum(first, right.first + (first - right.first) % step)
            turns = -((inside - np.minimum(last, right.last)) // step)
            met = turns > 0
            if met.any():
                starts = np.concatenate([[0], np.cumsum(turns[met])])
                firsts = (inside[met] - right.first).astype(np.int32)
                yield right, _Schedule(groups[met].astype(np.int32), firsts, starts)

    def _meet(self, sides: Sides, schedule: _Schedule, most: int) -> Iterator[Candidates]:
        stream = self.stream
        arrays = (stream.upload(array) for array in schedule)
        on_gpu = (*arrays, len(schedule.groups), self.tiles.step)
        stride = -(-int(sides.right.sizes.max()) // TILE_COLUMNS)
        total, step = int(schedule.starts[-1]), _clamp(stream.nbytes // 512, _MOST_WARPS)
        for first in range(0, total, step):
            count = min(step, total - first)
            with stream.scope():
                meetings, starts = stream.scratch(8 * count), stream.counters(count)
                with stream.timed("filter", self.tally):
                    stream.launch(
                        "meet", WARP * count, sides.device_left, sides.device_right, self.pieces,
                        on_gpu, first, count, self.centroids, self.reach, meetings, starts,
                    )  # fmt: skip
                    strips = stream.total(starts, count)
                yield from self._filter(sides, (meetings, starts, count), strips, stride, most)
            self.met += count
            heartbeat(self.met / self.meetings)

    def _filter(
        self, sides: Sides, meetings: tuple[Buffer, Buffer, int], total: int, stride: int, most: int
    ) -> Iterator[Candidates]:
        stream = self.stream
        room = min(stream.nbytes // 4, _MOST_MASK_BYTES)
        step = _clamp(room // (stride * _TILE_BYTES + 20), _MOST_WARPS)
        for first in range(0, total, step):
            heartbeat((self.met + meetings[2] * first / total) / self.meetings)
            count = min(step, total - first)
            with stream.scope():
                masks = stream.scratch(count * stride * _TILE_BYTES)
                strips, starts = stream.scratch(16 * count), stream.counters(count)
                with stream.timed("filter", self.tally):
                    stream.launch(
                        "filter", WARP * count, sides.device_left, sides.device_right, self.pieces,
                        *meetings, first, count, self.limit, int(self.tiles.directed), stride,
                        masks, strips, starts,
                    )  # fmt: skip
                    found = stream.total(starts, count)
                for skipped in range(0, found, most):
                    heartbeat()
                    size = min(most, found - skipped)
                    with stream.scope():
                        pairs = stream.scratch(8 * size)
                        stream.launch(
                            "expand", WARP * count, masks, stride, strips, starts, count,
                            skipped, size, pairs,
                        )  # fmt: skip
                        yield Candidates(sides, pairs, size)


def _clamp(count: int, most: int) -> int:
    return max(1, min(count, most))
