"""LSH keys on the GPU (hash.cuh, polytope.cuh)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.backends.cuda.blocks import padded_width
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.rows import quads_in, row_bytes, upload_rows
from graphbuild.backends.cuda.stream import WARP, Allocate, Stream, padded
from graphbuild.backends.cuda.tile import TILE, launch_tiles
from graphbuild.backends.protocol import Planes, Polytopes

HASH_ROWS = 8  # As in hash.cuh.
DIRECTIONS = 64  # As in polytope.cuh.


class _DevicePlanes(NamedTuple):
    units: Buffer
    unit_offsets: Buffer
    normals: Buffer
    offsets: Buffer
    words: int


def hash_rows(stream: Stream, cache: DeviceCache, rows: np.ndarray, planes: Planes) -> np.ndarray:
    rounds, _, dim = planes.normals.shape
    keys = np.zeros((len(rows), rounds, planes.words), np.uint32)
    if not keys.size:
        return keys
    dtype = np.dtype(np.float32 if rows.dtype == np.float32 else np.float64)
    round_bytes = planes.words * WARP * (4 * quads_in(dim) * 12 + 16)
    round_step = min(rounds, max(1, min(stream.nbytes // 4, 8 << 20) // round_bytes))
    row_step = max(1, stream.nbytes // 2 // (row_bytes(dtype, dim) + 4 * round_step * planes.words))

    for start in range(0, len(rows), row_step):
        block = slice(start, start + row_step)
        count = len(rows[block])
        with stream.scope():
            read = partial(_read, rows[block], dtype)
            on_gpu = upload_rows(stream, dtype, dim, count, read)
            for first in range(0, rounds, round_step):
                some = slice(first, min(first + round_step, rounds))
                fill = partial(_upload_planes, stream, planes, some)
                with stream.scope():
                    nbytes = (some.stop - first) * round_bytes
                    held = cache.get(stream, planes, first, nbytes, fill) or fill(stream.scratch)
                    out = stream.scratch(4 * count * held.words)
                    threads = WARP * held.words * -(-count // HASH_ROWS)
                    stream.launch(f"hash_{dtype.name}", threads, on_gpu, count, held, out)
                    words = stream.download(out, np.uint32, count * held.words)
                keys[block, some] = words.reshape(count, -1, planes.words)
    return keys


def hash_codes(stream: Stream, codes: np.ndarray, polytopes: Polytopes) -> np.ndarray:
    rounds, _, width = polytopes.directions.shape
    keys, width = np.zeros((len(codes), rounds, 1), np.uint32), padded_width(width)
    sizes = np.array(polytopes.blocks)[:, None]
    numbers = np.minimum(np.arange(DIRECTIONS), sizes - 1).astype(np.int32)
    repeated = (np.cumsum(sizes, axis=0) - sizes + numbers).reshape(-1)
    round_step = max(1, stream.nbytes // 4 // (numbers.size * (width + 4)))
    row_step = max(1, stream.nbytes // 2 // (width + 4 * min(rounds, round_step)))
    for first in range(0, rounds, round_step):
        some = polytopes.directions[first : first + round_step, repeated]
        with stream.scope():
            directions = stream.upload(padded(some.reshape(-1, some.shape[2]), width))
            numbered = stream.upload(np.tile(numbers, (len(some), 1)))
            for start in range(0, len(codes), row_step):
                block = codes[start : start + row_step]
                with stream.scope():
                    out = stream.scratch(4 * len(block) * len(some))
                    launch_tiles(
                        stream, "hash_codes", -(-len(block) // TILE), width,
                        stream.upload(padded(block, width)), len(block), width,
                        directions, numbered, len(some), len(sizes), out,
                    )  # fmt: skip
                    found = stream.download(out, np.uint32, len(block) * len(some))
                place = np.s_[start : start + row_step, first : first + round_step, 0]
                keys[place] = found.reshape(len(block), -1)
    return keys


def _read(rows: np.ndarray, dtype: np.dtype, start: int, stop: int) -> np.ndarray:
    return rows[start:stop].astype(dtype, copy=False)


def _upload_planes(
    stream: Stream, planes: Planes, rounds: slice, allocate: Allocate
) -> _DevicePlanes:
    count, splits, dim = planes.normals[rounds].shape
    words, quads = count * planes.words, quads_in(dim)
    normals = np.zeros((count, WARP * planes.words, 4 * quads))
    normals[:, :splits, :dim] = planes.normals[rounds]
    offsets = np.full(normals.shape[:2], np.inf)
    offsets[:, :splits] = planes.offsets[rounds]
    lengths = np.linalg.norm(normals, axis=2)
    lengths[lengths == 0] = 1
    units = (normals / lengths[..., None]).astype(np.float32)
    return _DevicePlanes(
        stream.upload(units.reshape(words, WARP, quads, 4).swapaxes(1, 2), allocate),
        stream.upload(offsets / lengths, allocate),
        stream.upload(normals.reshape(words, WARP, 4 * quads).swapaxes(1, 2), allocate),
        stream.upload(offsets, allocate),
        words,
    )
