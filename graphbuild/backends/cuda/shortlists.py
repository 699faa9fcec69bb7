"""`meetings.KeptLists` on a GPU: leaves, local joins (links.cuh) and scoring (heads.cuh)."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from graphbuild.backends.cuda.blocks import DeviceBlock, Loader
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.candidates import Candidates
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.filtering import DeviceMeetings
from graphbuild.backends.cuda.offers import Lists, Ranking, meetings_of, offer, pick, picked
from graphbuild.backends.cuda.rows import resident_rows, score_kernel
from graphbuild.backends.cuda.stream import WARP, Allocate, Stream
from graphbuild.backends.meetings import (
    ASKS,
    FRESH,
    LISTED,
    ROLE_BITS,
    Links,
    Meetings,
    Members,
    Scored,
)
from graphbuild.backends.protocol import Groups, Space
from graphbuild.execute.cancel import heartbeat
from graphbuild.native._cpu import NO_ENTRY

HEAD = np.dtype([("position", "i4"), ("weight", "f4")])  # As in heads.cuh.
_CENTRE_BYTES, _MEMBER_BYTES, _LINK_BYTES = 32, 4, 12  # In a band. A reversed link is a member too.
_LEAST_BAND = 128  # Each band reads all the links.
_STAMPS = 3

Streams = Callable[[], AbstractContextManager[Stream]]


@dataclass(eq=False)
class DeviceLists:
    streams: Streams
    cache: DeviceCache
    space: Space
    right_angle: float
    block: DeviceBlock
    ranking: Ranking
    lengths: Buffer | None
    lists: Lists
    links: Buffer  # Room for a copy of the lists, from which a join makes its tiles.

    @classmethod
    def of(
        cls,
        streams: Streams,
        cache: DeviceCache,
        space: Space,
        groups: Groups,
        ranking: Members,
        size: int,
    ) -> "DeviceLists | None":
        """None if the cache has no room."""
        count = len(groups.nodes)

        def fill(allocate: Allocate) -> DeviceLists:
            assert block
            ranked = Ranking(block.codes, allocate(4 * count))
            lengths = None if ranking.lengths is None else stream.upload(ranking.lengths, allocate)
            keys, links = (allocate(8 * size * count) for _ in range(2))
            ranked.squared(stream, ranking.rest, ranking.rest_weight)
            held = block, ranked, lengths, Lists(keys, size), links
            return cls(streams, cache, space, ranking.right_angle, *held)

        with streams() as stream:
            block = Loader(stream, cache, space.codes).whole(groups)
            return block and cache.give(stream, count * (16 * size + 8), fill)

    @property
    def count(self) -> int:
        return self.ranking.squares.nbytes // 4

    def write(self, start: int, keys: np.ndarray) -> None:
        with self.streams() as stream:
            to = self.lists.keys.part(8 * self.lists.size * start, keys.nbytes)
            stream.write(to, np.where(keys == NO_ENTRY, keys, keys & ~_STAMPS))

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.take(range(start, stop))

    def take(self, positions: range | np.ndarray) -> np.ndarray:
        return self.words(positions, range(2 * self.lists.size)).view(np.int64)

    def words(self, positions: range | np.ndarray, words: Sequence[int]) -> np.ndarray:
        with self.streams() as stream:
            return picked(stream, self.lists, positions, np.array(words))

    def meet(self, tiles: Meetings) -> None:
        members = tiles.members[tiles.starts[0] : tiles.starts[-1]]
        positions, roles = (members >> ROLE_BITS).view(np.int32), members.astype(np.uint8)

        def side(heeded: int, wanted: int) -> tuple[np.ndarray, np.ndarray]:
            at = np.flatnonzero(roles & heeded == wanted)
            return positions[at], at.searchsorted(tiles.starts - tiles.starts[0])

        for asks, listed in ((ASKS | FRESH, LISTED), (ASKS, LISTED | FRESH)):
            left, tops = side(ASKS | FRESH, asks)
            if not len(left):
                continue
            right, edges = side(listed, listed)
            sides = np.c_[tops[:-1], np.diff(tops), edges[:-1] + len(left), np.diff(edges)]
            with self.streams() as stream:
                self._offer(stream, meetings_of(stream, sides, np.append(left, right)))

    def join(self, rule: Links) -> None:
        count, first = self.count, 0
        with self.streams() as stream:
            pick(stream, self.lists, range(count), np.arange(2 * rule.used), self.links)
            each = _CENTRE_BYTES + rule.used * (_MEMBER_BYTES + _LINK_BYTES)
            step = usual = max(_LEAST_BAND, stream.nbytes // 2 // each)
            while first < count:
                heartbeat()
                with stream.scope():
                    joined = self._join_band(stream, rule, first, step := min(step, count - first))
                first, step = (first + step, usual) if joined else (first, step // 2)

    def _join_band(self, stream: Stream, rule: Links, first: int, count: int) -> bool:
        """False if too many links lead to these centres for the stream's memory."""
        links, band = Lists(self.links, rule.used), (first, count, rule.begin, rule.end)
        total = self.count * rule.used
        starts, counts = (stream.upload(np.zeros(count + 1, np.int32)) for _ in range(2))
        stream.launch("reverse_links", total, links, total, band, starts, None, None)
        found = stream.total(starts, count)
        each = _CENTRE_BYTES + _MEMBER_BYTES * rule.used
        if count > _LEAST_BAND and count * each + found * _LINK_BYTES > stream.spare:
            return False
        keys, members = stream.scratch(8 * found), stream.scratch(4 * (found + count * rule.used))
        meetings = DeviceMeetings(
            stream.scratch(20 * count), stream.counters(count), count, members
        )
        stream.launch("reverse_links", total, links, total, band, counts, starts, keys)
        listed = rule.listed, rule.first_listed
        stream.launch("link_tiles", WARP * count, links, band, starts, keys, *listed, meetings)
        self._offer(stream, meetings)
        return True

    def _offer(self, stream: Stream, meetings: DeviceMeetings) -> None:
        sides = self.ranking, self.ranking
        offer(stream, sides, meetings, self.lists, self.lengths, self.right_angle)

    def scored(self, span: tuple[int, int], length: int, k: int) -> Scored | None:
        table, metric, width = self.space.rows, self.space.metric, self.space.codes.width
        if not metric.has_kernel:
            return None
        errors = float(metric.absolute_error), float(metric.relative_error)
        best, tied = np.empty((span[1] - span[0], k), HEAD), np.empty(span[1] - span[0], bool)
        with self.streams() as stream:
            rows = resident_rows(stream, self.cache, table, metric, width, (0, table.count))
            if not rows:
                return None
            for start in range(0, len(best), step := max(1, stream.nbytes // 32 // length)):
                count = min(step, len(best) - start)
                with stream.scope():
                    pairs = Candidates.room(stream, count * length)
                    found = stream.scratch(HEAD.itemsize * count * k), stream.scratch(4 * count)
                    heads = self.lists, span[0] + start, length, pairs
                    stream.launch("pair_heads", pairs.size, *heads)
                    scored = self.block, self.block, pairs, (rows, rows), -np.inf, None
                    stream.launch(score_kernel(self.space, "pairs"), pairs.size, *scored)
                    stream.launch("best_heads", pairs.size, pairs, length, k, *errors, *found)
                    best[start:][:count] = stream.download(found[0], HEAD, count * k).reshape(-1, k)
                    tied[start:][:count] = stream.download(found[1], np.int32, count)
        return Scored(best["position"], best["weight"], tied)
