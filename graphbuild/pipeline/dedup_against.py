"""The best matches of crowded rows in a second set.

The usual codes cannot tell near-copies apart, so each of their pairs would be scored. A large crowd
of them gets an index of its own, in whose centre and scale it is ordinary data.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.index.copies import list_targets
from graphbuild.index.groups import group_rows
from graphbuild.index.index import Design, Index, build_index
from graphbuild.index.projection import WIDEST
from graphbuild.pipeline.question import exact_ranker
from graphbuild.planning.crowds import tight_score
from graphbuild.planning.segment_design import PLAIN_SAMPLE, plain_projection
from graphbuild.progress import Progress
from graphbuild.search.collectors.passing import PassingCollector
from graphbuild.search.engine import Queries, search
from graphbuild.search.goal import Goal
from graphbuild.search.tiles.between import Between
from graphbuild.search.tiles.sweep import Sweep
from graphbuild.vectors.staged import Vectors
from graphbuild.vectors.table import Table

LEAST_BLOCKS = 16  # A crowd of fewer times `dedup_block` rows is not worth an index.


def best_matches(
    index: Index, reached: np.ndarray, goal: Goal, resources: Resources
) -> Iterator[Edges]:
    """`reached` comes from `crowded_rows`. Rows that have reached the same node are one crowd."""
    vectors, tuning, waiting = index.vectors, goal.tuning, reached >= 0
    hubs, sizes = np.unique(reached[waiting], return_counts=True)
    least = max(LEAST_BLOCKS * tuning.dedup_block, (tuning.dedup_crowding * vectors.count) ** 0.5)
    can_encode = not vectors.rows.sparse and vectors.dim <= WIDEST
    for hub in hubs[(sizes >= least) & can_encode]:
        nodes = np.flatnonzero(reached == hub)
        scores = index.space.scores(nodes, np.full_like(nodes, hub))
        if (is_tight := scores >= tight_score(goal)).sum() >= least:
            others = _near(index, hub, scores[is_tight].min(), resources)
            yield from _in_crowd(index, nodes[is_tight], others, goal, resources)
            waiting[nodes[is_tight]] = False
    yield from _lists(index, waiting, goal, resources)


def _near(index: Index, hub: int, score: float, resources: Resources) -> np.ndarray:
    """The second set's nodes that can beat the hub for a row that has this score with it."""
    space, found = replace(index.space, labels=None), [np.array([hub])]
    threshold = float(space.metric.threshold(2 * space.metric.radius(space.metric.least(score))))
    second, most = (
        index.cells.groups.nodes[index.cells.sides[1]],
        group_rows(space.rows, resources.tuning),
    )
    host = replace(resources, backend=resources.backend.host)
    collector = PassingCollector(threshold, lambda edges: found.append(edges.dst.copy()), host)
    search(space, Queries(), Between.lists(found[0], second, threshold, most), collector)
    return np.sort(np.concatenate(found))


def _in_crowd(
    index: Index, first: np.ndarray, second: np.ndarray, goal: Goal, resources: Resources
) -> Iterator[Edges]:
    (scratch := resources.scratch / "crowd").mkdir(exist_ok=True)
    budget, nodes = resources.budget.take(index.mapped_bytes), np.append(first, second)
    resources, labels = replace(resources, scratch=scratch, budget=budget), index.vectors.labels

    def copied(table: Table, name: str) -> Table:
        copy = Table.create(scratch / name, table.dtype, len(nodes), table.width)
        for start, stop in copy.spans():
            copy.write(start, table.take(nodes[start:stop]))
        return copy

    crowd = replace(
        Vectors.unnamed(copied(index.space.rows, "rows"), nodes[:0]),
        side_start=len(first),
        labels=labels and replace(labels, keys=copied(labels.keys, "labels").held()),
    )
    projection = plain_projection(crowd, index.space.metric, PLAIN_SAMPLE, rng := goal.rng("axes"))
    own = build_index(crowd, Design(projection), resources, rng)
    for src, dst, scores in _lists(own, np.arange(len(nodes)) < len(first), goal, resources):
        yield Edges(nodes[src], nodes[dst], scores)


def _lists(index: Index, asking: np.ndarray, goal: Goal, resources: Resources) -> list[Edges]:
    """The best match of each node that a mask selects."""
    space, cells, found = index.space, index.cells, list[Edges]()
    if len(nodes := cells.groups.nodes[asking[cells.groups.nodes]]):
        ranker = exact_ranker(space, replace(goal, k=1), others := len(index.vectors.sides.right))
        assert ranker
        collector = PassingCollector(goal.threshold, found.append, resources)
        collector.ranker = replace(ranker, targets=list_targets(cells, space, 1, resources))
        cycles = len(nodes) * others * resources.backend.costs.pair(space.codes.width)
        with Progress("Matching crowds"):
            search(index, Queries(nodes), Sweep(cycles), collector)
    return found
