from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from graphbuild.backends.cuda import joining
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.protocol import CellRule, Groups, KeyRule, Space, Tiles
from graphbuild.execute.cancel import Cancelled, listening
from graphbuild.metrics.cosine import COSINE
from graphbuild.tuning import Tuning
from tests.backends.cuda.cases import (
    all_pairs,
    assert_join_is_right,
    clustered,
    expected,
    groups_of,
    joined,
    space_of,
    table,
    units,
    with_copies,
)

SIZES = [1, 65, 2, 130, 31, 64, 33]
COUNT = sum(SIZES)


@pytest.fixture
def space(tmp_path):
    return space_of(clustered(COUNT, 50), tmp_path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("dim", "width"), [(1, 16), (3, 16), (67, 48), (259, 64), (130, 112), (400, 272), (1100, 1024)]
)
def test_any_dimension_and_code_width_gives_the_float64_graph(cuda, tmp_path, dtype, dim, width):
    space = space_of(clustered(100, dim, dtype), tmp_path, width)
    assert assert_join_is_right(cuda, space, all_pairs(groups_of([70, 1, 29]), 0.83))


@pytest.mark.parametrize("threshold", [-1.0, 0.0, 0.9, 1.0])
def test_any_threshold_gives_the_float64_graph(cuda, tmp_path, threshold):
    rows = clustered(110, 20)
    rows[90:100], rows[100:] = 4 * rows[:10], -rows[:10]
    tiles = all_pairs(groups_of([67, 43]), threshold)
    assert assert_join_is_right(cuda, space_of(rows, tmp_path), tiles) >= 10


def test_pairs_too_near_the_threshold_for_float32_are_settled_in_float64(cuda, tmp_path):
    rng = np.random.default_rng(0)
    rows = np.repeat(clustered(2, 300, np.float64, topics=1), 40, axis=0)
    rows = (rows * (1 + 1e-7 * rng.standard_normal(rows.shape))).astype(np.float32)
    cosines = units(rows[:40]) @ units(rows[40:]).T
    assert np.ptp(cosines) < 1e-7
    tiles = Tiles(
        *[Groups(np.arange(80), np.array([0, 40, 80]))] * 2, *np.array([[1, 2], [2, 2]]), 0
    )
    tiles = replace(tiles, threshold=float(np.median(cosines)))
    assert 700 < assert_join_is_right(cuda, space_of(rows, tmp_path), tiles) < 900


def test_weights_stay_precise_when_thousands_of_products_have_one_sign(cuda, tmp_path):
    rows = (1 + np.random.default_rng(0).random((12, 20_000)) / 1000).astype(np.float32)
    codes = table(np.zeros((12, 16), np.int8), tmp_path / "codes")
    space = Space(table(rows, tmp_path / "rows"), codes, 0.0, 0.0, COSINE)
    assert assert_join_is_right(cuda, space, all_pairs(groups_of([12]), 0.5)) == 66


@pytest.mark.parametrize(
    ("dtype", "lengths"),
    [(np.float32, [1e37, 1e30, 1, 1e-30, 1e-41]), (np.float64, [1e307, 1e200, 1, 1e-200, 1e-315])],
)
def test_rows_whose_squares_overflow_or_vanish_are_joined(cuda, tmp_path, dtype, lengths):
    rows = clustered(100, 30, np.float64)
    space = space_of(rows, tmp_path)  # Codes do not depend on length.
    rows = (rows * np.resize(lengths, 100)[:, None]).astype(dtype)
    space = replace(space, rows=table(rows, tmp_path / "scaled"))
    assert assert_join_is_right(cuda, space, all_pairs(groups_of([100]), 0.83))


def test_the_filter_passes_codes_at_the_limit_and_stops_those_past_it(cuda, tmp_path):
    codes = np.random.default_rng(0).integers(-2, 3, (150, 48)).astype(np.int8)
    codes[:, 0], codes[:, 47] = -128, 127
    distances = ((codes[:, None].astype(int) - codes) ** 2).sum(axis=2)
    copies = table(np.ones((150, 4), np.float32), tmp_path / "rows")
    for limit in (160, 161):
        space = Space(
            copies, table(codes, tmp_path / f"{limit}"), 0.0, (limit + 0.5) ** 0.5 / 2, COSINE
        )
        found = dict(joined(cuda, space, all_pairs(groups_of([100, 50]), 0.5)))
        passed = np.zeros((150, 150), bool)
        passed[tuple(np.array(list(found)).T)] = True
        assert passed[np.triu(distances <= limit, 1)].all()
        assert distances[passed].max() <= limit + 2


def test_the_largest_group_is_joined_with_itself_and_another(cuda, tmp_path):
    space = space_of(clustered(Tuning.group_rows + 40, 24, topics=900, spread=0.1), tmp_path)
    tiles = all_pairs(groups_of([40, Tuning.group_rows]), 0.97)
    assert assert_join_is_right(cuda, space, tiles) > 1000


def test_directed_tiles_leave_out_only_a_nodes_pair_with_itself(cuda, space):
    left, right = groups_of([40, 3], seed=1), groups_of(SIZES)
    tiles = Tiles(left, right, np.zeros(2, int), np.full(2, len(SIZES)), 0.83, directed=True)
    assert assert_join_is_right(cuda, space, tiles)


