"""Scores stored candidates in sweeps over the rows, so that no row is read for one pair alone.

Each sweep maps as many rows as the budget holds, and streams past them the rows that they are
paired with. The tasks and their edges are the same for any budget.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graphbuild.backends.protocol import SCORED, Space
from graphbuild.backends.resources import SORT_BYTES, Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges
from graphbuild.progress import Progress
from graphbuild.search.ranker import OpenLists
from graphbuild.search.runner import EdgeFiles
from graphbuild.search.sorted_pairs import sorted_lots
from graphbuild.search.tasks import Tally, Task
from graphbuild.storage.folder import remove_tree
from graphbuild.vectors.stack import Piece, Stack
from graphbuild.vectors.table import Table

STREAMED_BYTES = 4 << 20  # Of rows that are copied at once.
PAIR_BYTES = 32  # What a candidate takes on disk at most: listed, sorted, merged and scored.


@dataclass(frozen=True, eq=False)
class Candidates:
    """A lot is read through a copy of its table, which closes its file again: they are many."""

    lots: list[Table]  # Ascending pairs,
    weights: list[Table]  # and their float32 scores; NaN for a pair that is no edge.

    @classmethod
    def scored(
        cls,
        new: EdgeFiles,
        known: EdgeFiles,
        space: Space,
        threshold: float,
        mapped: int,
        resources: Resources,
    ) -> "Candidates":
        """`new` may repeat pairs, also `known` ones. Other tables have `mapped` so many bytes."""
        rows, folder, tuning = space.rows, resources.scratch / "candidates", resources.tuning
        remove_tree(folder)
        folder.mkdir()
        lots = sorted_lots(new, known, tuning.lot_pairs, folder, resources.threads)
        weights = [Table.create(t.path.with_suffix(".scores"), "f4", t.count, 1) for t in lots]
        found, room = cls(lots, weights), resources.budget.spare - mapped
        step = (
            (room + SORT_BYTES * rows.count) * rows.count // rows.nbytes
        )  # Nothing is sorted now.
        step = rows.count if rows.resident else max(1, step)
        step = tuning.working_rows or step
        firsts = [replace(lot).read(0, 1)[0, 0] for lot in lots]
        sweeps = [
            (start, [n for n, src in enumerate(firsts) if src < start + step])
            for start in range(0, rows.count, step)
        ]
        with Progress("Scoring", sum(len(numbers) for _, numbers in sweeps)) as progress:
            for start, numbers in sweeps:
                block = Piece.of_rows(rows, start, min(start + step, rows.count))
                score = partial(found._score, space, threshold, start, block)
                resources.threads.map(score, numbers, progress)
                del block, score
        return found

    @property
    def tasks(self) -> list[Task]:
        return [Task(0, at, at + 1, 0, 1, lot.count) for at, lot in enumerate(self.lots)]

    def edges(self, task: Task, lists: OpenLists | None, tally: Tally) -> Iterator[Edges]:
        lot, weights = replace(self.lots[task.begin]), replace(self.weights[task.begin])
        tally[SCORED] = lot.count
        src, dst = lot.read(0, lot.count).T
        pairs = Edges(src, dst, weights.read(0, lot.count)[:, 0])
        yield pairs.only(np.flatnonzero(~np.isnan(pairs.weight)))

    def _score(self, space: Space, threshold: float, start: int, block: Piece, number: int) -> None:
        """Scores a lot's pairs whose `dst` is in the block of rows from `start` on."""
        lot, table, rows = replace(self.lots[number]), replace(self.weights[number]), space.rows
        pairs, weights = lot.read(0, lot.count), table.read(0, lot.count)[:, 0]
        at = np.flatnonzero((pairs[:, 1] - start).view(np.uint32) < block.count)
        own = Edges(pairs[:, 0].take(at), pairs[:, 1].take(at), weights[:0])
        runs, step = own.runs(), max(1, STREAMED_BYTES // rows.row_bytes)
        streamed = np.empty((step, rows.width), rows.dtype)
        for first in range(0, len(runs) - 1, step):
            ends = runs[first : first + step + 1]
            some, count = slice(ends[0], ends[-1]), len(ends) - 1
            copied = Piece.of_array(rows.take(own.src[ends[:-1]], streamed[:count]))
            both = replace(space, rows=Stack.of([block, copied], rows.width))
            src = np.arange(block.count, block.count + count).repeat(np.diff(ends))
            dst = own.dst[some] - start
            found = Edges(src, dst, both.scores(src, dst).astype(np.float32))
            weights[at[some]] = np.where(both.reach(found, threshold), found.weight, np.nan)
            heartbeat()
        table.write(0, weights)
