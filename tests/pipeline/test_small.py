"""A build of a few rows in memory, which writes nothing until its folder is needed."""

import os
import pickle

import numpy as np
import pyarrow as pa
import pytest

from graphbuild import GraphBuildError, InputError, build, open_graph
from graphbuild.pipeline import held_graph
from graphbuild.pipeline.held_graph import HeldGraph
from tests import inputs, oracle

METRICS = ["cosine", "euclidean", "dot"]
ROWS = np.random.default_rng(0).standard_normal((300, 24)).astype(np.float32)
TABLE = pa.table({"id": [f"row-{n}" for n in range(300)], "embedding": list(ROWS)})


def random_rows(rng):
    """Clusters with copies and zero rows, in sizes with and without codes, groups and tasks."""
    count, dim = rng.choice([2, 9, 100, 260, 700]), rng.choice([1, 3, 20, 100])
    centres = rng.standard_normal((1 + count // 20, dim)) + rng.choice([0, 5])
    rows = centres[rng.integers(len(centres), size=count)] + rng.normal(0, 0.3, (count, dim))
    rows *= rng.lognormal(0, rng.choice([0, 1]), (count, 1)) * 10.0 ** rng.integers(-6, 6)
    rows[rng.integers(count, size=count // 10)] = rows[rng.integers(count, size=count // 10)]
    rows[rng.random(count) < rng.choice([0, 0.1])] = 0
    return rows.astype(rng.choice([np.float32, np.float64]))


def random_sets(seed):
    """The rows as one matrix, their sets, and the second set's first node."""
    rng = np.random.default_rng(seed)
    rows = given = random_rows(rng)
    if seed % 4 == 3:
        rows = inputs.documents(rng, int(rng.choice([30, 600]))).astype(float)
        given = pytest.importorskip("scipy.sparse").csr_array(rows)
    middle = int(rng.integers(1, len(rows))) if rng.random() < 0.4 else None
    return rng, rows, given[:middle], middle and given[middle:], middle


def columns(graph):
    assert isinstance(graph, HeldGraph)
    return [column.to_numpy() for column in graph.to_arrow(ids=False).columns]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(16))
def test_a_threshold_graph_has_the_edges_of_float64(seed, metric):
    rng, rows, first, second, middle = random_sets(seed)
    scores = oracle.scores_of(metric, rows, middle)
    levels = np.unique(scores[np.isfinite(scores)])
    threshold = float(np.quantile(levels, rng.choice([0.3, 0.97]))) if len(levels) else 0.0
    shown = -threshold if metric == "euclidean" else threshold
    src, dst, weight = columns(build(first, against=second, threshold=shown, metric=metric))
    found = np.zeros(scores.shape, int)
    np.add.at(found, (src, dst), 1)
    tie = 4e-12 * (1 if metric == "cosine" else abs(levels).max(initial=0))
    assert (np.triu(scores > threshold + tie, 1) <= found).all()
    assert (found <= np.triu(scores >= threshold - tie, 1)).all()
    oracle.check_weights(metric, rows, scores, src, dst, weight)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(16, 32))
def test_lists_are_those_of_float64(seed, metric):
    rng, rows, first, second, middle = random_sets(seed)
    k, scores = int(rng.choice([1, 15, 120])), oracle.scores_of(metric, rows, middle)
    graph = build(first, against=second, k=k, metric=metric)
    oracle.check_weights(metric, rows, scores, *columns(graph))
    found, true = graph.to_knn()[0], oracle.lists(scores[:middle], k)
    assert np.array_equal(found < 0, true < 0)
    own, due = (
        np.take_along_axis(scores[:middle], lists, axis=1)[true >= 0]
        for lists in (found + (middle or 0), true)
    )
    np.testing.assert_allclose(own, due, rtol=1e-12, atol=1e-14 * abs(due).max(initial=0))
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in found)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("threads", [1, 3])
def test_ties_go_to_the_lower_node_across_groups_and_tasks(metric, threads):
    rows = np.random.default_rng(0).integers(-2, 3, (60, 8)).astype(np.float32)
    rows = rows[np.random.default_rng(1).integers(60, size=2200)]
    graph = build(rows, k=5, metric=metric, threads=threads)
    scores = oracle.scores_from(metric, rows, np.arange(2200))
    assert isinstance(graph, HeldGraph)
    assert np.array_equal(graph.to_knn()[0], oracle.lists(scores, 5))


def test_the_edges_come_in_one_order_at_any_number_of_threads():
    rows = np.random.default_rng(0).standard_normal((3000, 16))
    one, many = (build(rows, threshold=0.7, threads=count) for count in (1, 5))
    assert isinstance(one, HeldGraph) and one.num_edges and one.to_arrow() == many.to_arrow()


@pytest.mark.parametrize("question", [{"threshold": 0.4}, {"k": 4}, {"k": 4, "threshold": 0.5}])
@pytest.mark.parametrize("form", ["array", "table", "two sets", "sparse"])
def test_it_is_the_graph_that_a_build_on_disk_gives(form, question, tmp_path):
    data, more = {"table": TABLE, "two sets": TABLE[:90]}.get(form, ROWS), {}
    sparse = pytest.importorskip("scipy.sparse")
    if form == "sparse":
        data = sparse.csr_array(inputs.documents(np.random.default_rng(0), 200))
    if form == "two sets":
        more = {"against": ROWS[90:].astype(np.float64)}
    held = build(data, scratch=tmp_path / "scratch", **question, **more)
    stored = build(data, output=tmp_path / "graph", **question, **more)
    order = [("src", "ascending"), ("dst", "ascending")]
    for ids in (False, True):
        own, true = (graph.to_arrow(ids=ids).sort_by(order) for graph in (held, stored))
        assert own.schema == true.schema and own.drop(["weight"]) == true.drop(["weight"])
        np.testing.assert_allclose(own["weight"], true["weight"], atol=2e-6)
    for mode in ("weight", "distance"):
        own, true = (graph.to_scipy(mode=mode) for graph in (held, stored))
        assert (own.dtype, own.indices.dtype) == (true.dtype, true.indices.dtype)
        for name in ("indptr", "indices", "data"):
            np.testing.assert_allclose(getattr(own, name), getattr(true, name), 0, 2e-6)
    assert held.num_edges and not (tmp_path / "scratch").exists()

    assert open_graph(held.path).to_arrow() == held.to_arrow() and held.nodes() == stored.nodes()
    for name in ("input_digest", "settings", "sources", "side_start", "dim", "diagnostics"):
        assert held.manifest[name] == stored.manifest[name]
    assert held.manifest["fingerprints_file"] == stored.manifest["fingerprints_file"]
    assert held.verify(data, **more)["recall"] == 1
    assert pickle.loads(pickle.dumps(held)).to_arrow() == held.to_arrow()


def test_its_folder_has_the_rows_as_they_were_and_can_be_updated():
    rows, others = ROWS[:200].copy(), ROWS[200:].copy()
    graph = build(rows, against=others, threshold=0.4)
    rows[:], others[:] = 1, 1
    assert graph.verify(ROWS[:200], against=ROWS[200:])["recall"] == 1
    updated = build(TABLE, threshold=0.4, previous=build(TABLE[:290], threshold=0.4))
    oracle.check(updated, scores := oracle.cosines(ROWS), oracle.reaching(scores, 0.4))
    assert updated.manifest["plan"]["updates"]


@pytest.mark.parametrize("question", [{"threshold": 0}, {"k": 40}])
def test_too_many_edges_go_to_disk(question, monkeypatch, tmp_path):
    count = build(ROWS, **question).num_edges
    monkeypatch.setattr(held_graph, "MOST_EDGES", count - 1)
    assert (graph := build(ROWS, scratch=tmp_path, **question)).num_edges == count
    assert not isinstance(graph, HeldGraph) and os.listdir(tmp_path)


def test_edges_that_outgrow_the_budget_go_to_disk():
    rows = np.random.default_rng(0).standard_normal((1500, 4))
    assert isinstance(build(rows, threshold=-1), HeldGraph)
    graph = build(rows, threshold=-1, memory="260MB")
    assert not isinstance(graph, HeldGraph) and graph.num_edges == 1500 * 1499 // 2
    with pytest.raises(InputError, match="Try --memory"):
        build(rows, k=1, memory="100MB")


def test_a_table_of_long_ids_is_refused_if_it_would_not_fit(monkeypatch):
    rows = np.random.default_rng(0).standard_normal((800, 4))
    graph = build(([f"{n:0500}" for n in range(800)], rows), threshold=-1)
    monkeypatch.setattr("graphbuild.execute.limits.available_memory", lambda: 400_000_000)
    assert isinstance(graph, HeldGraph) and len(graph.to_arrow(ids=False)) == 800 * 799 // 2
    with pytest.raises(GraphBuildError, match=r"needs .* in memory"):
        graph.to_arrow()


def test_lists_among_many_copies_are_left_to_a_planned_search():
    graph = build(np.ones((4000, 8)), k=2)
    assert not isinstance(graph, HeldGraph) and graph.to_knn()[0][-1].tolist() == [0, 1]


@pytest.mark.parametrize(
    "setting",
    [
        {"center": True},
        {"method": "exact"},
        {"lsh_splits": 2},
        {"max_neighbors": 2},
        {"min_neighbors": 2},
        {"k": 2, "mutual": True},
        {"within": np.arange(300) % 2},
        {"on_bad_record": "skip"},
    ],
    ids=lambda setting: list(setting)[-1],
)
def test_no_setting_is_passed_over(setting):
    assert not isinstance(build(ROWS, threshold=0.5, **setting), HeldGraph)


@pytest.mark.parametrize(
    ("data", "more", "message"),
    [
        (([1, 1], ROWS[:2]), {}, "duplicate ID 1"),
        (np.vstack([ROWS, np.full(24, np.inf)]), {}, "record 300"),
        (ROWS, {"against": ROWS[:, :5]}, "has 5 values, but .* has 24"),
        ((["a", "b", "Total"], [[1, 2], [3, 5], [4, 7]]), {}, "last row is a Total"),
    ],
)
def test_a_bad_input_gets_its_cause(data, more, message):
    with pytest.raises(InputError, match=message):
        build(data, k=1, **more)
