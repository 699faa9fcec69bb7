"""The index, which any number of searches can use, whatever they ask."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.protocol import Space
from graphbuild.backends.resources import Resources
from graphbuild.index.cells import Cells, cell_count, reordered, sort_into_cells
from graphbuild.index.centroids import ROWS_PER_CELL, Centroids
from graphbuild.index.pairs import PairSample, random_nodes
from graphbuild.index.projection import encode, fit_projection, principal_axes
from graphbuild.metrics.base import Metric
from graphbuild.progress import Progress
from graphbuild.vectors.staged import Vectors

USUAL_WIDTH = 64  # The bytes of a code.
MOST_FAN = 6  # The cells of leaves that a node may be in. Their members fit where one sort does.


class Design(NamedTuple):
    """The choices that make an index. They decide how fast a search is, never what is near."""

    projection: Projection
    cells: int = 1
    coarse: int = 1  # The cells of a coarse level; 1 for none.
    centroids: Centroids | None = None  # If they have been fitted already.
    reserved: int = 0  # The bytes of memory that it should leave for other tables.
    shortlist: int = 0  # If its codes are made to rank lists, the size of a shortlist.

    @classmethod
    def usual(cls, vectors: Vectors, metric: Metric, resources: Resources) -> "Design":
        """From the rows alone. The planner has a better one for a given question."""
        pairs = PairSample.draw(vectors, metric, rng := np.random.default_rng(0))
        nodes, centre = np.sort(pairs.nodes), pairs.centre
        if not pairs.total:
            return cls(Projection(metric, centre, np.zeros((vectors.dim, 0)), 0.0, 1.0))
        axes = principal_axes(vectors.rows, nodes, metric, centre, rng, resources.threads)
        projection = fit_projection(metric, pairs.rows, centre, axes, USUAL_WIDTH, False, rng)
        return cls(projection, cell_count(pairs.live))


@dataclass(frozen=True, eq=False)
class Index:
    vectors: Vectors
    projection: Projection
    space: Space
    cells: Cells
    shortlist: int = 0  # As in its design.

    @property
    def mapped_bytes(self) -> int:
        groups = self.cells.groups
        tables = (self.space.rows, self.space.codes, groups.codes, groups.fine)
        return sum(table.mapped_bytes for table in tables if table)

    @property
    def copies_rows(self) -> bool:
        rows = self.space.rows
        return bool(rows.count) and not (rows.resident or rows.sparse or self.cells.groups.rows)

    def with_rows_by_cell(self, resources: Resources) -> "Index":
        """Where the rows exceed the budget, copies them so that a cell is one sequential read."""
        if not self.copies_rows:
            return self
        with resources.clock("cells"):
            rows = reordered(self.space.rows, None, self.cells.positions, resources)
        groups = replace(self.cells.groups, rows=rows)
        return replace(self, cells=replace(self.cells, groups=groups))


def build_index(
    vectors: Vectors, design: Design, resources: Resources, rng: np.random.Generator
) -> Index:
    projection, count, coarse, centroids, reserved, shortlist = design
    # Shortlists and the codes by cell are read at random the most, so they come first.
    coded, lists = vectors.count * projection.width, 8 * shortlist * vectors.count
    with resources.clock("center"):
        rows = resources.mapped(vectors.rows, (1 if lists else 2) * coded + lists)
        space = encode(rows, projection, resources)
        beside = rows.mapped_bytes + (coded + lists) * bool(lists)
        space = replace(space, codes=resources.mapped(space.codes, beside), labels=vectors.labels)
    with resources.clock("cells"):
        if count == 1:
            centroids = Centroids.flat(np.zeros((1, projection.width), np.int8))
        elif not centroids:
            codes = space.codes.take(random_nodes(vectors, count * ROWS_PER_CELL, rng))
            with Progress("Finding centroids"):
                how = (resources.backend, resources.threads)
                centroids = Centroids.fit(codes, count, coarse, *how)
        cells = sort_into_cells(
            vectors, space, centroids, reserved + lists, resources, MOST_FAN * bool(lists)
        )
    return Index(vectors, projection, space, cells, shortlist)
