"""A stable radix sort on the GPU, and buckets: the runs of equal keys (sort.cuh)."""

import numpy as np

from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.stream import SPAN, WARP, Stream
from graphbuild.execute.cancel import heartbeat

Digits = list[tuple[int, int]]  # Each byte to sort by, as a word and a shift; the lowest first.


def digits_of(word: int, largest: int) -> Digits:
    """The bytes of a word that values up to `largest` can set, and at least one."""
    return [(word, shift) for shift in range(0, max(1, largest.bit_length()), 8)]


def sort(stream: Stream, keys: Buffer, count: int, words: int, digits: Digits) -> Buffer:
    """The order of `count` keys, each of so many uint32 `words`, as int32."""
    spans, order, result = -(-count // SPAN), None, stream.scratch(4 * count)
    with stream.scope():
        orders, counters = (result, stream.scratch(4 * count)), stream.counters(256 * spans)
        for turn, (word, shift) in enumerate(digits, 1):
            heartbeat()
            so_far, order = (keys, count, words, order), orders[(len(digits) - turn) % 2]
            stream.launch("count_digits", WARP * spans, so_far, word, shift, counters)
            stream.scan(counters, 256 * spans)
            stream.launch("place_digits", WARP * spans, so_far, word, shift, counters, order)
    return result


def sort_bytes(keys: np.ndarray) -> int:
    """The device memory that `bucket` needs."""
    return keys.nbytes + 17 * len(keys) + 4096


def bucket(stream: Stream, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (count, words), values = keys.shape, stream.upload(keys)
    digits = [d for w in reversed(range(words)) for d in digits_of(w, int(keys[:, w].max()))]
    order, marks = sort(stream, values, count, words, digits), stream.counters(count)
    stream.launch("mark_runs", count, (values, count, words, order), marks)
    runs = stream.total(marks, count)
    starts = stream.counters(runs)
    stream.launch("list_runs", count + 1, marks, count, starts)
    return (
        stream.download(order, np.int32, count).astype(np.int64),
        stream.download(starts, np.int32, runs + 1).astype(np.int64),
    )
