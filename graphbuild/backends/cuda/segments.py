"""A kept index's rows stay on the GPU between searches, segment by segment.

The queries are numbered before the index's rows, so a row's node differs from search to search.
Scoring therefore goes by a query's position, and by a row's place in its segment.
"""

from typing import NamedTuple

import numpy as np

from graphbuild.backends.cuda.blocks import Block, DeviceBlock, Loader, Side
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.rows import Rows, is_scaled, row_bytes, upload_rows
from graphbuild.backends.cuda.stream import Allocate, reader
from graphbuild.backends.protocol import Space, Tiles


class SegmentRows(NamedTuple):
    rows: tuple[Rows, Rows]  # Of the queries and of the segment,
    places: tuple[Buffer, Buffer]  # and each position's place among them.

    @classmethod
    def of(cls, loader: Loader, space: Space, tiles: Tiles) -> "SegmentRows | None":
        """None unless the right side is a segment, and both sides fit."""
        stream, table, nodes = loader.stream, space.rows, tiles.left.nodes
        each, scaled = row_bytes(table.dtype, table.width), is_scaled(space.metric)
        if not (segment := tiles.right.segment) or len(nodes) * (each + 8) > stream.nbytes // 8:
            return None

        def fill(allocate: Allocate) -> Rows:
            rows = Rows.room(allocate, table.dtype, table.width, segment.count)
            return rows.fill(stream, table.dtype, reader(table, segment.first), scaled)

        def queries(start: int, stop: int) -> np.ndarray:
            return table.take(nodes[start:stop])

        block = loader.kept(Block(tiles.right, 0, len(tiles.right)))
        part, nbytes = (table.dtype, scaled), each * segment.count
        if not (block and (right := loader.cache.keep(stream, segment.rows, part, nbytes, fill))):
            return None
        left = upload_rows(stream, table.dtype, table.width, len(nodes), queries, scaled)
        return cls((left, right), (stream.upload(np.arange(len(nodes))), block.nodes))

    def blocks(self, *sides: Side) -> list[DeviceBlock]:
        """These sides, with places for their nodes."""
        return [
            on_gpu._replace(nodes=places.part(8 * block.begin, on_gpu.nodes.nbytes))
            for (block, on_gpu), places in zip(sides, self.places, strict=True)
        ]
