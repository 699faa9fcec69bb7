"""The transformers against scikit-learn's own."""

import pickle

import numpy as np
import pytest

neighbors = pytest.importorskip("sklearn.neighbors")

from scipy.sparse import csr_matrix  # noqa: E402
from sklearn.cluster import DBSCAN, SpectralClustering  # noqa: E402
from sklearn.datasets import make_blobs, make_moons  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.utils.estimator_checks import check_estimator  # noqa: E402

import graphbuild.sklearn as ours  # noqa: E402
from tests import inputs  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
either_way = pytest.mark.usefixtures("either_way")
KINDS = ["KNeighborsTransformer", "RadiusNeighborsTransformer"]
ROWS, QUERIES = np.split(np.random.default_rng(0).standard_normal((230, 4)), [200])


def both(kind, **parameters):
    return [getattr(module, kind)(**parameters) for module in (ours, neighbors)]


def assert_same(found, true):
    assert found.format == "csr" and found.shape == true.shape and found.dtype == true.dtype
    found, true = found.sorted_indices(), true.sorted_indices()
    assert np.array_equal(found.indptr, true.indptr) and np.array_equal(found.indices, true.indices)
    np.testing.assert_allclose(found.data, true.data, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_estimator_checks_pass(kind):
    check_estimator(getattr(ours, kind)())


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("kind", KINDS)
@either_way
def test_the_graphs_are_scikit_learns(kind, mode, metric):
    a, b = both(kind, mode=mode, metric=metric)
    found = a.fit_transform(ROWS)
    assert_same(found, b.fit_transform(ROWS))
    assert np.array_equal(found.indices[found.indptr[:-1]], np.arange(len(ROWS)))
    assert_same(a.transform(QUERIES), b.transform(QUERIES))


@pytest.mark.parametrize("queries", [None, QUERIES], ids=["fitted", "queries"])
@either_way
def test_the_search_methods_are_scikit_learns(queries):
    found, true = (model.fit(ROWS).kneighbors(queries, 3) for model in both(KINDS[0]))
    np.testing.assert_allclose(found, true, atol=1e-6)
    models = [model.fit(ROWS) for model in both(KINDS[1])]
    found, true = (model.radius_neighbors(queries, sort_results=True) for model in models)
    assert [list(row) for row in found[1]] == [list(row) for row in true[1]]


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
@either_way
def test_sparse_rows_give_scikit_learns_distances(metric):
    rows = csr_matrix(inputs.documents(np.random.default_rng(0), 150).astype(float))
    rows.data[: rows.indptr[1]] = 0
    fitted, queries = rows[:120], rows[120:]
    for data, asked in (
        (fitted, queries),
        (fitted, queries.toarray()),
        (fitted.toarray(), queries),
    ):
        models = [model.fit(data) for model in both(KINDS[0], metric=metric)]
        for own in (None, asked):
            found, true = (model.kneighbors(own, 4)[0] for model in models)
            np.testing.assert_allclose(found, true, rtol=1e-6, atol=1e-6)
    models = both(KINDS[1], metric=metric, radius=0.7 if metric == "cosine" else 9)
    assert_same(*(model.fit_transform(fitted[1:]) for model in models))
    assert_same(*(pickle.loads(pickle.dumps(model)).transform(queries) for model in models))


@either_way
def test_a_zero_row_is_at_cosine_distance_one_from_every_other():
    rows = np.vstack([ROWS[:30], np.zeros(4)])
    assert_same(*(model.fit_transform(rows) for model in both(KINDS[1], metric="cosine")))


@pytest.mark.parametrize("queries", [None, np.vstack([QUERIES, np.zeros(4)])], ids=["own", "new"])
@either_way
def test_zero_rows_take_their_places_on_cosine_lists(queries):
    rows = np.vstack([ROWS[:3], np.zeros((2, 4)), ROWS[3:9]])
    models = [model.fit(rows) for model in both(KINDS[0], metric="cosine")]
    (found, nodes), (true, _) = (model.kneighbors(queries, 7) for model in models)
    np.testing.assert_allclose(found, true, atol=1e-12)
    assert all(len(set(row)) == 7 for row in nodes)
    assert queries is not None or not (nodes == np.arange(len(rows))[:, None]).any()
    models = [model.fit(rows) for model in both(KINDS[1], metric="cosine", radius=1.2)]
    assert_same(*(model.radius_neighbors_graph(queries, mode="distance") for model in models))


@pytest.mark.parametrize("fit", ["fit", "fit_transform"])
@pytest.mark.parametrize("kind", KINDS)
@either_way
def test_a_fitted_transformer_is_pickled_with_its_index(kind, fit):
    a, b = both(kind)
    getattr(a, fit)(ROWS)
    assert_same(pickle.loads(pickle.dumps(a)).transform(QUERIES), b.fit(ROWS).transform(QUERIES))


@pytest.mark.parametrize("dim", [4, 3000], ids=["few values", "an index"])
def test_a_fitted_transformer_searches_with_no_file_and_no_use_of_the_array(dim, monkeypatch):
    (a, b), turn = both(KINDS[0]), np.eye(4, dim)
    a.fit(rows := ROWS @ turn)
    rows[:] = 0
    monkeypatch.setattr("tempfile.tempdir", "/dev/null")
    assert_same(a.transform(QUERIES @ turn), b.fit(ROWS).transform(QUERIES))


@pytest.mark.parametrize("kind", KINDS)
def test_few_rows_are_transformed_with_no_file(kind, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/dev/null")
    for rows in (ROWS, csr_matrix(ROWS)):
        assert_same(*(model.fit_transform(rows) for model in both(kind)))
        assert_same(*(model.fit(rows).transform(QUERIES) for model in both(kind)))


def test_dbscan_gives_the_same_clusters():
    rows = make_blobs(1500, 8, centers=12, random_state=0)[0]
    found, true = (
        make_pipeline(model, DBSCAN(2.4, metric="precomputed")).fit_predict(rows)
        for model in both(KINDS[1], radius=2.4)
    )
    assert np.array_equal(found, true) and true.max() >= 11 and true.min() == -1


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
def test_spectral_clustering_gives_the_same_clusters():
    rows, moons = make_moons(600, noise=0.07, random_state=0)
    spectral = SpectralClustering(2, affinity="precomputed_nearest_neighbors", random_state=0)
    found, true = (
        make_pipeline(model, spectral).fit_predict(rows) for model in both(KINDS[0], n_neighbors=10)
    )
    assert np.array_equal(found == found[0], true == true[0])
    assert np.mean((found == found[0]) == (moons == moons[0])) > 0.95


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"p": 1}, "euclidean, cosine"),
        ({"n_neighbors": 200}, "too few rows"),
        ({"mode": ""}, "mode"),
    ],
)
def test_what_cannot_be_done_gets_its_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        ours.KNeighborsTransformer(**parameters).fit_transform(ROWS)


@pytest.mark.parametrize("is_fitted_set", [True, False])
@either_way
def test_small_cosine_distances_keep_their_digits(is_fitted_set):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((20, 64)).repeat(3, 0) + 1e-4 * rng.standard_normal((60, 64))
    queries = None if is_fitted_set else rows[:9] + 1e-4
    found, true = (
        model.fit(rows).kneighbors(queries, 2)[0] for model in both(KINDS[0], metric="cosine")
    )
    np.testing.assert_allclose(found, true, rtol=1e-5)
