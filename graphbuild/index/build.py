"""The index: a projection, every row's code under it, and the nodes sorted into cells."""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.protocol import Space
from graphbuild.backends.resources import Resources
from graphbuild.index.cells import Cells, find_centroids, reordered, sort_into_cells
from graphbuild.index.centroids import Centroids
from graphbuild.index.copies import Targets, list_targets
from graphbuild.index.design import design_index
from graphbuild.index.goal import Goal
from graphbuild.index.projection import encode
from graphbuild.progress import Progress
from graphbuild.vectors.staged import Vectors


@dataclass(frozen=True, eq=False)
class Index:
    vectors: Vectors
    projection: Projection
    candidates: float  # The pairs that are expected to pass the filter, before any fine codes.
    space: Space
    cells: Cells
    targets: Targets | None  # What lists of neighbours are searched among, if not all the cells.

    @property
    def mapped_bytes(self) -> int:
        groups = self.cells.groups
        tables = (self.space.rows, self.space.codes, groups.codes, groups.fine)
        return sum(table.mapped_bytes for table in tables if table)

    def fitted(self) -> bytes:
        """The axes and centroids, for a resume: another machine might round them otherwise."""
        file = io.BytesIO()
        fitted = {name: value for name, value in vars(self.projection).items() if name != "metric"}
        np.savez(file, candidates=self.candidates, **vars(self.cells.levels), **fitted)
        return file.getvalue()

    def with_rows_by_cell(self, resources: Resources) -> "Index":
        """Where the rows exceed the budget, copies them so that a cell is one sequential read."""
        if self.space.rows.resident or self.cells.groups.rows or not self.space.rows.count:
            return self
        with resources.clock("cells"):
            rows = reordered(self.space.rows, None, self.cells.positions, resources)
        return replace(
            self, cells=replace(self.cells, groups=replace(self.cells.groups, rows=rows))
        )


def build_index(
    vectors: Vectors, goal: Goal, resources: Resources, fitted: bytes | None = None
) -> Index:
    """`fitted` is what `Index.fitted` gave an earlier run of this build."""
    centroids = None
    if fitted:
        earlier: dict[str, Any] = dict(np.load(io.BytesIO(fitted)))
        numbers = (float(earlier[name]) for name in ("rest_mean", "scale", "fine_scale"))
        projection = Projection(goal.metric, earlier["centre"], earlier["axes"], *numbers)
        candidates = float(earlier["candidates"])
        centroids = Centroids(earlier["points"], earlier["coarse"], earlier["starts"])
    else:
        with resources.clock("plan"), Progress("Finding axes"):
            projection, candidates, count, coarse = design_index(vectors, goal, resources)
    with resources.clock("center"):
        rows = resources.mapped(vectors.rows, 2 * vectors.count * projection.width)
        space = encode(rows, projection, resources)
        space = replace(space, codes=resources.mapped(space.codes, rows.mapped_bytes))
    with resources.clock("cells"):
        centroids = centroids or find_centroids(vectors, space, count, coarse, goal, resources)
        cells = sort_into_cells(vectors, space, centroids, goal, resources)
        targets = None
        if goal.has_lists:
            targets = list_targets(cells, space, goal.longest_list, resources)
    return Index(vectors, projection, candidates, space, cells, targets)
