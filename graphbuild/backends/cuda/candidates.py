"""From the filter's words to candidates, in an order that is the same on every run (words.cuh)."""

from collections.abc import Iterator
from typing import NamedTuple

from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.filtering import Words
from graphbuild.backends.cuda.sorting import digits_of, sort
from graphbuild.backends.cuda.stream import Stream
from graphbuild.backends.cuda.tile import TILE
from graphbuild.execute.cancel import heartbeat


class Candidates(NamedTuple):
    """Pairs of positions in two blocks, and their weights, as in block.cuh."""

    pairs: Buffer
    weights: Buffer
    size: int

    @classmethod
    def room(cls, stream: Stream, size: int) -> "Candidates":
        return cls(stream.scratch(8 * size), stream.scratch(4 * size), size)

    def part(self, start: int, size: int) -> "Candidates":
        pairs, weights = (
            self.pairs.part(8 * start, 8 * size),
            self.weights.part(4 * start, 4 * size),
        )
        return Candidates(pairs, weights, size)


def expand(stream: Stream, words: Words, most: int) -> Iterator[tuple[int, Candidates]]:
    """At most `most` at a time, each with the number of its first; valid until the next."""
    with stream.scope():
        count, digits = words.size, digits_of(0, words.strips * TILE - 1)
        order, starts = sort(stream, words.rows, count, 1, digits), stream.counters(count)
        stream.launch("count_by_word", count, words.each, order, count, starts)
        stream.scan(starts, count)
        for skipped in range(0, words.candidates, most):
            heartbeat()
            with stream.scope():
                some = Candidates.room(stream, min(most, words.candidates - skipped))
                sorted_words = (words.each, order, starts, count, words.lists)
                stream.launch("expand", count, *sorted_words, skipped, some)
                yield skipped, some
