"""The CPU raises each node's threshold as its list fills, which loses no neighbour."""

from dataclasses import replace

import numpy as np
import pytest

from graphbuild.backends.costs import Costs
from graphbuild.backends.cpu import CpuBackend
from graphbuild.tuning import Tuning
from tests import oracle


class FreeBound(Costs):
    def row_and_cell(self, width, share):
        return -1.0


class Widest(CpuBackend):
    """Always applies the cell bound, and searches down to `floor` at once."""

    costs = FreeBound()

    def __init__(self, floor):
        super().__init__()
        self.floor, self.offered = floor, []

    def top_k(self, space, tiles, *rest):
        rule = replace(tiles.rule, high=space.limit(self.floor))
        found = super().top_k(space, replace(tiles, threshold=self.floor, rule=rule), *rest)
        self.offered.append(found.offered)
        return found


@pytest.mark.parametrize(("dim", "threshold"), [(3, -1), (6, 0.5), (40, 0)])
def test_lists_are_exact_among_many_cells(build_rows, dim, threshold):
    """In few dimensions the cell bound is tight, so a reach that is too short loses neighbours."""
    backend = Widest(threshold)
    rows = np.random.default_rng(dim).standard_normal((2000, dim), np.float32)
    scores = oracle.cosines(rows, None)
    reaching = oracle.reaching(scores, threshold)
    graph = build_rows(rows, threshold, max_neighbors=5, backend=backend, tuning=Tuning(cells=60))
    oracle.check(graph, scores, reaching & oracle.best(scores, 5))
    assert 0 < sum(backend.offered) < reaching.sum() / 2
