"""Cuts `Groups` into blocks whose codes fit on the GPU, and uploads them (block.cuh)."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.stream import Allocate, Stream
from graphbuild.backends.protocol import Groups
from graphbuild.vectors.table import Table

CHUNK = 32  # Codes are padded to a multiple of this, the depth of one tensor-core product.
PIECE = 8
_MOST_ROWS = 1 << 20  # Bounds the host's arrays for a block.
_ROW_EXTRA = 40  # Bytes beside a row's code: its node, cell and square, and at most one group.


class DeviceBlock(NamedTuple):
    nodes: Buffer
    starts: Buffer
    cells: Buffer | None
    codes: Buffer
    squares: Buffer


def code_width(codes: Table) -> int:
    return -(-codes.width // CHUNK) * CHUNK


@dataclass(frozen=True)
class Block:
    """The groups from `first` up to `last`."""

    groups: Groups
    first: int
    last: int

    @property
    def begin(self) -> int:
        return int(self.groups.starts[self.first])

    @property
    def count(self) -> int:
        return int(self.groups.starts[self.last]) - self.begin

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.groups.starts[self.first : self.last + 1])

    def take(self, table: Table, copy: Table | None, positions: np.ndarray) -> np.ndarray:
        """Rows of `table` by ascending position in the block; `copy` has them in that order."""
        positions = positions.astype(np.int64) + self.begin
        return table.take(self.groups.nodes[positions]) if copy is None else copy.take(positions)

    def load(self, stream: Stream, cache: DeviceCache, codes: Table) -> DeviceBlock:
        """The block on the GPU: from the cache, or else uploaded to the stream's scratch."""
        fill = partial(self._upload, stream, codes)
        nbytes = self.count * (code_width(codes) + _ROW_EXTRA)
        # Freeing device memory stalls every stream, which a task's own few groups are not worth.
        if nbytes < stream.nbytes // 256:
            return fill(stream.scratch)
        part = codes, self.first, self.last
        return cache.get(stream, self.groups, part, nbytes, fill) or fill(stream.scratch)

    def _upload(self, stream: Stream, codes: Table, allocate: Allocate) -> DeviceBlock:
        groups, begin, count, width = self.groups, self.begin, self.count, code_width(codes)
        starts = groups.starts[self.first : self.last + 1] - begin
        cells = None
        if groups.cells is not None:
            each = np.repeat(groups.cells[self.first : self.last].astype(np.int32), self.sizes)
            cells = stream.upload(each, allocate)
        block = DeviceBlock(
            stream.upload(np.asarray(groups.nodes[begin : begin + count], np.int64), allocate),
            stream.upload(starts.astype(np.int32), allocate),
            cells,
            allocate(count * width),
            allocate(4 * count),
        )

        def read(start: int, stop: int) -> np.ndarray:
            if groups.codes is not None:
                return groups.codes.read(begin + start, begin + stop)
            return codes.take(groups.nodes[begin + start : begin + stop])

        stream.write_rows(block.codes, count, width, read)
        stream.launch("square_codes", count, block.codes, count, width // PIECE, block.squares)
        return block


def cut(groups: Groups, codes: Table, nbytes: int) -> list[Block]:
    """Blocks of `nbytes` each, give or take one group."""
    rows = min(_MOST_ROWS, max(1, nbytes // (code_width(codes) + _ROW_EXTRA)))
    firsts = np.searchsorted(groups.starts, np.arange(groups.starts[0], groups.starts[-1], rows))
    bounds = sorted({*firsts.tolist(), len(groups)})
    return [Block(groups, first, last) for first, last in pairwise(bounds)]
