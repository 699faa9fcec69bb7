"""Puts `Groups` on the GPU: whole if their codes fit, and else block by block (block.cuh)."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graphbuild.backends.cuda.cache import DeviceCache
from graphbuild.backends.cuda.device import Buffer
from graphbuild.backends.cuda.stream import Allocate, Stream, reader
from graphbuild.backends.protocol import Groups
from graphbuild.vectors.table import Table

CHUNK = 32  # Codes are padded to a multiple of this, the depth of one tensor-core product.
PIECE = 8
_MOST_ROWS, _MOST_BYTES = 1 << 30, 1 << 36  # A kernel counts positions and units in 32 bits.
_ROW_EXTRA = 20  # Bytes beside a row's code: its node, cell and term, and at most one group.
_GATHERED_SHARE = 256  # Groups with fewer than one in so many nodes do not bring all the codes.


class DeviceBlock(NamedTuple):
    nodes: Buffer
    starts: Buffer
    cells: Buffer | None
    codes: Buffer
    terms: Buffer


def padded_width(width: int) -> int:
    return -(-width // CHUNK) * CHUNK


def block_bytes(rows: int, width: int) -> int:
    return rows * (padded_width(width) + _ROW_EXTRA)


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
    def nodes(self) -> np.ndarray:
        end = int(self.groups.starts[self.last])
        return np.asarray(self.groups.nodes[self.begin : end], np.int64)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.groups.starts[self.first : self.last + 1])

    def take(self, table: Table, copy: Table | None, positions: np.ndarray) -> np.ndarray:
        """Rows of `table` by ascending position in the block; `copy` has them in that order."""
        positions = positions.astype(np.int64) + self.begin
        return table.take(self.groups.nodes[positions]) if copy is None else copy.take(positions)


class Side(NamedTuple):
    block: Block
    on_gpu: DeviceBlock


@dataclass(frozen=True)
class Loader:
    """Uses an eighth of the stream's scratch memory for each block that is not in the cache."""

    stream: Stream
    cache: DeviceCache
    codes: Table

    def cut(self, groups: Groups) -> list[Block]:
        """Blocks that can be loaded, give or take one group's rows."""
        starts = groups.starts
        if self.whole(groups):
            return [Block(groups, 0, len(groups))]
        rows = max(1, self.stream.nbytes // 8 // block_bytes(1, self.codes.width))
        wanted = np.arange(int(starts[0]), int(starts[-1]), rows)
        firsts = np.searchsorted(starts, wanted)
        bounds = sorted({*firsts.tolist(), len(groups)})
        return [Block(groups, first, last) for first, last in pairwise(bounds)]

    def whole(self, groups: Groups) -> DeviceBlock | None:
        """If the cache has room for them."""
        rows = int(groups.starts[-1] - groups.starts[0])
        fits = rows < min(_MOST_ROWS, _MOST_BYTES // padded_width(self.codes.width))
        return self._cached(Block(groups, 0, len(groups))) if fits else None

    def kept(self, block: Block) -> DeviceBlock | None:
        """All of a kept index's segment, whose nodes are counted from its first."""
        segment = block.groups.segment
        nbytes = block_bytes(len(block.nodes), self.codes.width)
        if not segment or block.last - block.first < len(block.groups) or nbytes > _MOST_BYTES:
            return None
        fill = partial(self._upload, block, first=segment.first)
        return self.cache.keep(self.stream, segment.groups, segment.coding, nbytes, fill)

    def load(self, block: Block) -> Side:
        return Side(block, self._cached(block) or self._upload(block, self.stream.scratch))

    def _cached(self, block: Block) -> DeviceBlock | None:
        """Only groups with a copy of their codes outlast a task. Freeing would stall the GPU."""
        if (copy := block.groups.codes) is None:
            return None
        part = block.first, block.last
        nbytes, fill = block_bytes(len(block.nodes), self.codes.width), partial(self._upload, block)
        if kept := self.kept(block):
            nbytes, fill = kept.nodes.nbytes, partial(self._renumbered, block, kept)
        return self.cache.get(self.stream, copy, part, nbytes, fill)

    def _renumbered(self, block: Block, kept: DeviceBlock, allocate: Allocate) -> DeviceBlock:
        assert block.groups.segment
        count, nodes = len(block.nodes), allocate(kept.nodes.nbytes)
        first = block.groups.segment.first
        self.stream.launch("shift_nodes", count, kept.nodes, count, first, nodes)
        return kept._replace(nodes=nodes)

    def _upload(self, block: Block, allocate: Allocate, first: int = 0) -> DeviceBlock:
        stream, groups, begin, nodes = self.stream, block.groups, block.begin, block.nodes
        count, width, cells = len(nodes), padded_width(self.codes.width), None
        starts = groups.starts[block.first : block.last + 1] - begin
        if groups.cells is not None:
            each = np.repeat(groups.cells[block.first : block.last].astype(np.int32), block.sizes)
            cells = stream.upload(each, allocate)
        on_gpu = DeviceBlock(
            stream.upload(nodes - first if first else nodes, allocate),
            stream.upload(starts.astype(np.int32), allocate),
            cells,
            allocate(count * width),
            allocate(4 * count),
        )
        pieces, copy = width // PIECE, groups.codes
        if copy is not None:
            stream.write_rows(on_gpu.codes, width, reader(copy, begin))
        elif count * _GATHERED_SHARE >= self.codes.count and (table := self._all_codes()):
            where = (table, on_gpu.nodes, count, pieces, on_gpu.codes)
            stream.launch("gather_codes", count * pieces, *where)
        else:
            stream.write_rows(on_gpu.codes, width, lambda a, b: self.codes.take(nodes[a:b]))
        stream.launch("square_codes", count, on_gpu.codes, count, pieces, 2, on_gpu.terms)
        return on_gpu

    def _all_codes(self) -> Buffer | None:
        codes, width = self.codes, padded_width(self.codes.width)

        def fill(allocate: Allocate) -> Buffer:
            return self.stream.write_rows(allocate(codes.count * width), width, codes.read)

        return self.cache.get(self.stream, codes, None, codes.count * width, fill)
