from dataclasses import replace

import numpy as np
import pytest

from graphbuild.backends.best import top_k
from graphbuild.backends.protocol import SCORED, CellRule, Groups, Tiles
from tests.backends.cuda.cases import clustered, groups_of, joined, space_of, units
from tests.backends.cuda.emulator import emulated_backend


def search(space, sizes, k, ruled, threshold=-1.0):
    """From the first group to all of them."""
    right = groups_of(sizes)
    left = Groups(right.nodes[: sizes[0]], right.starts[:2], right.cells[:1])
    rule = CellRule(space.codes.read(0, len(sizes)), -1, 2**20) if ruled else None
    ends = np.array([[0], [len(sizes)]])
    return Tiles(left, right, *ends, threshold, rule, directed=True, best=k)


@pytest.mark.parametrize("ruled", [False, True])
@pytest.mark.parametrize(("sizes", "k"), [([20, 300], 1), ([9] + [3] * 80, 7), ([70, 5], 100)])
def test_lists_are_float64s_and_ties_go_to_the_lower_node(cuda, tmp_path, sizes, k, ruled):
    rows = clustered(sum(sizes), 12)
    rows[::3] = rows[0]
    space = space_of(rows, tmp_path)
    tiles = search(space, sizes, k, ruled)
    best, nodes = top_k(cuda, space, tiles, {}), tiles.left.nodes
    scores = (units(rows[nodes])[:, None] * units(rows)).sum(axis=2)
    scores[np.arange(len(nodes)), nodes] = -np.inf
    true = np.argsort(-scores, axis=1, kind="stable")[:, : min(k, len(rows) - 1)]
    assert np.array_equal(best.dst.reshape(len(nodes), -1), true)


def test_only_the_lists_come_back_and_most_pairs_are_never_scored(tmp_path):
    space, backend, tally = space_of(clustered(1500, 12), tmp_path), emulated_backend(), {}
    tiles = search(space, [100] * 15, 5, True)
    assert sum(len(batch.src) for batch in backend.join(space, tiles, tally)) <= 1.05 * 100 * 5
    assert tally[SCORED] < 100 * 1500 / 8


def test_a_floor_leaves_out_the_pairs_below_it(tmp_path):
    space, backend = space_of(clustered(200, 12), tmp_path), emulated_backend()
    tiles = search(space, [50, 150], 200, False)
    floors = np.resize(np.float32([-np.inf, 0.5]), 50)
    floor_of = dict(zip(tiles.left.nodes.tolist(), floors, strict=True))
    every, some = (dict(joined(backend, space, replace(tiles, floors=f))) for f in (None, floors))
    assert set(some) == {pair for pair, weight in every.items() if weight >= floor_of[pair[0]]}
    assert len(some) < len(every) == 50 * 199
