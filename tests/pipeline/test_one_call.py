"""`graphbuild.build`, and what its graph offers."""

import dataclasses
import gc
import json
import os

import numpy as np
import pytest

import graphbuild
from graphbuild import GraphBuilderConfig, GraphBuildError, InputError
from graphbuild.checks import checked
from graphbuild.tuning import Tuning
from tests import oracle

ROWS = np.random.default_rng(0).standard_normal((120, 6))
ROWS[1] = ROWS[0]


@pytest.mark.usefixtures("either_way")
def test_a_graph_with_no_output_lives_as_long_as_its_object(tmp_path):
    graph = graphbuild.build(ROWS, k=3, scratch=tmp_path)
    if not (child := os.fork()):
        del graph
        os._exit(0)
    os.waitpid(child, 0)
    batches = graph.edges()
    del graph
    gc.collect()
    assert sum(len(batch) for batch in batches) == 360
    del batches
    gc.collect()
    assert not os.listdir(tmp_path)
    with pytest.raises(InputError):
        graphbuild.build(ROWS * np.nan, k=3, scratch=tmp_path)
    assert not os.listdir(tmp_path)


def test_save_copies_the_graph_whole_and_replaces_only_when_asked(tmp_path):
    graph, other = graphbuild.build(ROWS, k=3), graphbuild.build(ROWS, threshold=0.5)
    saved = graph.save(tmp_path / "g")
    assert saved.manifest == graph.manifest and np.array_equal(saved.to_knn(), graph.to_knn())
    with pytest.raises(InputError, match="overwrite=True"):
        other.save(tmp_path / "g")
    (other.path / "nodes.parquet").write_bytes(b"damaged")
    with pytest.raises(GraphBuildError, match=r"nodes\.parquet"):
        other.save(tmp_path / "g", overwrite=True)
    assert saved.save(tmp_path / "g", overwrite=True).manifest == graph.manifest
    assert sorted(os.listdir(tmp_path / "g")) == [
        "edges",
        "fingerprints.bin",
        "manifest.json",
        "nodes.parquet",
    ]


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.usefixtures("either_way")
def test_distances_keep_their_zeros_and_their_direction(metric):
    matrix = graphbuild.build(ROWS, k=3, metric=metric).to_scipy(mode="distance")
    scores = oracle.scores_of(metric, ROWS)
    true = np.sort(oracle.lists(scores, 3), axis=1)
    assert np.array_equal(matrix.indices.reshape(-1, 3), true) and (matrix.data == 0).sum() == 2
    distances = (metric == "cosine") - np.take_along_axis(scores, true, axis=1)
    np.testing.assert_allclose(matrix.data, distances.ravel(), atol=1e-6)


def test_a_list_is_whole_where_a_row_group_ends_inside_it(build_rows):
    graph = build_rows(ROWS, None, k=50, tuning=Tuning(row_group_edges=37))
    assert np.array_equal(graph.to_knn()[0], oracle.lists(oracle.cosines(ROWS), 50))


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
@pytest.mark.parametrize("count", [0, 1, 2])
@pytest.mark.usefixtures("either_way")
def test_with_fewer_than_k_others_a_list_is_short(metric, count):
    indices, _ = graphbuild.build(ROWS[:count], k=2, metric=metric, recall=0.9).to_knn()
    assert indices.tolist() == [[], [[-1, -1]], [[1, -1], [0, -1]]][count]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Give threshold=0.95, say, or k=15"),
        ({"max_neighbors": 3}, "Give threshold"),
        ({"k": 0}, r"k \(--k\) is 0, but it must be a whole number of 1 or more"),
        ({"k": 3, "max_neighbors": 3}, "--k.*directed.*--max-neighbors"),
        ({"k": 3, "min_neighbors": 3}, "--k.*directed.*--min-neighbors"),
        ({"threshold": 0.5, "mutual": True}, "--mutual.*needs k"),
        ({"threshold": -1, "metric": "euclidean"}, "distance of 0 or more"),
        ({"threshold": np.inf, "metric": "dot"}, "a finite number"),
        ({"threshold": 2, "k": 3}, "a cosine, from -1 to 1"),
        ({"k": 3, "metric": "L2"}, "Did you mean euclidean"),
        ({"k": 3, "recal": 0.9}, "Did you mean recall"),
        ({"threshold": 0.5, "similarity_threshold": 0.5}, "given twice"),
    ],
)
def test_a_wrong_setting_gets_its_cause(settings, message):
    with pytest.raises(InputError, match=message):
        graphbuild.build(ROWS, **settings)


@pytest.mark.usefixtures("either_way")
def test_a_conversion_that_has_no_meaning_says_why():
    lists, products = graphbuild.build(ROWS, k=2), graphbuild.build(ROWS, threshold=3, metric="dot")
    for convert, message in [
        (products.to_knn, "undirected"),
        (lambda: products.to_scipy(mode="distance"), "no distance"),
        (lambda: products.to_scipy(normalize=True), "only the cosine"),
        (lambda: lists.to_scipy(normalize=True), "--mutual"),
    ]:
        with pytest.raises(InputError, match=message):
            convert()


@pytest.mark.parametrize(("metric", "size"), [("dot", 1e20), ("euclidean", 1e300)])
def test_weights_beyond_float32_are_refused(metric, size):
    with pytest.raises(InputError, match=r"Nodes? (0 and )?7 .*float32"):
        graphbuild.build(ROWS * np.where(np.arange(120) == 7, size, 1)[:, None], k=2, metric=metric)


def test_lists_that_cannot_fit_are_refused_before_the_search(monkeypatch, tmp_path):
    rows = np.random.default_rng(0).standard_normal((1_000_000, 2), np.float32)
    with pytest.raises(InputError, match=r"lists of 999,999 neighbours .* Try --memory"):
        graphbuild.build(rows, k=10**9, memory="350MB")
    usage = type("Usage", (), {"free": 10**6, "total": 10**9})
    monkeypatch.setattr("shutil.disk_usage", lambda path: usage)
    with pytest.raises(GraphBuildError, match=r"will not fit.*Lower --k"):
        graphbuild.build(rows[:2000], k=500, output=tmp_path / "g")


@pytest.mark.parametrize(
    ("given", "threshold"),
    [({}, 0.8), ({"k": 3}, None), ({"k": 3, "similarity_threshold": 0.8}, 0.8)],
)
def test_a_config_means_the_same_after_a_trip_through_json(given, threshold):
    config = GraphBuilderConfig(**given)
    back = GraphBuilderConfig(**json.loads(json.dumps(dataclasses.asdict(config))))
    assert checked(back) == checked(config) and checked(back).similarity_threshold == threshold


@pytest.mark.parametrize("given", [{"max_neighbors": 3}, {"metric": "euclidean"}])
def test_the_default_threshold_is_only_for_a_plain_cosine_graph(given):
    with pytest.raises(InputError, match=r"Give similarity_threshold .* or k"):
        graphbuild.plan(ROWS, GraphBuilderConfig(**given))
