"""Every node's list of neighbours, in scratch tables that any task can look up by node."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock

import numpy as np

from graphbuild.backends.protocol import Space
from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.index.groups import ranges
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.tasks import Task
from graphbuild.vectors.table import Table

NODE_BYTES, ENTRY_BYTES = 32, 8


@dataclass(frozen=True, eq=False)
class ListTable:
    # A row for each node: where its list starts, its length, and its last neighbour and score.
    heads: Table
    dst: Table  # List after list. A negative neighbour has been struck out.
    scores: Table

    @classmethod
    def of(
        cls,
        files: EdgeFiles,
        count: int,
        mapped: int,
        resources: Resources,
        rewrite: Callable[[Edges], Edges] = lambda entries: entries,
    ) -> "ListTable":
        """From files of lists. `rewrite` may renumber nodes, and strike them out with -1."""

        def create(name: str, dtype: object, rows: int, width: int) -> Table:
            # Each gets a new file, as a worker may still hold an earlier one open.
            path = resources.scratch / f"list-{name}-{secrets.token_hex(4)}"
            return Table.create(path, dtype, rows, width)

        dst = create("dst", node_dtype(count), files.count, 1)
        scores = create("scores", np.float32, files.count, 1)
        heads, offsets, lock = np.zeros((count, 4)), np.cumsum(files.sizes) - files.sizes, Lock()

        def fill(task: Task) -> None:
            at = int(offsets[task.begin])
            for entries in map(rewrite, files.read(task)):
                dst.write(at, entries.dst)
                scores.write(at, entries.weight)
                runs = entries.runs()
                owned = entries.src.take(runs[:-1]) >= 0
                ends, sizes = runs[1:][owned], np.diff(runs)[owned]
                last = entries.only(ends - 1)
                new = np.stack([at + ends - sizes, sizes, last.dst, last.weight], axis=1)
                with lock:
                    heads[last.src] = _extended(heads[last.src], new)
                at += len(entries.src)

        files.map("Reading lists", fill, resources.threads)
        (table := create("heads", np.float64, count, 4)).write(0, heads)
        table = resources.mapped(table, mapped)
        beside = mapped + table.mapped_bytes + scores.nbytes
        dst = resources.mapped(dst, beside)
        return cls(table, dst, scores.held(dst.resident))

    @property
    def mapped_bytes(self) -> int:
        return self.heads.mapped_bytes + self.dst.mapped_bytes + self.scores.mapped_bytes

    def has_list(self, nodes: np.ndarray) -> np.ndarray:
        return self.heads.take(nodes)[:, 1] > 0

    def lists(self, nodes: np.ndarray) -> Edges:
        starts, sizes = self.heads.take(nodes)[:, :2].astype(np.int64).T
        at = ranges(starts, sizes)
        entries = Edges(nodes.repeat(sizes), self.dst.take(at)[:, 0], self.scores.take(at)[:, 0])
        return entries._replace(dst=entries.dst.astype(np.int64)).only(entries.dst >= 0)

    def reaches(self, space: Space, pairs: Edges) -> np.ndarray:
        """Whether each `dst` ranks no lower than the last entry on its `src`'s list.

        An exact list is the head of its node's ranking, so that tells whether it is on the list.
        """
        _, sizes, last, least = self.heads.take(pairs.src).T
        scores, last = pairs.weight.astype(np.float64), last.astype(np.int64)
        close = abs(scores - least) <= 2 * space.metric.error(scores)
        close &= (pairs.dst != last) & (sizes > 0)
        near = np.flatnonzero(close)
        owners = pairs.src[near].astype(np.int64)
        scores[near] = space.scores(owners, pairs.dst[near].astype(np.int64))
        least[near] = space.scores(owners, last[near])
        ahead = (scores > least) | ((scores == least) & (pairs.dst < last))
        return (sizes > 0) & (ahead | (pairs.dst == last))


def _extended(heads: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Adds a piece to each list. One that spans two batches comes in two, in either order."""
    at = np.flatnonzero(heads[:, 1])
    earlier = pieces[at, 0] < heads[at, 0]
    before = at[earlier]
    pieces[before, 2:] = heads[before, 2:]
    pieces[at, 0] = np.minimum(pieces[at, 0], heads[at, 0])
    pieces[at, 1] += heads[at, 1]
    return pieces
