"""Buckets on the GPU: a stable radix sort, then the runs of equal keys (sort.cuh)."""

import numpy as np

from graphbuild.backends.cuda.stream import SPAN, WARP, Stream
from graphbuild.execute.cancel import heartbeat


def sort_bytes(keys: np.ndarray) -> int:
    """The device memory that `bucket` needs."""
    return keys.nbytes + 17 * len(keys) + 4096


def bucket(stream: Stream, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, words = keys.shape
    spans = -(-count // SPAN)
    values = stream.upload(keys)
    orders = [stream.scratch(4 * count), stream.scratch(4 * count)]
    counters = stream.counters(256 * spans)
    order = None
    for turn, (word, shift) in enumerate(_digits(keys)):
        heartbeat()
        so_far = (values, count, words, order)
        order = orders[turn % 2]
        stream.launch("count_digits", WARP * spans, so_far, word, shift, counters)
        stream.scan(counters, 256 * spans)
        stream.launch("place_digits", WARP * spans, so_far, word, shift, counters, order)
    assert order is not None

    marks = stream.counters(count)
    stream.launch("mark_runs", count, (values, count, words, order), marks)
    runs = stream.total(marks, count)
    starts = stream.counters(runs)
    stream.launch("list_runs", count + 1, marks, count, starts)
    return (
        stream.download(order, np.int32, count).astype(np.int64),
        stream.download(starts, np.int32, runs + 1).astype(np.int64),
    )


def _digits(keys: np.ndarray) -> list[tuple[int, int]]:
    """The bytes to sort by, least significant first: those that are ever set, and at least one."""
    digits = []
    for word in reversed(range(keys.shape[1])):
        bits = int(keys[:, word].max()).bit_length()
        digits += [(word, shift) for shift in range(0, bits, 8)]
    return digits or [(0, 0)]
