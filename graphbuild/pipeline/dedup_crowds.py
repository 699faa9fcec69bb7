"""Sets aside the crowded rows of `dedup`, and finds their pairs with the other rows."""

from dataclasses import replace

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.duplicates.crowds import Crowds
from graphbuild.graph.edges import node_dtype, turned
from graphbuild.graph.parts import Parts
from graphbuild.pipeline.dedup_against import best_matches
from graphbuild.planning.crowds import crowded_rows, index_for_crowds
from graphbuild.search.collectors.stored import EdgeCollector
from graphbuild.search.engine import Queries, search
from graphbuild.search.goal import Goal
from graphbuild.search.runner import EdgeFiles, Runner
from graphbuild.search.tiles.between import Between
from graphbuild.storage.folder import LocalFolder
from graphbuild.vectors.staged import Vectors


def scratch_parts(name: str, nodes: int, resources: Resources) -> Parts:
    """For edges that no resume needs."""
    scratch = resources.scratch
    parts = Parts(LocalFolder(scratch), name, node_dtype(nodes), scratch, resources.tuning)
    parts.folder.make(name)
    return parts


def crowds_among(vectors: Vectors, goal: Goal, resources: Resources) -> tuple[Crowds, EdgeFiles]:
    """Also returns their edges with the other rows; of two sets, each one's best match."""
    (scratch := resources.scratch / "crowds").mkdir()
    resources = replace(resources, scratch=scratch)
    goal = goal.fitted(vectors.rows, resources.threads)
    index = index_for_crowds(vectors, goal, resources)
    reached = crowded_rows(index, goal, replace(resources, backend=resources.backend.host))
    nodes, space, threshold = np.flatnonzero(reached >= 0), index.space, goal.threshold
    runner = Runner(scratch_parts("border", vectors.count, resources), space.metric, resources)
    collector = EdgeCollector(threshold, runner)
    if vectors.sides.are_two:
        found = (turned(own, goal.metric) for own in best_matches(index, reached, goal, resources))
        collector.found["matches"] = runner.parts.write("matches", found, {})
    elif 0 < len(nodes) < len(index.cells.groups.nodes):
        tiles = Between.parts_of(index.cells, reached >= 0, space.limit(threshold), threshold)
        search(space, Queries(), tiles, collector)
    space = replace(space, rows=vectors.rows, codes=space.codes.held(False))
    return Crowds(nodes.astype(np.int32), space, threshold, resources), collector.files()
