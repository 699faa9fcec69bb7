"""Approximate lists from leaves, probes and local joins, against float64."""

from itertools import pairwise

import numpy as np
import pytest

from graphbuild.backends.cpu import CpuBackend, instruction_sets
from graphbuild.backends.meetings import Meetings
from graphbuild.native import _cpu
from graphbuild.search.tiles import leaves
from graphbuild.tuning import Tuning
from tests import inputs, oracle
from tests.inputs import curved


def steps(graph):
    return [step["tiles"] for step in graph.manifest["plan"]["steps"]]


def check(graph, rows, k, metric="cosine", against=None, threshold=None):
    """Checks some rows' weights and order, and gives the share of their true entries found."""
    owners = np.arange(0, len(rows), max(1, len(rows) // 400))
    scores = oracle.scores_from(metric, rows, owners, against)
    scores[scores < (-np.inf if threshold is None else threshold)] = -np.inf
    found, weights = (column[owners] for column in graph.to_knn())
    true = np.where(found < 0, -np.inf, np.take_along_axis(scores, found, axis=1))
    assert (true[:, :-1] >= true[:, 1:]).all() and np.isfinite(true[found >= 0]).all()
    assert np.allclose(abs(weights[found >= 0]), abs(true[found >= 0]), 1e-5, 1e-6)
    assert all(len(set(own[own >= 0])) == np.sum(own >= 0) for own in found)
    if threshold is None:
        assert np.array_equal(np.sum(found >= 0, 1), np.isfinite(scores).sum(1).clip(max=k))
    return oracle.recall_of_lists(found, scores, k)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
@pytest.mark.parametrize("two_sets", [False, True])
def test_leaves_and_joins_reach_the_recall_and_score_each_list_once(build_rows, metric, two_sets):
    rows, against = (curved()[:9000], curved()[9000:]) if two_sets else (curved(), None)
    graph = build_rows(rows, None, k=10, recall=0.97, metric=metric, against=against)
    assert steps(graph)[0] == "Leaves" and graph.method == "cells"
    assert two_sets or metric == "dot" or "LocalJoin" in steps(graph)
    assert 0.97 <= graph.recall_low <= check(graph, rows, 10, metric, against) + 0.005
    assert graph.manifest["candidates"] < 25 * len(rows)


@pytest.mark.parametrize("k", [1, 60, 200])
def test_lists_of_any_length_come_from_leaves(build_rows, k):
    graph = build_rows(rows := curved()[:12_000], None, k=k, recall=0.9)
    assert steps(graph)[0] == "Leaves" and check(graph, rows, k) >= 0.89


def test_no_thread_count_budget_or_instruction_set_changes_a_list(build_rows):
    def build(isa=None, threads=2, **tuning):
        settings = {"backend": CpuBackend(isa), "tuning": Tuning(**tuning), "threads": threads}
        return build_rows(curved(surface=22), None, k=10, recall=0.99, **settings)

    first = build(threads=1)
    others = [build(isa) for isa in instruction_sets()[1:]]
    for graph in (*others, build(threads=5), build(map_tables=False, working_rows=9000)):
        assert np.array_equal(graph.to_knn()[0], first.to_knn()[0])
        assert graph.manifest["plan"]["steps"] == first.manifest["plan"]["steps"]
    assert steps(first).count("LocalJoin") > 1


def test_rows_of_very_different_lengths_gain_under_the_inner_product(build_rows):
    rows = curved() * np.exp(np.random.default_rng(1).standard_normal((len(curved()), 1)))
    graph = build_rows(rows, None, k=10, recall=0.95, metric="dot")
    assert check(graph, rows, 10, "dot") >= 0.945
    assert min(step.get("longest", 1) for step in graph.manifest["plan"]["steps"]) < 0.1
    assert graph.manifest["candidates"] < 40 * len(rows)


def test_noise_ends_with_every_pair_of_codes(build_rows):
    rows = np.random.default_rng(0).standard_normal((20_000, 64), np.float32)
    graph = build_rows(rows, None, k=10, recall=0.95)
    assert [step["cells"] for step in graph.manifest["plan"]["steps"]] == [0, 1]
    assert check(graph, rows, 10) >= 0.945


def test_codes_that_cannot_rank_give_way_to_a_sweep(build_rows):
    rows, tuning = curved()[:6000], Tuning(leaves=True, code_width=16)
    rows = np.hstack([rows, np.random.default_rng(0).standard_normal((6000, 200)) / 2])
    graph = build_rows(rows, None, k=10, recall=0.95, tuning=tuning)
    assert steps(graph)[0] == "Sweep" and "leaves" in graph.manifest["stage_seconds"]
    assert check(graph, rows, 10) >= 0.945


def test_points_that_codes_cannot_tell_apart_are_swept_from_the_start(build_rows):
    rows = np.random.default_rng(0).random((20_000, 2))
    graph = build_rows(rows, None, k=10, recall=0.95, metric="euclidean")
    assert steps(graph)[0] == "Sweep" and "leaves" not in graph.manifest["stage_seconds"]


@pytest.mark.parametrize(("dim", "first", "width"), [(2100, 1, 2112), (1100, 40, 640), (60, 9, 64)])
def test_wide_rows_and_those_with_one_large_value_are_ranked(build_rows, dim, first, width):
    rows = curved(3200, dim) * np.append(first, np.ones(dim - 1, np.float32))
    graph = build_rows(rows, None, k=10, recall=0.9)
    assert steps(graph) == ["Leaves"] and graph.manifest["plan"]["code_width"] == width
    assert check(graph, rows, 10) >= 0.9


def test_rows_whose_neighbours_are_near_copies_of_each_other_find_the_nearest(build_rows):
    rows, rng = curved()[:12_000].copy(), np.random.default_rng(0)
    rows[:3000] = rows[:50].repeat(60, axis=0) + 1e-3 * rng.standard_normal((3000, 48))
    graph = build_rows(rows, None, k=10, recall=0.99)
    assert steps(graph)[0] == "Leaves" and check(graph, rows, 10) >= 0.985


@pytest.mark.parametrize("seed", range(12))
def test_awkward_rows_keep_the_contract(build_rows, seed):
    rng = np.random.default_rng(seed)
    count, k = int(rng.choice([3, 40, 700, 2500])), int(rng.choice([1, 5, 30]))
    rows = inputs.clusters(rng, count, int(rng.choice([2, 20, 70])))
    rows[rng.random(count) < rng.choice([0, 0.3])] = 0
    rows[rng.random(count) < rng.choice([0, 0.3])] = rows[0]
    metric, against = ("cosine", "euclidean", "dot")[seed % 3], None
    if rng.random() < 0.4:
        rows, against = np.split(rows, [rng.integers(1, count)])
    threshold = 0.5 if metric == "cosine" and seed % 2 else None
    tuning = Tuning(leaves=True, map_tables=seed % 4 > 0, working_rows=300)
    settings = {"metric": metric, "against": against, "tuning": tuning}
    graph = build_rows(rows, threshold, k=k, recall=0.9, **settings)
    assert check(graph, rows, k, metric, against, threshold) >= 0.88


def test_a_join_has_a_tile_for_each_centre_with_all_who_list_it():
    rng, count, used = np.random.default_rng(0), 9000, 4
    entries = np.array([rng.choice(np.arange(1, 60), 8, replace=False) for _ in range(count)]) * 150
    entries[1:, 0] = 0  # A hub, which needs several tiles.
    entries[entries == np.arange(count)[:, None]] += 1
    lists = np.sort(rng.integers(999, size=(count, 8))) << 32 | 4 * entries
    counts, centres = np.zeros(count, np.int32), _cpu.Centres(0, _cpu.LOTS)
    _cpu.count_links(lists, used, centres, counts)
    assert np.array_equal(counts, np.bincount(entries[:, :used].ravel(), minlength=count))
    ends, reverse = (np.cumsum(counts) - counts).astype(np.uint32), np.empty(counts.sum(), np.int64)
    _cpu.reverse_links(lists, 0, used, centres, 0, ends, reverse)
    members, starts, tiles = _cpu.link_tiles(lists, 0, used, centres, ends, reverse, 16, 0, 1)
    tiles = iter(np.split(members[: starts[tiles]], starts[1:tiles]))
    for centre in range(400):
        own = np.concatenate([next(tiles) for _ in range(1 if centre else 3)])
        back = np.flatnonzero((entries[:, :used] == centre).any(axis=1))
        assert sorted(own[own & 4 > 0] >> 3) == sorted({*back, *entries[centre, :used]})
        assert len(set(own[own & 2 > 0] >> 3)) == min(16, len(set(own >> 3)))


@pytest.mark.parametrize("listed", [30, 250, 400])
def test_a_tile_that_is_too_large_is_dealt_out_and_every_member_still_asks(listed):
    members = np.arange(420, dtype=np.uint32) << 3 | 5
    members[10 : 10 + listed] |= 2
    batches = list(leaves._capped(Meetings(members, np.array([0, 10, 410, 420])), 100))
    tiles = [b.members[first:last] for b in batches for first, last in pairwise(b.starts)]
    assert max(map(len, tiles)) <= 100
    assert sorted(np.concatenate([tile[tile & 4 > 0] >> 3 for tile in tiles])) == list(range(420))
    assert all(np.sum(tile & 2 > 0) >= 30 for tile in tiles[1:-1])
