"""The CPU back end: the Python side of csrc/cpu."""

import secrets
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from graphbuild.backends import kmeans, open_backend, rescoring, workers_backend
from graphbuild.backends.codes import Encoded, Projection
from graphbuild.backends.costs import Costs
from graphbuild.backends.meetings import KeptLists, Meetings, Members
from graphbuild.backends.protocol import SCORED, Backend, Groups, Planes, Polytopes, Space, Tiles
from graphbuild.execute.cancel import heartbeat
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.metrics.cosine import COSINE
from graphbuild.native import _cpu
from graphbuild.vectors.table import Table

BATCH_EDGES = 1 << 19
ENCODED_VALUES = 1 << 16  # At once: few enough to stay in cache as float64.
HASH_VALUES = 1 << 17  # Projections made at once: few enough to stay in cache.


def instruction_sets() -> list[str]:
    """What this processor can run, fastest first."""
    return _cpu.instruction_sets()


class CpuBackend:
    """Other back ends derive from it, and replace the steps that their device runs."""

    kind, host_bytes, refines = "cpu", 0, True
    costs: Costs = Costs()

    def __init__(self, isa: str | None = None, device: str = "cpu") -> None:
        """A copy that is sent to a Dask worker becomes that worker's back end for `device`."""
        self.name = self._isa = isa or instruction_sets()[0]
        self._device, self._build = device, secrets.token_hex(8)
        self._idle: list[_cpu.Join] = []  # Joins keep their buffers, so tasks reuse them.

    def __reduce__(self) -> tuple[Any, ...]:
        return workers_backend, (self._device, self._build)

    @property
    def host(self) -> Backend:
        return open_backend("cpu")

    def encode(self, rows: Table, span: tuple[int, int], projection: Projection) -> list[Encoded]:
        step, blocks = max(128, ENCODED_VALUES // rows.width), []
        for start in range(*span, step):
            blocks.append(projection.encode(rows.read(start, min(start + step, span[1]))))
            heartbeat()
        return [
            Encoded(np.concatenate([part.codes for part in parts]), max(p.error for p in parts))
            for parts in zip(*blocks, strict=True)
        ]

    def find_centroids(self, sample: np.ndarray, count: int, threads: Threads) -> np.ndarray:
        return kmeans.chained(kmeans.lloyd_means(sample, count, self.assign_cells, threads))

    def assign_cells(self, codes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        cells = np.empty(len(codes), np.int32)
        _cpu.nearest(self._isa, codes, centroids, cells)
        return cells

    def count_candidates(self, space: Space, tiles: Tiles, counts: np.ndarray) -> None:
        _cpu.crowding(space, tiles, counts)

    def hash_rows(self, rows: np.ndarray, planes: Planes) -> np.ndarray:
        rounds, splits, dim = planes.normals.shape
        normals, offsets = planes.normals.reshape(-1, dim), planes.offsets.reshape(-1)
        columns, shifts = planes.scaled
        # A float32 dot product of unit vectors errs by less than this, in any order of summing.
        margin = (dim + 8) * 2.0**-24 * (1 + np.abs(shifts).max(initial=0))

        keys = np.empty((len(rows), rounds, planes.words), np.uint32)
        step = max(64, HASH_VALUES // len(normals))
        bits = np.zeros((step, rounds, planes.words * 32), bool)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            sides = COSINE.rough_points(block) @ columns
            sides -= shifts
            above = sides > 0
            row, plane = np.divmod(np.flatnonzero(np.abs(sides, sides) <= margin), len(normals))
            for near in range(0, len(row), step):
                r, p = row[near : near + step], plane[near : near + step]
                units = COSINE.points(block[r], np.zeros(dim))[0]
                exact = np.einsum("ij,ij->i", units, normals[p])
                above[r, p] = exact > offsets[p]
            bits[: len(block), :, :splits] = above.reshape(-1, rounds, splits)
            packed = np.packbits(bits[: len(block)].reshape(-1), bitorder="little")
            keys[start : start + step] = packed.view("<u4").reshape(-1, rounds, planes.words)
        return keys

    def hash_codes(self, codes: np.ndarray, polytopes: Polytopes) -> np.ndarray:
        keys = np.empty((len(polytopes.directions), len(codes), 1), np.uint32)
        _cpu.polytope_keys(self._isa, codes, polytopes.directions, polytopes.blocks, keys)
        return keys.transpose(1, 0, 2)

    def bucket(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if keys.shape[1] == 1 and len(keys) < 2**32:
            # With its row number in the low half a key is unique, so the fastest sort is stable.
            halves = (order := np.arange(len(keys), dtype="<i8")).view("<u4")
            halves[1::2] = keys[:, 0]
            order.view("<u8").sort()
            changes = halves[3::2] != halves[1:-1:2]
            order &= 2**32 - 1
        else:
            order = np.lexsort(keys.T[::-1])
            changes = np.diff(keys[order], axis=0).any(axis=1)
        bounds = np.concatenate([[True], changes, [True]]) if len(keys) else [True]
        return order, np.flatnonzero(bounds)

    def join(self, space: Space, tiles: Tiles, tally: dict[str, float]) -> Iterator[Edges]:
        kernels = partial(self._join, tally=tally)
        if space.metric.has_kernel:
            return kernels(space, tiles)
        return rescoring.join(kernels, space, tiles)

    def nearest_leaders(self, codes: np.ndarray, leaders: np.ndarray, fan: int) -> np.ndarray:
        nearest = np.empty((len(codes), fan), np.uint16)
        _cpu.nearest_leaders(self._isa, codes, leaders, fan, nearest)
        return nearest

    def meet(self, members: Members, tiles: Meetings) -> int:
        return _cpu.meet(self._isa, members, *tiles)

    def keep_lists(
        self, space: Space, groups: Groups, ranking: Members, size: int
    ) -> KeptLists | None:
        return None

    def _join(self, space: Space, tiles: Tiles, tally: dict[str, float]) -> Iterator[Edges]:
        try:
            join = self._idle.pop()
        except IndexError:
            join = _cpu.Join(self._isa)
        join.start(space, tiles)
        size, nodes = BATCH_EDGES + _cpu.STRIP_PAIRS, node_dtype(space.rows.count)
        state = _cpu.State.FULL
        while state != _cpu.State.ENDED:
            batch = Edges(np.empty(size, nodes), np.empty(size, nodes), np.empty(size, np.float32))
            state, count = _cpu.State.PAUSED, 0
            while state == _cpu.State.PAUSED:
                state, count = join.advance(*batch, count)
                heartbeat(join.done)
            if count:
                yield Edges(*(column[:count] for column in batch))
        tally["filter"] = tally.get("filter", 0) + join.filter_seconds
        tally["score"] = tally.get("score", 0) + join.score_seconds
        tally[SCORED] = tally.get(SCORED, 0) + join.scored
        self._idle.append(join)  # Only one that ran to its end is clean.
