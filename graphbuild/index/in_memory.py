"""An index of a few rows, with one cell and no file."""

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.protocol import Groups, Space
from graphbuild.backends.resources import Resources
from graphbuild.index.cells import Cells
from graphbuild.index.centroids import Centroids
from graphbuild.index.groups import group_rows, split_runs
from graphbuild.index.index import Index
from graphbuild.vectors.stack import Stack
from graphbuild.vectors.staged import Vectors

SPAN_BYTES = 2 << 20  # Of rows. Encoding fewer is not worth a thread.


def index_in_memory(vectors: Vectors, projection: Projection, resources: Resources) -> Index:
    rows, sides, zero = vectors.rows, vectors.sides, vectors.zero
    values = np.zeros((rows.count, projection.width), np.int8)

    def encode(span: tuple[int, int]) -> float:
        ((values[slice(*span)], error),) = resources.backend.encode(rows, span, projection)
        return error

    spans = list(rows.spans(SPAN_BYTES)) if projection.scale else []
    error, codes = max(resources.threads.map(encode, spans), default=0.0), Stack.of_array(values)
    space = Space(rows, codes, projection.scale, error, projection.metric)

    nodes = positions = np.arange(rows.count)
    if len(zero):
        nodes, positions = np.delete(nodes, zero), positions.copy()
        positions[np.append(nodes, zero)] = np.arange(rows.count)
        codes = Stack.of_array(values[nodes])
    runs = nodes.searchsorted([0, *(side.stop for side in sides.sets)])
    starts, side = split_runs(runs, group_rows(rows, resources.tuning))
    groups = Groups(nodes, starts, np.zeros(len(side), np.int32), codes)
    side_group = int(side.searchsorted(1)) if sides.are_two else None
    one = Centroids.flat(np.zeros((1, projection.width), np.int8))
    of_node, margins = np.zeros(rows.count, np.int32), np.zeros((1, 1), np.float32)
    return Index(
        vectors, projection, space, Cells(groups, positions, of_node, one, margins, side_group)
    )
