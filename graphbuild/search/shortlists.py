"""Each node's nearest by their codes, which leaves and local joins improve before any is scored."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from threading import Lock

import numpy as np

from graphbuild.backends.meetings import KeptLists, Links, Meetings, Members, positions_of
from graphbuild.backends.resources import Resources
from graphbuild.execute.budget import release_memory
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges
from graphbuild.index.index import Index
from graphbuild.native import _cpu
from graphbuild.progress import Progress
from graphbuild.search.working_set import WorkingSet, aligned
from graphbuild.vectors.table import Table

MOST_POSITIONS = 2**29 - 1
SHARED_REST = 0.3  # About the cosine between the parts of two neighbours that codes leave out.
PIECE_PAIRS, DEVICE_PIECE_PAIRS = 1 << 22, 1 << 28  # About one thread's turn.


def shortlist_size(k: int) -> int:
    return -(-(k + k // 8 + 6) // 8) * 8


class _Held:
    def __init__(self, count: int, size: int) -> None:
        self.keys = aligned(count, size, np.int64)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.keys[start:stop]

    def write(self, start: int, keys: np.ndarray) -> None:
        self.keys[start : start + len(keys)] = keys

    def take(self, positions: np.ndarray) -> np.ndarray:
        return self.keys[positions]


class Shortlists:
    """By position among the cells: on the device or in memory if there is room, else in scratch.

    Under a plan for a device, tiles are `whole` wherever the lists are: none is split into leaves,
    and every entry stays fresh. So the CPU finds the same lists when it takes over.
    """

    def __init__(self, index: Index, size: int, resources: Resources) -> None:
        groups, self.index, self.size, self.resources = index.cells.groups, index, size, resources
        assert groups.codes
        self.codes, self.count = groups.codes, len(groups.nodes)
        self.ranking, backend, space = _ranking(index), resources.backend, index.space
        self.lengths = self.ranking.lengths
        costs = backend.costs.for_rows(space.rows, space.metric)
        self.whole = costs.for_lists(space.rows.count, self.codes.width, size).KEEPS_LISTS
        self.device = backend.keep_lists(space, groups, self.ranking, size) if self.whole else None
        self._file = Table.create(resources.scratch / "shortlists", np.int64, self.count, size)
        self._store: KeptLists | _Held | Table = self.device or self._file
        self.spare = resources.budget.spare - index.mapped_bytes
        if not self.device and self.codes.resident and self._file.nbytes <= self.spare:
            self._store = _Held(self.count, size)
            self.spare -= self._file.nbytes
        self.clear()

    def clear(self) -> None:
        def fill(span: tuple[int, int]) -> None:
            self.write(span[0], np.broadcast_to(_cpu.NO_ENTRY, (span[1] - span[0], self.size)))

        with self.resources.clock("leaves"):
            self.resources.threads.map(fill, self.spans())

    def spans(self) -> list[tuple[int, int]]:
        return self._file.even_spans((4 << 20) // self._file.row_bytes)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._store.read(start, stop)

    def write(self, start: int, keys: np.ndarray) -> None:
        self._store.write(start, keys)

    def take(self, positions: np.ndarray) -> np.ndarray:
        return self._store.take(positions)

    def halves(self, span: tuple[int, int]) -> Callable[..., np.ndarray]:
        """Gives some uint32 halves of the keys of a span's lists, or only of these rows of it."""
        if device := self.device:
            return lambda halves, rows=None: device.words(
                range(*span) if rows is None else span[0] + rows, halves
            )
        words = self.read(*span).view(np.uint32)
        return lambda halves, rows=slice(None): words[rows][:, halves]

    def meet(self, batches: Iterable[Meetings] | Links, stamp: int, progress: Progress) -> None:
        """Advances `progress` by the members that have met."""
        ranking = self.ranking._replace(stamp=0 if self.whole else stamp)
        meet = self.resources.backend.meet
        if isinstance(batches, Links):
            assert self.device
            return self.device.join(batches)
        if self.whole:
            batches = (batch._replace(leaf=0) for batch in batches)
        if self.device:
            return self._meet(self.device.meet, batches, progress)
        if isinstance(self._store, _Held):
            members = ranking._replace(codes=self.codes.read(0, self.count), lists=self._store.keys)
            return self._meet(partial(meet, members), batches, progress)
        working = WorkingSet(self.codes, self._file, self.spare, self.resources)
        for some in working.filled(batches):
            with working.loaded() as (codes, lists, slots):
                members = ranking._replace(codes=codes, lists=lists, slots=slots)
                self._meet(partial(meet, members), some, progress)

    def _meet(
        self, meet: Callable[[Meetings], object], batches: Iterable[Meetings], progress: Progress
    ) -> None:
        """Threads take pieces in turn, so one reads the next batch while the others go on."""
        threads, lock = self.resources.threads, Lock()
        pairs = DEVICE_PIECE_PAIRS if self.device else PIECE_PAIRS
        pieces = (piece for batch in batches for piece in _pieces(batch, pairs))

        def work(_: int) -> None:
            while True:
                with lock:
                    if (piece := next(pieces, None)) is None:
                        return
                meet(piece)
                progress.advance(float(piece.starts[-1] - piece.starts[0]))
                heartbeat()

        threads.map(work, range(threads.slots))

    def ranks(self, entries: Edges) -> np.ndarray:
        """Each entry's place on its owner's shortlist, or `size` if it is not there."""
        if not len(entries.src):
            return np.empty(0, np.int64)
        positions = self.index.cells.positions
        owners, rows = np.unique(entries.src, return_inverse=True)
        listed = positions_of(self.take(positions[owners])).astype(np.int64)
        listed += np.arange(len(owners))[:, None] << 32
        order, keys = np.argsort(listed, axis=1), np.sort(listed, axis=1).ravel()
        wanted = positions[entries.dst] + (rows << 32)
        at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return np.where(keys[at] == wanted, order.ravel()[at], self.size)

    def scored(self, length: int, threshold: float, nodes: np.ndarray) -> Edges:
        """Those of a few nodes' first entries that reach the threshold."""
        cells, space = self.index.cells, self.index.space
        listed = positions_of(self.take(cells.positions[nodes]))[:, :length].ravel()
        src, listed = nodes.repeat(length)[listed < self.count], listed[listed < self.count]
        dst = cells.groups.nodes[listed]
        pairs = Edges(src, dst, space.scores(src, dst).astype(np.float32))
        return pairs.only(space.reach(pairs, threshold))

    def bars(self, k: int) -> np.ndarray:
        """By position, the rank of each shortlist's k-th entry."""

        def of_span(span: tuple[int, int]) -> np.ndarray:
            return self.halves(span)([2 * k - 1])[:, 0].view(np.int32)

        return np.concatenate(self.resources.threads.map(of_span, self.spans()))

    def close(self) -> None:
        self.device, self._store = None, self._file
        self._file.path.unlink()
        release_memory()


def _ranking(index: Index) -> Members:
    """How pairs of codes are ranked, with no codes or lists yet."""
    projection, space, none = index.projection, index.space, np.empty(0)
    members, (dim, kept) = Members(none, none), projection.shape
    if kept < dim:
        weight = round(2 * (1 - SHARED_REST) * projection.rest_mean * projection.scale)
        members = members._replace(rest=kept, rest_weight=weight)
    if (lengths := space.metric.weights(space.rows)) is not None:
        # Rounding adds a sixth to each value's squared difference, and the rest adds its own.
        apart = 2 * projection.scale**2 + projection.width / 6 + 256 * members.rest_weight
        members = members._replace(lengths=lengths[index.cells.groups.nodes], right_angle=apart)
    return members


def _pieces(batch: Meetings, most: int) -> Iterator[Meetings]:
    sizes = np.diff(batch.starts)
    pairs = np.cumsum(sizes * np.minimum(sizes + 64, 2 * batch.fan * batch.leaf or 512))
    ends = np.flatnonzero(np.diff(pairs // most, prepend=0)) + 1
    for first, last in pairwise(np.unique([0, *ends.tolist(), len(sizes)])):
        yield batch._replace(starts=batch.starts[first : last + 1])
