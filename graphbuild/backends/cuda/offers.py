"""Offers rectangles of codes to lists on the GPU, and reads those back (shortlists.cuh)."""

from typing import NamedTuple

import numpy as np

from graphbuild.backends.cuda.blocks import PIECE, padded_width
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.filtering import DeviceMeetings
from graphbuild.backends.cuda.stream import Stream, padded
from graphbuild.backends.cuda.tile import TILE, launch_tiles
from graphbuild.native._cpu import NO_ENTRY

MOST_LEADERS_FAN = 64  # An entry's cost grows with the list, so the CPU finds longer ones.


class Ranking(NamedTuple):
    codes: Buffer
    squares: Buffer

    def squared(self, stream: Stream, rest: int = 0, rest_weight: int = 0) -> "Ranking":
        count = self.squares.nbytes // 4
        pieces = self.codes.nbytes // count // PIECE
        arguments = self.codes, count, pieces, rest, rest_weight, self.squares
        stream.launch("square_for_ranks", count, *arguments)
        return self


class Lists(NamedTuple):
    keys: Buffer
    size: int


def meetings_of(stream: Stream, sides: np.ndarray, lists: np.ndarray | None) -> DeviceMeetings:
    """A row of `sides` has the start and the count of a meeting's left rows, and of its right."""
    each = np.zeros((len(sides), 5), np.int32)
    each[:, :4] = sides
    strips = np.zeros(len(each) + 1, np.int32)
    strips[:-1] = -(-each[:, 1] // TILE) * (each[:, 3] > 0)
    positions = None if lists is None else stream.upload(lists)
    return DeviceMeetings(stream.upload(each), stream.upload(strips), len(each), positions)


def offer(
    stream: Stream,
    sides: tuple[Ranking, Ranking],
    meetings: DeviceMeetings,
    lists: Lists,
    lengths: Buffer | None = None,
    right_angle: float = 0.0,
) -> None:
    width = 4 * sides[0].codes.nbytes // sides[0].squares.nbytes
    if strips := stream.total(meetings.strips, meetings.size):
        arguments = *sides, width, meetings, lists, lengths, float(right_angle)
        launch_tiles(stream, "offer_tiles", strips, width, *arguments)


def pick(
    stream: Stream, lists: Lists, rows: range | np.ndarray, words: np.ndarray, to: Buffer
) -> None:
    """Copies these 32-bit words of some lists."""
    where = (None, rows.start) if isinstance(rows, range) else (stream.upload(rows.astype("i4")), 0)
    shape = len(rows), stream.upload(words.astype(np.int32)), len(words)
    stream.launch("pick_words", len(rows) * len(words), lists, *where, *shape, to)


def picked(stream: Stream, lists: Lists, rows: range | np.ndarray, words: np.ndarray) -> np.ndarray:
    found = np.empty((len(rows), len(words)), np.uint32)
    for start in range(0, len(rows), step := max(1, stream.nbytes // 8 // (4 + 4 * len(words)))):
        with stream.scope():
            part = found[start : start + step].reshape(-1)
            to = stream.scratch(part.nbytes)
            pick(stream, lists, rows[start : start + step], words, to)
            part[:] = stream.download(to, np.uint32, len(part))
    return found


def nearest_leaders(stream: Stream, codes: np.ndarray, leaders: np.ndarray, fan: int) -> np.ndarray:
    width, nearest = padded_width(codes.shape[1]), np.empty((len(codes), fan), np.uint16)

    def uploaded(some: np.ndarray) -> Ranking:
        on_gpu = stream.upload(padded(some, width))
        return Ranking(on_gpu, stream.scratch(4 * len(some))).squared(stream)

    right = uploaded(leaders)
    for start in range(0, len(codes), step := max(1, stream.nbytes // 2 // (width + 4 + 8 * fan))):
        count = len(some := codes[start : start + step])
        with stream.scope():
            lists = Lists(stream.upload(np.full(count * fan, NO_ENTRY)), fan)
            meetings = meetings_of(stream, np.array([[0, count, 0, len(leaders)]]), None)
            offer(stream, (uploaded(some), right), meetings, lists)
            entries = picked(stream, lists, range(count), 2 * np.arange(fan))
        nearest[start : start + step] = entries >> 2
    return nearest
