"""The index: a projection, every row's code under it, and the nodes sorted into cells."""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.costs import Costs
from graphbuild.backends.protocol import Space
from graphbuild.backends.resources import Resources
from graphbuild.index.cells import Cells, find_centroids, reordered, sort_into_cells
from graphbuild.index.goal import Goal
from graphbuild.index.pairs import PairSample
from graphbuild.index.projection import encode, fit_projection, principal_axes
from graphbuild.progress import Progress
from graphbuild.vectors.staged import Vectors


@dataclass(frozen=True, eq=False)
class Index:
    vectors: Vectors
    projection: Projection
    candidates: float  # The pairs that are expected to pass the filter.
    space: Space
    cells: Cells

    @property
    def mapped_bytes(self) -> int:
        tables = (self.space.rows, self.space.codes, self.cells.groups.codes)
        return sum(table.mapped_bytes for table in tables if table)

    def fitted(self) -> bytes:
        """The axes and centroids, for a resume: another machine might round them otherwise."""
        file = io.BytesIO()
        fitted = {name: value for name, value in vars(self.projection).items() if name != "metric"}
        np.savez(file, candidates=self.candidates, centroids=self.cells.centroids, **fitted)
        return file.getvalue()

    def with_rows_by_cell(self, resources: Resources) -> "Index":
        """Where the rows exceed the budget, copies them so that a cell is one sequential read."""
        if self.space.rows.resident or self.cells.groups.rows or not self.space.rows.count:
            return self
        with resources.clock("cells"):
            rows = reordered(self.space.rows, self.cells.positions, "cell-rows", resources)
        return replace(
            self, cells=replace(self.cells, groups=replace(self.cells.groups, rows=rows))
        )


def build_index(
    vectors: Vectors, goal: Goal, resources: Resources, fitted: bytes | None = None
) -> Index:
    """`fitted` is what `Index.fitted` gave an earlier run of this build."""
    earlier: dict[str, Any] = dict(np.load(io.BytesIO(fitted))) if fitted else {}
    if earlier:
        rest_mean, scale, candidates = (
            float(earlier[n]) for n in ("rest_mean", "scale", "candidates")
        )
        projection = Projection(goal.metric, earlier["centre"], earlier["axes"], rest_mean, scale)
    else:
        with resources.clock("plan"), Progress("Finding axes"):
            projection, candidates = _choose_projection(vectors, goal, resources.backend.costs)
    with resources.clock("center"):
        rows = resources.mapped(vectors.rows, 2 * vectors.count * projection.width)
        space = encode(rows, projection, resources)
        space = replace(space, codes=resources.mapped(space.codes, rows.mapped_bytes))
    with resources.clock("cells"):
        centroids = (
            earlier["centroids"] if earlier else find_centroids(vectors, space, goal, resources)
        )
        cells = sort_into_cells(vectors, space, centroids, goal, resources)
    return Index(vectors, projection, candidates, space, cells)


def _choose_projection(vectors: Vectors, goal: Goal, costs: Costs) -> tuple[Projection, float]:
    pairs, rng = PairSample.draw(vectors, goal.metric, goal.rng("pairs")), goal.rng("axes")
    if not pairs.total:
        return Projection(goal.metric, pairs.centre, np.zeros((vectors.dim, 0)), 0.0, 1.0), 0.0
    axes = principal_axes(pairs.centred(), rng)
    # The cells do not exist yet, so the share of the pairs that they will leave is a guess.
    share = 0.06 if goal.max_neighbors else 0.3 if goal.recall == 1 else 0.15
    threshold = min(goal.sample_threshold, goal.list_threshold)
    width, candidates = pairs.choose_width(axes, threshold, share, costs)
    return fit_projection(goal.metric, pairs.rows, pairs.centre, axes, width, rng), candidates
