"""The CPU raises each node's threshold as its list fills, which loses no neighbour."""

from dataclasses import replace

import numpy as np
import pytest

from graphbuild.backends.costs import Costs
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.protocol import SCORED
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
        self.floor = floor

    def join(self, space, tiles, tally):
        if tiles.best:
            rule = replace(tiles.rule, high=space.limit(self.floor))
            tiles = replace(tiles, threshold=self.floor, rule=rule)
        return super().join(space, tiles, tally)


def steps(graph):
    return [step["tiles"] for step in graph.manifest["plan"]["steps"]]


@pytest.mark.parametrize(("dim", "threshold"), [(3, -1), (6, 0.5), (40, 0)])
def test_lists_are_exact_among_many_cells(build_rows, dim, threshold):
    """In few dimensions the cell bound is tight, so a reach that is too short loses neighbours."""
    backend = Widest(threshold)
    rows = np.random.default_rng(dim).standard_normal((2000, dim), np.float32)
    scores = oracle.cosines(rows, None)
    reaching = oracle.reaching(scores, threshold)
    graph = build_rows(rows, threshold, max_neighbors=5, backend=backend, tuning=Tuning(cells=60))
    oracle.check(graph, scores, reaching & oracle.best(scores, 5))
    assert 0 < graph.manifest["candidates"] < reaching.sum() / 2


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_the_work_on_copies_grows_with_their_number_not_its_square(build_rows, metric):
    rng = np.random.default_rng(0)
    rows = rng.integers(1, 9, (3, 12))[rng.integers(3, size=1500)].astype(np.float32)
    graph = build_rows(rows, None, k=4, metric=metric)
    assert np.array_equal(graph.to_knn()[0], oracle.lists(oracle.scores_of(metric, rows), 4))
    assert graph.manifest["candidates"] <= 30 * len(rows)


def test_rows_with_equal_codes_are_not_taken_for_copies(build_rows):
    rng = np.random.default_rng(0)
    rows = np.vstack([1 + 1e-7 * rng.normal(size=(600, 8)), rng.normal(size=(300, 8))])
    graph = build_rows(rows, None, k=3, metric="euclidean")
    assert np.array_equal(graph.to_knn()[0], oracle.lists(oracle.scores_of("euclidean", rows), 3))


@pytest.mark.parametrize("crowd", [0, 70])
def test_a_cap_that_few_rows_reach_trims_the_uncapped_graph(build_rows, crowd):
    rng = np.random.default_rng(crowd)
    rows = rng.standard_normal((2000, 4))
    rows[:crowd] = 1 + 0.01 * rng.standard_normal((crowd, 4))
    scores = oracle.cosines(rows)
    reaching = oracle.reaching(scores, 0.97)
    graph = build_rows(rows, 0.97, max_neighbors=25)
    oracle.check(graph, scores, reaching & oracle.best(scores, 25))
    assert not graph.manifest["plan"]["ranks"]
    assert (graph.num_edges < reaching.sum() / 2) == bool(crowd)


def test_lists_far_longer_than_their_sample_are_found_in_smaller_pieces(build_rows):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((3000, 12))
    rows[:60] = 1 + 0.01 * rng.standard_normal((60, 12))
    scores = oracle.cosines(rows)
    graph = build_rows(rows, 0.99, k=40, tuning=Tuning(list_entries=100))
    assert np.array_equal(
        graph.to_knn()[0], oracle.lists(np.where(scores >= 0.99, scores, -np.inf), 40)
    )


def recall_of(graph, true):
    found = graph.to_knn()[0]
    return ((found[:, :, None] == true[:, None]).any(axis=1) & (true >= 0)).sum() / (
        true >= 0
    ).sum()


@pytest.fixture(scope="module")
def spread_out():
    rows = np.random.default_rng(0).standard_normal((4000, 12), np.float32)
    return rows, oracle.lists(oracle.cosines(rows), 10)


