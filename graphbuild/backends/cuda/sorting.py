"""Buckets on the GPU: a stable radix sort, then the runs of equal keys (sort.cuh)."""

import numpy as np

from graphbuild.backends.cuda.lane import SPAN, WARP, Lane
from graphbuild.execute.pulse import pulse


def sort_bytes(keys: np.ndarray) -> int:
    """The device memory that `bucket` needs."""
    return keys.nbytes + 17 * len(keys) + 4096


def bucket(lane: Lane, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, words = keys.shape
    spans = -(-count // SPAN)
    values = lane.upload(keys)
    orders = [lane.scratch(4 * count), lane.scratch(4 * count)]
    counters = lane.counters(256 * spans)
    order = None
    for turn, (word, shift) in enumerate(_digits(keys)):
        pulse()
        so_far = (values, count, words, order)
        order = orders[turn % 2]
        lane.launch("count_digits", WARP * spans, so_far, word, shift, counters)
        lane.scan(counters, 256 * spans)
        lane.launch("place_digits", WARP * spans, so_far, word, shift, counters, order)
    assert order is not None

    marks = lane.counters(count)
    lane.launch("mark_runs", count, (values, count, words, order), marks)
    runs = lane.total(marks, count)
    starts = lane.counters(runs)
    lane.launch("list_runs", count + 1, marks, count, starts)
    return (
        lane.download(order, np.int32, count).astype(np.int64),
        lane.download(starts, np.int32, runs + 1).astype(np.int64),
    )


def _digits(keys: np.ndarray) -> list[tuple[int, int]]:
    """The bytes to sort by, least significant first: those that are ever set, and at least one."""
    digits = []
    for word in reversed(range(keys.shape[1])):
        bits = int(keys[:, word].max()).bit_length()
        digits += [(word, shift) for shift in range(0, bits, 8)]
    return digits or [(0, 0)]
