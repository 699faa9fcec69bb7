"""Sets aside the crowded rows of `dedup`, and finds their pairs with the other rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.duplicates.crowds import Crowds
from graphbuild.graph.edges import node_dtype
from graphbuild.graph.parts import Parts
from graphbuild.index.copies import list_targets
from graphbuild.index.index import Index
from graphbuild.planning.crowds import crowded_rows, index_for_crowds
from graphbuild.search.collectors.stored import EdgeCollector, ListCollector
from graphbuild.search.engine import Queries, search
from graphbuild.search.goal import Goal
from graphbuild.search.ranker import Ranker
from graphbuild.search.runner import EdgeFiles, Runner
from graphbuild.search.tiles.between import Between
from graphbuild.search.tiles.sweep import Sweep
from graphbuild.storage.folder import LocalFolder
from graphbuild.vectors.staged import Vectors


def scratch_parts(name: str, nodes: int, resources: Resources) -> Parts:
    """For edges that no resume needs."""
    scratch = resources.scratch
    parts = Parts(LocalFolder(scratch), name, node_dtype(nodes), scratch, resources.tuning)
    parts.folder.make(name)
    return parts


def crowds_among(
    vectors: Vectors, goal: Goal, resources: Resources
) -> tuple[Crowds, EdgeFiles | None]:
    """Also returns their edges with the other rows; of two sets, each one's best match."""
    (scratch := resources.scratch / "crowds").mkdir()
    resources = replace(resources, scratch=scratch)
    goal = goal.fitted(vectors.rows, resources.threads)
    index = index_for_crowds(vectors, goal, resources)
    crowded = crowded_rows(index, goal, replace(resources, backend=resources.backend.host))
    nodes, space, border = np.flatnonzero(crowded).astype(np.int32), index.space, None
    if 0 < len(nodes) < len(index.cells.groups.nodes):
        border = _border(index, crowded, goal, resources)
    space = replace(space, rows=vectors.rows, codes=space.codes.held(False))
    return Crowds(nodes, space, goal.threshold, resources), border


def _border(index: Index, crowded: np.ndarray, goal: Goal, resources: Resources) -> EdgeFiles:
    space, cells, threshold = index.space, index.cells, goal.threshold
    runner = Runner(scratch_parts("border", len(crowded), resources), space.metric, resources)
    collector = EdgeCollector(threshold, runner)
    if index.vectors.sides.are_two:
        nodes, costs = cells.groups.nodes[crowded[cells.groups.nodes]], resources.backend.costs
        sweep = Sweep(len(nodes) * len(index.vectors.sides.right) * costs.pair(space.codes.width))
        exact = partial(sweep.offers, resources.backend, space, cells, None)
        targets = list_targets(cells, space, 1, resources)
        ranker = Ranker(space, threshold, 1, 0, exact, targets, goal.tuning.list_entries)
        collector = ListCollector(ranker, index.mapped_bytes, runner)
        search(index, Queries(nodes), sweep, collector)
    else:
        tiles = Between.parts_of(cells, crowded, space.limit(threshold), threshold)
        search(space, Queries(), tiles, collector)
    return collector.files()
