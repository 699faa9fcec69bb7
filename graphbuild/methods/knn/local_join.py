"""The local join, which improves approximate lists: a neighbour's neighbour is often a neighbour.

It reads a frozen copy of the sweep's lists, so its tasks are independent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from graphbuild.backends.protocol import SCORED
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.graph.edges import Edges, node_dtype
from graphbuild.graph.parts import Done, Parts
from graphbuild.index.sample import Sample
from graphbuild.methods.knn.entries import Lists
from graphbuild.methods.knn.lists import Lister
from graphbuild.methods.tasks import Task
from graphbuild.native import _cpu
from graphbuild.progress import Progress
from graphbuild.vectors.table import Table

LONGEST_LIST = 64  # A join's cost grows with the square of K.
LEAST_BAND_BYTES = 24 << 20  # Of links that are gathered at once; an idle thread's budget has room.
PAIRS_TOGETHER = 1 << 21
DISTINCT = 0.4  # About the share of a node's links' links that are new candidates.
LEAST_LINKED = 0.4  # Of the entries that are near another on their list, for a join to be tried.


def can_join(sample: Sample, lister: Lister, lists: Lists) -> bool:
    """Whether, on these exact lists, enough neighbours are near each other."""
    fine, linked = lister.space.fine, 0
    if not fine or sample.index.cells.side_group is not None or lister.most > LONGEST_LIST:
        return False
    for others in np.split(np.arange(len(lists.src)), lists.ends[:-1] + 1):
        codes = fine.codes.take(np.append(lists.src[others[0]], lists.dst[others])).astype("f4")
        squares = (codes * codes).sum(axis=1)
        apart = np.add.outer(squares, squares) - 2 * codes @ codes.T
        linked += int(np.count_nonzero((apart[1:, 1:] <= apart[0].max()).sum(axis=1) > 1))
    return linked >= LEAST_LINKED * len(lists.src)


def join_cycles(sample: Sample, lister: Lister) -> float:
    costs, dim, links = sample.costs, sample.index.vectors.dim, 2 * lister.most
    ranking = links**2 * (6 + DISTINCT * (costs.refining(dim) + dim / 4))
    return sample.pairs.live * (ranking + lister.most * (costs.row(dim) + costs.ENTRY))


def lookups(sample: Sample, k: int) -> float:
    return sample.pairs.live * DISTINCT * (2 * k) ** 2


def table_bytes(sample: Sample, k: int) -> int:
    nodes = sample.index.vectors.count
    return nodes * (2 * k * node_dtype(nodes).itemsize + sample.index.projection.fine_width)


@dataclass(frozen=True, eq=False)
class LocalJoin:
    lister: Lister
    links: Table  # Of each node: its list, then the first nodes that list it; each plus 1, or 0.
    fine: Table

    @classmethod
    def after(
        cls, lister: Lister, parts: Parts, done: Sequence[Done], mapped: int, resources: Resources
    ) -> "LocalJoin":
        """`mapped` is the bytes that are mapped already."""
        assert lister.space.fine
        count, k = lister.space.rows.count, lister.most
        # A top-up needs a new file, as a worker may still hold the last one open.
        path = resources.scratch / f"links-{len(list(resources.scratch.glob('links-*')))}"
        links = Table.create(path, f"u{node_dtype(count).itemsize}", count, 2 * k)
        bands = list(links.spans(max(LEAST_BAND_BYTES, (resources.budget.spare - mapped) // 2)))
        with Progress("Linking", len(bands) * len(done)) as progress:
            for start, stop in bands:
                links.write(start, _band(start, stop, links, parts, done, progress))
        fine = resources.mapped(lister.space.fine.codes, mapped)
        return cls(lister, resources.mapped(links, mapped + fine.mapped_bytes), fine)

    def entries_of(self, task: Task, tally: dict[str, float]) -> Iterator[Edges]:
        """The new lists of a task's groups, as directed edges with scores for weights."""
        lister, groups, space = self.lister, self.lister.cells.groups, self.lister.space
        nodes = groups.nodes[groups.starts[task.begin] : groups.starts[task.end]]
        pieces = np.array_split(nodes, 1 + len(nodes) * self.links.width**2 // PAIRS_TOGETHER)
        for number, some in enumerate(pieces, 1):
            dst = lister.backend.nearest_linked(
                self.links, self.fine, some, lister.margins.shortlist
            )
            src, scores = np.broadcast_to(some[:, None], dst.shape), np.full(dst.shape, -np.inf)
            found = dst >= 0
            scores[found] = space.scores(src[found], dst[found])
            tally[SCORED] = tally.get(SCORED, 0) + int(found.sum())
            order = np.lexsort((dst, -scores))[:, : lister.most]
            src, dst, scores = (np.take_along_axis(a, order, 1) for a in (src, dst, scores))
            kept = scores >= space.metric.least(lister.threshold)
            dtype = node_dtype(self.fine.count)
            yield Edges(src[kept].astype(dtype), dst[kept].astype(dtype), scores[kept].astype("f4"))
            heartbeat(number / len(pieces))


def _band(
    start: int, stop: int, links: Table, parts: Parts, done: Sequence[Done], progress: Progress
) -> np.ndarray:
    band = np.zeros((stop - start, 2, links.width // 2), links.dtype)
    filled = np.zeros((stop - start, 2), np.uint8)
    for task in done:
        for src, dst, _ in parts.read(task, weights=False):
            _cpu.link(src, dst, start, band, filled)
        progress.advance(1)
    return band
