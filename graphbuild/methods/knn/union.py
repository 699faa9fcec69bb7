"""From lists to edges. A pair may be on both ends' lists, and must be written once.

A list is the head of its node's ranking, so its last entry, the cut, tells what is on it. With
every node's cut in a table, each task decides alone, and nothing has to be sorted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from graphbuild.execute.cancel import heartbeat, muted
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.graph.parts import Done, Parts
from graphbuild.methods.knn.lists import Lister
from graphbuild.methods.tasks import LISTS, Task, cut, task_cost
from graphbuild.tuning import Tuning
from graphbuild.vectors.table import Table


def list_tasks(lister: Lister, round: int, cycles: float, tuning: Tuning) -> list[Task]:
    sizes = lister.cells.sizes
    costs = sizes * (cycles / max(1, sizes.sum())) + 1
    # Each search of a task reads every code, so these tasks are larger than a join's.
    tasks = cut(round, costs, np.ones_like(sizes), 2.5 * task_cost(cycles, tuning))
    return [replace(task, kind=LISTS) for task in tasks]


def list_entries(lister: Lister, task: Task, tally: dict[str, float]) -> Iterator[Edges]:
    """A task's lists, as directed edges."""
    groups, dtype = lister.cells.groups, node_dtype(lister.space.rows.count)
    nodes = groups.nodes[groups.starts[task.begin] : groups.starts[task.end]]
    for start in range(0, len(nodes), lister.nodes_at_once):
        with muted():  # Each search is a join of its own, and would report the whole task done.
            lists = lister.lists(np.sort(nodes[start : start + lister.nodes_at_once]), tally)
        heartbeat(min(1.0, (start + lister.nodes_at_once) / len(nodes)))
        yield Edges(
            lists.src.astype(dtype), lists.dst.astype(dtype), lists.scores.astype(np.float32)
        )


@dataclass(frozen=True, eq=False)
class Listed:
    """Every node's list, stored as directed edges in the checkpoint."""

    lister: Lister
    spill: Parts
    cuts: Table  # Of each node: the score of its last entry, and that neighbour + 1, or 0.

    @classmethod
    def create(cls, lister: Lister, spill: Parts, path: Path) -> "Listed":
        return cls(lister, spill, Table.create(path, np.float64, lister.space.rows.count, 2))

    def note_cuts(self, done: Done) -> None:
        for src, dst, _ in self.spill.read(done, weights=False):
            ends = np.flatnonzero(np.diff(src, append=-1))  # A later batch may overwrite the last.
            last = self.lister.space.scores(src[ends], dst[ends])
            self.cuts.put(src[ends].astype(np.int64), np.stack([last, dst[ends] + 1], axis=1))

    def holds(self, owner: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Whether each `other` is on its `owner`'s list."""
        last, past = self.cuts.take(owner).T
        scores = _settled(self.lister, Edges(owner, other, weights), last)
        ranked = (scores > last) | ((scores == last) & (other < past))
        return (past > 0) & ranked & self.lister.admits(owner, other)


def _settled(lister: Lister, edges: Edges, bounds: np.ndarray | float) -> np.ndarray:
    """The weights, but float64 scores wherever those could compare otherwise with `bounds`."""
    scores = edges.weight.astype(np.float64)
    near = np.flatnonzero(np.abs(scores - bounds) <= lister.space.metric.weight_error)
    scores[near] = lister.space.scores(edges.src[near], edges.dst[near])
    return scores


@dataclass(frozen=True, eq=False)
class Union:
    """The edges that one set of lists adds to those before it."""

    listed: Listed
    earlier: Sequence[Listed]
    whole: Lister | None  # Set if every edge that it admits at the threshold is written already.
    spilled: dict[str, Done]

    def edges(self, task: Task, tally: dict[str, float]) -> Iterator[Edges]:
        for entries in self.listed.spill.read(self.spilled[task.name]):
            src, dst, weights = entries
            known = src > dst
            known[known] = self.listed.holds(dst[known], src[known], weights[known])
            for lists in self.earlier:
                known |= lists.holds(src, dst, weights) | lists.holds(dst, src, weights)
            if self.whole:
                least = self.whole.threshold - self.whole.space.metric.tie
                reached = _settled(self.whole, entries, least) >= least
                known |= reached & self.whole.admits(src, dst)
            src, dst, weights = src[~known], dst[~known], weights[~known]
            low, high = np.minimum(src, dst), np.maximum(src, dst)
            order = np.argsort(low, kind="stable")
            yield Edges(low[order], high[order], weights[order])