@pytest.mark.parametrize("step", [2, 3, 100])
def test_a_step_skips_right_groups(cuda, space, step):
    tiles = all_pairs(groups_of(SIZES), 0.85, step=step)
    tiles.last[2] = 0
    assert assert_join_is_right(cuda, space, tiles)


def test_a_group_is_recognised_as_itself_in_another_list(cuda, space):
    right = groups_of(SIZES)
    left = Groups(
        right.nodes[right.starts[3] : right.starts[5]], right.starts[3:6] - right.starts[3]
    )
    assert assert_join_is_right(cuda, space, Tiles(left, right, *np.array([[3, 4], [7, 7]]), 0.85))


def test_copies_in_group_order_give_the_same_edges(cuda, space, tmp_path):
    groups = with_copies(groups_of(SIZES), space, tmp_path)
    assert assert_join_is_right(cuda, space, all_pairs(groups, 0.85))


def test_cell_rules_that_share_out_the_gaps_share_out_the_edges(cuda, space):
    codes = space.codes.read(0, COUNT).astype(int)
    cell = ((codes[:, None] - codes[:25]) ** 2).sum(axis=2).argmin(axis=1)
    cells, sizes = np.unique(cell, return_counts=True)
    groups = Groups(np.argsort(cell, kind="stable"), np.cumsum([0, *sizes]), cells.astype(np.int32))
    centroids, tiles = codes[:25].astype(np.int8), all_pairs(groups, 0.83)
    counts = [
        assert_join_is_right(cuda, space, replace(tiles, rule=CellRule(centroids, low, high)))
        for low, high in [(-1, 0), (0, 100), (100, 2**40), (-1, space.limit(0.83))]
    ]
    assert min(counts) > 0 and sum(counts[:3]) == counts[3] == len(expected(space, tiles))


@pytest.mark.parametrize(("words", "round_"), [(1, 0), (1, 2), (3, 39)])
def test_a_pair_whose_keys_met_in_an_earlier_round_is_left_out(
    cuda, space, tmp_path, words, round_
):
    keys = np.random.default_rng(0).integers(3, size=(COUNT, 40 * words), dtype=np.uint32) << 30
    rule = KeyRule(table(keys, tmp_path / "keys"), words, round_)
    assert assert_join_is_right(cuda, space, all_pairs(groups_of(SIZES), 0.85, rule=rule))


def test_tiles_whose_candidates_are_all_owned_elsewhere_give_no_batch(cuda, tmp_path):
    space = space_of(clustered(COUNT, 50), tmp_path)
    rule = KeyRule(table(np.zeros((COUNT, 2), np.uint32), tmp_path / "keys"), 1, 1)
    assert not list(cuda.join(space, all_pairs(groups_of(SIZES), 0.85, rule=rule), {}))


def test_no_groups_give_no_batch(cuda, space):
    assert not list(cuda.join(space, all_pairs(Groups(np.zeros(0, int), np.zeros(1, int)), 0), {}))


def test_edges_come_in_one_ascending_run_for_each_left_row(any_gpu, tmp_path):
    cuda = CudaBackend(any_gpu)
    space = space_of(clustered(150, 8), tmp_path)
    pairs = [pair for pair, _ in joined(cuda, space, all_pairs(groups_of([150]), 0.9))]
    assert pairs == sorted(pairs) and len(pairs) > 500


def test_a_graph_of_over_two_billion_nodes_gets_int64_ends(cuda, space, monkeypatch):
    monkeypatch.setattr(joining, "node_dtype", lambda nodes: np.dtype(np.int64))
    tiles = all_pairs(groups_of([100]), 0.83)
    assert {batch.src.dtype.name for batch in cuda.join(space, tiles, {})} == {"int64"}
    assert assert_join_is_right(cuda, space, tiles)


def test_threads_at_once_each_get_the_same_edges_in_the_same_order(cuda, space):
    tiles = all_pairs(groups_of([100, 60]), 0.83)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: joined(cuda, space, tiles), range(8)))
    assert results[0] and all(result == results[0] for result in results)


def test_one_thread_may_interleave_two_joins(cuda, space):
    tiles = all_pairs(groups_of([100, 60]), 0.83)
    for one, other in zip(cuda.join(space, tiles, {}), cuda.join(space, tiles, {}), strict=True):
        assert all(map(np.array_equal, one, other))


def test_a_join_reports_its_progress_and_its_time(cuda, space):
    shares, tally = [], {}
    with listening(lambda done, edges: done is None or shares.append(done)):
        list(cuda.join(space, all_pairs(groups_of(SIZES), 0.85), tally))
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
    assert set(tally) == {"upload", "filter", "score", "copy", "candidates"}


@pytest.mark.parametrize("heartbeats", [0, 1, 3])
def test_a_cancelled_join_leaves_the_back_end_usable(cuda, space, heartbeats):
    tiles, allowed = all_pairs(groups_of([100, 60]), 0.83), iter(range(heartbeats))

    def listen(done, edges):
        if next(allowed, None) is None:
            raise Cancelled

    with listening(listen), pytest.raises(Cancelled):
        joined(cuda, space, tiles)
    assert assert_join_is_right(cuda, space, tiles)
