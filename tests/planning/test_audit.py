"""The reported interval holds the true recall, and a target is reached."""

import logging

import numpy as np
import pytest

from benchmarks.datasets import synthetic
from graphbuild.search.interval import Draw
from graphbuild.tuning import Tuning
from tests import inputs, oracle


@pytest.fixture(scope="module")
def skewed():
    rows = synthetic.skewed(np.random.default_rng(0), 4000, cliques=(120, 50))
    scores = oracle.cosines(rows)
    return rows, scores, oracle.reaching(scores, 0.9)


def test_the_interval_holds_the_true_recall_of_a_skewed_set(build_rows, skewed):
    (rows, _, due), few = skewed, Tuning(audit_nodes=150)
    held = []
    for seed in range(20):
        graph = build_rows(rows, 0.9, lsh_splits=10, lsh_rounds=3, random_seed=seed, tuning=few)
        assert 0 < graph.recall_high - graph.recall_low < 0.35
        held.append(graph.recall_low <= graph.num_edges / (due.sum() / 2) <= graph.recall_high)
    assert np.mean(held) >= 0.9


def test_an_interval_for_a_total_covers_it_where_one_rare_node_holds_much_of_it():
    rng = np.random.default_rng(0)
    ends = rng.poisson(0.05, 5000) + 40 * (rng.random(5000) < 0.002)
    chances = np.where(ends > 20, 0.3, 0.03)
    totals = []
    for _ in range(300):
        drawn = rng.random(5000) < chances
        totals.append(Draw(np.flatnonzero(drawn), chances[drawn], 0.03).total(ends[drawn]))
    estimates, lows, highs = np.array(totals).T
    assert np.mean((lows <= ends.sum() / 2) & (ends.sum() / 2 <= highs)) >= 0.9
    assert estimates.mean() == pytest.approx(ends.sum() / 2, rel=0.05)


METHODS = [("lsh", "hyperplane"), ("lsh", "cross-polytope"), ("cells", None)]


@pytest.mark.parametrize(("method", "family"), METHODS)
@pytest.mark.parametrize("target", [0.9, 0.99])
def test_the_target_is_reached_by_the_method_asked_for(build_rows, skewed, method, family, target):
    rows, scores, due = skewed
    graph = build_rows(rows, 0.9, recall=target, method=method, tuning=Tuning(family=family))
    assert graph.method == method and graph.recall_low >= target
    assert oracle.check_subset(graph, scores, due) >= target


@pytest.mark.parametrize(("method", "family"), METHODS)
@pytest.mark.parametrize("top_ups", [0, 3])
def test_a_short_plan_is_topped_up_or_finished_exactly(build_rows, method, family, top_ups):
    careless = Tuning(aim=10, top_ups=top_ups, family=family)
    rows = inputs.isotropic(np.random.default_rng(0), 3000, 6)
    scores = oracle.cosines(rows)
    due = oracle.reaching(scores, 0.9)
    graph = build_rows(rows, 0.9, recall=0.99, method=method, tuning=careless)
    assert graph.manifest["plan"]["top_ups"] >= 1
    assert graph.method == (method if top_ups else "exact")
    # No pair is searched for twice, except that LSH's edges are met again by a closing sweep.
    whole = build_rows(rows, 0.9).manifest["candidates"]
    assert graph.manifest["candidates"] <= whole * (2 if method == "lsh" and not top_ups else 1.01)
    assert oracle.check_subset(graph, scores, due) >= (0.99 if top_ups else 1)


def test_edges_too_rare_to_audit_are_found_exactly_and_the_build_says_so(build_rows, caplog):
    rows = np.random.default_rng(0).standard_normal((6000, 32))
    rows[:5] = rows[5:10]
    with caplog.at_level(logging.WARNING):
        graph = build_rows(rows, 0.95, recall=0.99, method="lsh", tuning=Tuning(small_audit=0))
    assert (graph.method, graph.num_edges) == ("exact", 5)
    assert "too rare" in graph.manifest["reason"] and "too rare" in caplog.text


def test_poor_hand_set_lsh_is_warned_of_with_the_recall_to_expect(build_rows, skewed, caplog):
    rows, scores, due = skewed
    graph = build_rows(rows, 0.9, lsh_splits=24, lsh_rounds=2)
    recall = oracle.check_subset(graph, scores, due)
    assert graph.manifest["forecast"]["recall"] == pytest.approx(recall, abs=0.05)
    assert recall < 0.5 and "expected to find only" in caplog.text
    caplog.clear()
    build_rows(rows, 0.9, lsh_splits=4, lsh_rounds=8)
    assert "expected to find only" not in caplog.text
