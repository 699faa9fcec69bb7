"""Finds the rows that no list of neighbours can hold, as enough identical rows come before them.

Ties go to the lower node, so only the first K + 1 copies of a vector can be among anyone's K best.
Leaving out the others keeps the search linear in the number of copies.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.backends.protocol import Groups, Space
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.index.cells import Cells
from graphbuild.vectors.labels import Labels
from graphbuild.vectors.table import Table

TOGETHER = 1 << 18  # Positions. Copies lie in one cell, so few are parted by these cuts.
WORTHWHILE = 16  # Pairs of copies for each node.


class Targets(NamedTuple):
    """The cells' groups without the surplus copies. A group that is left empty is dropped."""

    groups: Groups
    before: np.ndarray  # For each of the cells' groups and the end, how many of these precede it.


def list_targets(cells: Cells, space: Space, k: int, resources: Resources) -> Targets | None:
    """None if there are too few copies to matter."""
    groups = cells.groups
    nodes, firsts = copies_in(cells, space.rows, space.labels, k + 1, resources)
    late = copy_ranks(firsts) > k
    if _counts(firsts)[late].sum() <= WORTHWHILE * len(groups.nodes):
        return None
    kept = np.ones(len(groups.nodes), bool)
    kept[cells.positions[nodes[late]]] = False
    sizes, positions = np.add.reduceat(kept, groups.starts[:-1], dtype=int), np.flatnonzero(kept)
    used = np.flatnonzero(sizes)
    codes, fine = (table and _thinned(table, positions) for table in (groups.codes, groups.fine))
    starts = np.append(0, np.cumsum(sizes[used]))
    thinned = Groups(groups.nodes[positions], starts, cells.cell_of(used), codes, fine=fine)
    return Targets(thinned, np.append(0, np.cumsum(sizes > 0)))


def copies_in(
    cells: Cells, rows: Table, labels: Labels | None, few: int, resources: Resources
) -> np.ndarray:
    """The nodes of vectors that occur more than `few` times, above the first node of each one's.

    Those of one vector are together, and ascending. Copies have the same labels too.
    """
    spans = [
        (start, min(start + TOGETHER, side.stop))
        for side in cells.sides
        for start in range(side.start, side.stop, TOGETHER)
    ]
    found = resources.threads.map(partial(_copies, cells.groups, rows, labels, few), spans)
    return np.hstack([np.empty((2, 0), np.int64), *found])


def copy_ranks(firsts: np.ndarray) -> np.ndarray:
    """For some of those nodes, how many of the same vector come before each."""
    starts = np.flatnonzero(np.diff(firsts, prepend=-1))
    return np.arange(len(firsts)) - starts.repeat(np.diff(starts, append=len(firsts)))


def _copies(
    groups: Groups, rows: Table, labels: Labels | None, few: int, span: tuple[int, int]
) -> np.ndarray:
    assert groups.codes
    codes = groups.codes
    # A sum over all of a code, as its first values alone may be the same in most rows.
    odd = 2 * np.random.default_rng(0).integers(
        2**63, size=codes.width // 8, dtype=np.uint64
    ) + np.uint64(1)
    keys = [codes.read(a, b).view(np.uint64) @ odd for a, b in _steps(codes, *span)]
    nodes = np.sort(groups.nodes[slice(*span)][_counts(np.concatenate(keys)) > few])
    if not len(nodes):
        return np.empty((2, 0), np.int64)

    tables = [rows, labels.keys] if labels else [rows]

    def words(some: np.ndarray) -> np.ndarray:
        heartbeat()
        return np.hstack([table.take(some).view(np.uint32) for table in tables])

    # Rows with equal hashes are compared with the first of them, so a collision loses nothing.
    mix = np.random.default_rng(0).integers(2**64, size=words(nodes[:1]).size, dtype=np.uint64)
    blocks = [slice(*step) for step in _steps(rows, 0, len(nodes))]
    hashes = np.concatenate([words(nodes[block]) @ mix for block in blocks])
    firsts = nodes[np.take(*np.unique(hashes, return_index=True, return_inverse=True)[1:])]
    same = np.concatenate([(words(nodes[b]) == words(firsts[b])).all(axis=1) for b in blocks])
    order = np.argsort(firsts[same], kind="stable")
    return np.stack([nodes[same][order], firsts[same][order]])


def _counts(keys: np.ndarray) -> np.ndarray:
    """How often each key occurs."""
    _, kinds, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[kinds]


def _steps(table: Table, start: int, stop: int) -> list[tuple[int, int]]:
    step = 1 + (1 << 20) // table.row_bytes
    return [(at, min(at + step, stop)) for at in range(start, stop, step)]


def _thinned(table: Table, positions: np.ndarray) -> Table:
    path = table.path.with_name(f"listed-{table.path.name}")
    copy = Table.create(path, table.dtype, len(positions), table.width)
    for start, stop in copy.spans():
        copy.write(start, table.take(positions[start:stop]))
    return copy
