"""Codes on the GPU (encode.cuh), and their nearest centroids (nearest.cuh)."""

import numpy as np

from graphbuild.backends.codes import Encoded, Projection
from graphbuild.backends.cuda.blocks import PIECE, padded_width
from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.rows import Rows, quads_in, resident_rows, row_bytes, upload_rows
from graphbuild.backends.cuda.stream import WARP, Allocate, Stream, padded, reader
from graphbuild.backends.cuda.tile import TILE, launch_tiles
from graphbuild.execute.cancel import heartbeat
from graphbuild.metrics.euclidean import Euclidean
from graphbuild.vectors.table import Table

_DOUBLE = np.dtype(np.float64)


def encode(
    stream: Stream, cache: DeviceCache, rows: Table, span: tuple[int, int], projection: Projection
) -> Encoded:
    """Rows that fit on the GPU stay there, for the join."""
    (dim, k), width, metric = projection.shape, projection.width, projection.metric
    values = 4 * quads_in(dim)

    def upload(allocate: Allocate) -> tuple[Buffer | None, ...]:
        origin = np.full((1, dim), metric.origin, float) if isinstance(metric, Euclidean) else None
        axes = None if projection.axes is None else projection.axes.T
        arrays = (origin, projection.centre[None], axes)
        return tuple(
            None if a is None else stream.upload(padded(a, values), allocate) for a in arrays
        )

    origin, centre, axes = cache.get(
        stream, projection, None, 8 * values * (k + 2), upload
    ) or upload(stream.scratch)
    each = row_bytes(rows.dtype, dim) + row_bytes(_DOUBLE, dim) + 8 * k + width + 8
    step, error = max(1, stream.nbytes // 2 // each), 0.0
    codes = np.empty((span[1] - span[0], width), np.int8)
    for start in range(*span, step):
        heartbeat()
        count = min(step, span[1] - start)
        with stream.scope():
            some = resident_rows(stream, cache, rows, metric, width, (start, start + count))
            some = some or upload_rows(stream, rows.dtype, dim, count, reader(rows, start), False)
            centred = Rows.room(stream.scratch, _DOUBLE, dim, count)
            point = (origin, float(metric.unit), centre)
            stream.launch(f"centre_{rows.dtype.name}", WARP * count, some, count, *point, centred)
            along, out = stream.scratch(8 * count * k), stream.scratch(count * (8 + width))
            scales = float(projection.rest_mean), float(projection.scale)
            points = (along, centred.squares if k < dim else None, k, *scales)
            if projection.axes is None:
                points = (centred.values, None, values, *scales)
            elif warps := -(-count // WARP) * -(-k // WARP):
                stream.launch("project", WARP * warps, centred, count, axes, k, along)
            parts = out.part(8 * count, count * width), out.part(0, 8 * count)
            stream.launch("quantise", WARP * count, points, count, width, *parts)
            errors, found = np.split(stream.download(out, np.int8, out.nbytes), [8 * count])
        codes[start - span[0] :][:count] = found.reshape(count, width)
        error = max(error, float(errors.view(np.float64).max()))
    return Encoded(codes, error**0.5 + projection.scale * projection.slack)


def assign_cells(stream: Stream, codes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    width, cells = padded_width(codes.shape[1]), np.empty(len(codes), np.int32)
    count, pieces = len(centroids), width // PIECE
    points, terms = stream.upload(padded(centroids, width)), stream.scratch(4 * count)
    stream.launch("square_codes", count, points, count, pieces, 1, terms)
    step = max(1, stream.nbytes // 2 // (width + 4))
    for start in range(0, len(codes), step):
        size = len(block := codes[start : start + step])
        with stream.scope():
            on_gpu, out = stream.upload(padded(block, width)), stream.scratch(4 * size)
            arguments = (on_gpu, size, width, points, terms, count, out)
            launch_tiles(stream, "nearest_centroids", -(-size // TILE), width, *arguments)
            cells[start : start + step] = stream.download(out, np.int32, size)
    return cells