@pytest.mark.parametrize("target", [0.7, 0.95])
def test_a_recall_target_is_forecast_reached_and_measured(build_rows, spread_out, target):
    rows, true = spread_out
    graph = build_rows(
        rows, None, k=10, recall=target, method="cells", tuning=Tuning(cells=40, leaves=False)
    )
    recall = recall_of(graph, true)
    assert graph.method == "cells" and graph.num_edges == true.size
    assert target <= graph.recall_low <= recall <= graph.recall_high and recall < 1
    assert target <= graph.manifest["forecast"]["recall"] < 1 - (1 - target) / 2


@pytest.mark.parametrize("top_ups", [0, 3])
def test_lists_that_fall_short_are_topped_up(build_rows, spread_out, top_ups):
    rows, true = spread_out
    tuning = Tuning(cells=40, list_aim=20, top_ups=top_ups, leaves=False)
    graph = build_rows(rows, None, k=10, recall=0.98, method="cells", tuning=tuning)
    assert graph.manifest["plan"]["top_ups"] >= 1 and graph.num_edges == true.size
    assert recall_of(graph, true) >= (0.98 if top_ups else 1)
    assert graph.method == ("cells" if top_ups else "exact")
    assert len(set(zip(*oracle.stored(graph)[:2], strict=True))) == true.size


def test_floors_spare_a_shortlist_the_pairs_below_them(build_rows, spread_out):
    found = []

    class Floored(CpuBackend):
        def join(self, space, tiles, tally):
            if tiles.shortlist:
                for floor in (-np.inf, 0.9999):
                    floors, counts = np.full(len(tiles.left.nodes), floor, np.float32), {}
                    list(super().join(space, replace(tiles, floors=floors), counts))
                    found.append(counts[SCORED])
            return super().join(space, tiles, tally)

    settings = {"k": 10, "recall": 0.95, "method": "cells", "threads": 1}
    build_rows(
        spread_out[0], None, backend=Floored(), tuning=Tuning(cells=60, leaves=False), **settings
    )
    assert 10 * sum(found[1::2]) < sum(found[::2])


@pytest.mark.parametrize("family", ["hyperplane", "cross-polytope"])
@pytest.mark.parametrize(("aim", "top_ups"), [(0.5, 3), (5, 3), (5, 0)])
def test_lists_reach_a_recall_by_lsh(build_rows, spread_out, family, aim, top_ups):
    rows, true = spread_out
    tuning = Tuning(family=family, aim=aim, top_ups=top_ups)
    graph = build_rows(rows, None, k=10, recall=0.9, method="lsh", tuning=tuning)
    assert steps(graph)[0] == "Buckets" and (len(steps(graph)) > 1) == (aim > 1)
    assert graph.method == ("lsh" if top_ups else "exact") and graph.num_edges == true.size
    assert 0.9 <= graph.recall_low <= recall_of(graph, true) <= graph.recall_high
    assert len(set(zip(*oracle.stored(graph)[:2], strict=True))) == true.size


def test_hand_set_lsh_scores_only_the_pairs_in_its_buckets(build_rows, spread_out):
    rows, _ = spread_out
    graph = build_rows(rows, None, k=10, lsh_splits=10, lsh_rounds=2)
    assert 0 < graph.manifest["candidates"] < len(rows) ** 2 / 50


@pytest.mark.parametrize("spoilt", ["zero rows", "a long row"])
def test_odd_rows_do_not_multiply_the_candidates_of_lists_under_dot(build_rows, spoilt):
    rng = np.random.default_rng(0)
    rows = np.tanh(rng.standard_normal((6000, 6)) @ rng.standard_normal((6, 32))).astype("f4")
    usual = build_rows(rows, None, k=10, metric="dot", device="cpu").manifest["candidates"]
    if spoilt == "zero rows":
        rows[::5] = 0
    else:
        rows[0] *= 100
    found = build_rows(rows, None, k=10, metric="dot", device="cpu").manifest["candidates"]
    assert found < 2 * usual
