"""The CPU back end: the Python side of csrc/cpu."""

from collections.abc import Iterator

import numpy as np

from graphbuild import _cpu
from graphbuild.backends.protocol import Planes, Space, Tiles
from graphbuild.edges import Edges, node_dtype
from graphbuild.execute.pulse import pulse
from graphbuild.vectors.table import Table
from graphbuild.vectors.units import centred_units, unit_rows

BATCH_EDGES = 1 << 19
HASH_VALUES = 1 << 17  # Projections made at once: few enough to stay in cache.


def instruction_sets() -> list[str]:
    """What this processor can run, fastest first."""
    return _cpu.instruction_sets()


def cosines(rows: Table, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    """The float64 cosines of pairs of non-zero rows."""
    out = np.empty(len(src))
    _cpu.cosines(rows.native, np.ascontiguousarray(src), np.ascontiguousarray(dst), out)
    return out


class CpuBackend:
    kind = "cpu"

    def __init__(self, isa: str | None = None) -> None:
        self.name = isa or instruction_sets()[0]
        self._idle: list[_cpu.Join] = []  # Joins keep their buffers, so tasks reuse them.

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
            sides = unit_rows(block) @ columns
            sides -= shifts
            above = sides > 0
            row, plane = np.divmod(np.flatnonzero(np.abs(sides, sides) <= margin), len(normals))
            for near in range(0, len(row), step):
                r, p = row[near : near + step], plane[near : near + step]
                exact = np.einsum("ij,ij->i", centred_units(block[r])[0], normals[p])
                above[r, p] = exact > offsets[p]
            bits[: len(block), :, :splits] = above.reshape(-1, rounds, splits)
            packed = np.packbits(bits[: len(block)].reshape(-1), bitorder="little")
            keys[start : start + step] = packed.view("<u4").reshape(-1, rounds, planes.words)
        return keys

    def bucket(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if keys.shape[1] == 1 and len(keys) < 2**32:
            # With its row number in the low half a key is unique, so the fastest sort is stable.
            tagged = keys[:, 0].astype(np.uint64)
            tagged <<= np.uint64(32)
            tagged |= np.arange(len(keys), dtype=np.uint32)
            tagged.sort()
            halves = tagged.view("<u4")
            order, changes = halves[::2].astype(np.int64), halves[3::2] != halves[1:-1:2]
        else:
            order = np.lexsort(keys.T[::-1])
            changes = np.diff(keys[order], axis=0).any(axis=1)
        bounds = np.concatenate([[True], changes, [True]]) if len(keys) else [True]
        return order, np.flatnonzero(bounds)

    def join(self, space: Space, tiles: Tiles, seconds: dict[str, float]) -> Iterator[Edges]:
        try:
            join = self._idle.pop()
        except IndexError:
            join = _cpu.Join(self.name)
        join.start(space, tiles)
        size, nodes = BATCH_EDGES + _cpu.STRIP_PAIRS, node_dtype(space.rows.count)
        state = _cpu.State.FULL
        while state != _cpu.State.ENDED:
            batch = Edges(np.empty(size, nodes), np.empty(size, nodes), np.empty(size, np.float32))
            state, count = _cpu.State.PAUSED, 0
            while state == _cpu.State.PAUSED:
                state, count = join.advance(*batch, count)
                pulse(join.done)
            if count:
                yield Edges(*(column[:count] for column in batch))
        seconds["filter"] = seconds.get("filter", 0) + join.filter_seconds
        seconds["score"] = seconds.get("score", 0) + join.score_seconds
        self._idle.append(join)  # Only one that ran to its end is clean.
