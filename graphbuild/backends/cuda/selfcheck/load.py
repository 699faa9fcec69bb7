"""Checks the filter while its blocks fill the card, as a race may show only then."""

import numpy as np

from graphbuild.backends.cuda.filtering import GROUP_ROWS
from graphbuild.backends.cuda.selfcheck.cases import clustered, edges, same, space_of
from graphbuild.backends.cuda.tile import TILE
from graphbuild.backends.protocol import Backend, Groups, Space, Tiles
from graphbuild.vectors.stack import Stack

_WIDTHS = (128, 256, 640)  # One step, several, and too many to keep the left codes.


def check_under_load(gpu: Backend, blocks: int) -> None:
    """One launch joins two groups many times over, and each time must give the CPU's edges."""
    size = min(GROUP_ROWS, TILE * blocks)
    times, count = max(1, round((TILE * blocks / size) ** 0.5)), size + size // 2
    rows = Stack.of_array(clustered(np.random.default_rng(0), count, size).astype(np.float32))

    def tiles(space: Space, times: int) -> Tiles:
        def repeated(nodes: np.ndarray) -> Groups:
            codes = Stack.of_array(np.tile(space.codes.take(nodes), (times, 1)))
            return Groups(np.tile(nodes, times), len(nodes) * np.arange(times + 1), codes=codes)

        left, right = repeated(np.arange(size)), repeated(np.arange(size, count))
        return Tiles(left, right, np.zeros(times, int), np.full(times, times), 0.7, directed=True)

    for width in _WIDTHS:
        space = space_of(rows, width)
        true = (column.repeat(times**2) for column in edges(gpu.host, space, tiles(space, 1)))
        same(f"filtering {width} bytes under load", edges(gpu, space, tiles(space, times)), true)
