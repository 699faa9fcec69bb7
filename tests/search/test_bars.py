"""The rising bars of the CPU's search for lists save work, and lose no neighbour."""

import numpy as np
import pytest

from graphbuild.neighbors.lists import Lister
from graphbuild.planning import survey
from tests import oracle


@pytest.mark.parametrize(("dim", "threshold"), [(3, -1), (6, 0.5), (40, 0)])
def test_lists_are_exact_among_many_cells(build_rows, monkeypatch, dim, threshold):
    """In few dimensions the cell bound is tight, so a reach that is too short loses neighbours."""
    monkeypatch.setattr(survey, "cell_count", lambda rows: 60)
    monkeypatch.setattr("graphbuild.planning.shaping.ladder", lambda needs, floor: [floor])
    monkeypatch.setattr(Lister, "cycles", lambda *_: (1.0, True))
    offered, lists = [], Lister.lists

    def counted(*args):
        found = lists(*args)
        offered.append(found.offered)
        return found

    monkeypatch.setattr(Lister, "lists", counted)
    rows = np.random.default_rng(dim).standard_normal((2000, dim), np.float32)
    scores = oracle.cosines(rows, None)
    reaching = oracle.reaching(scores, threshold)
    graph = build_rows(rows, threshold, max_neighbors=5, device="cpu")
    oracle.check(graph, scores, reaching & oracle.best(scores, 5))
    assert sum(offered) < reaching.sum() / 2
