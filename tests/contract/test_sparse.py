"""Sparse rows against float64, with every collector, metric, rule and back end."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from graphbuild import build, dedup, plan
from graphbuild.backends.cpu import CpuBackend, instruction_sets
from graphbuild.tuning import Tuning
from tests import inputs, oracle
from tests.backends.cuda.emulator import emulated_backend
from tests.contract import test_labels as labelled

SMALL = Tuning(group_rows=70, smallest_task=1e4, batch_rows=100, list_entries=600)


class Case(labelled.Case):
    def __init__(self, seed, folder, metric=None, rows=330):
        super().__init__(seed, folder, metric, rows=rows)
        rng = self.rng
        self.labels = self.labels if rng.random() < 0.4 else {}
        self.rows = inputs.documents(rng, rows, 600, signed=rng.random() < 0.4)
        self.rows[rng.integers(rows, size=rng.choice([3, 60]))] = self.rows[0]
        self.rows[rng.integers(rows, size=3)] = 0
        self.tuning = [SMALL, Tuning(), replace(SMALL, map_tables=False)][rng.integers(3)]
        self.rescore()
        values = np.unique(oracle.scores_of(self.metric, self.rows[:100]).round(3))
        self.score = values[-len(values) // rng.choice([2, 8])] + 0.00053
        self.threshold = -self.score if self.metric == "euclidean" else self.score

    def rescore(self):
        scores = oracle.scores_of(self.metric, self.rows, self.start)
        self.scores = labelled.allowed(scores, **self.labels)

    @property
    def sets(self):
        table = pa.table({"embedding": as_spark(self.rows), **self.labels})
        data, names = table if self.labels else csr_array(self.rows), {n: n for n in self.labels}
        if self.start is None:
            return data, names
        return data[: self.start], {"against": data[self.start :], **names}

    def build(self, **question):
        graph = super().build(**question)
        assert graph.manifest["sparse"] and graph.manifest["dim"] == self.rows.shape[1]
        return graph


def as_spark(rows):
    x = csr_array(rows)
    lists = [pa.ListArray.from_arrays(x.indptr, own) for own in (x.indices, x.data.astype(float))]
    own = [np.zeros(len(rows), np.int8), np.full(len(rows), rows.shape[1], np.int32), *lists]
    return pa.StructArray.from_arrays(own, ["type", "size", "indices", "values"])


@pytest.mark.parametrize("seed", range(24))
def test_a_graph_and_its_lists_are_those_of_float64(tmp_path, seed):
    case = Case(seed, tmp_path)
    case.check(case.build(similarity_threshold=case.threshold), case.scores >= case.score)
    case.check_lists(case.build(k=(k := int(case.rng.choice([1, 5, 90]))), recall=0.9), k)


@pytest.mark.parametrize("seed", range(30, 39))
def test_rules_on_degrees_hold(tmp_path, seed):
    Case(seed, tmp_path).check_degrees(seed // 3 % 3)


@pytest.mark.parametrize("seed", range(40, 52))
def test_dedup_is_greedy(tmp_path, seed):
    case, kept = Case(seed, tmp_path), []
    data, how = case.sets
    result = dedup(data, threshold=case.threshold, metric=case.metric, progress=False, **how)
    for row in range(data.shape[0]):
        others = np.flatnonzero(kept) if case.start is None else slice(None)
        kept.append(not (case.scores[row, others] >= case.score).any())
    assert result["keep"].to_pylist() == kept


@pytest.mark.parametrize("seed", range(60, 66))
def test_an_update_searches_the_changed_rows(tmp_path, seed):
    case = Case(seed, tmp_path)
    old = case.build(similarity_threshold=case.threshold), case.build(k=3)
    case.rows[-5:, 1] += 0.37
    case.rescore()
    graph = case.build(similarity_threshold=case.threshold, previous=old[0])
    case.check(graph, case.scores >= case.score)
    assert graph.manifest["update"]["changed"] == 5
    case.check_lists(case.build(k=3, previous=old[1]), 3)


@pytest.mark.parametrize("backend", [*instruction_sets(), "emulated"])
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_every_back_end_takes_them(tmp_path, backend, metric):
    case = Case(4, tmp_path, metric, rows=200)
    own = emulated_backend() if backend == "emulated" else CpuBackend(backend)
    graph = case.build(similarity_threshold=case.threshold, backend=own)
    case.check(graph, case.scores >= case.score)
    case.check_lists(case.build(k=3, backend=own), 3)


def test_dask_workers_take_them(tmp_path):
    distributed = pytest.importorskip("distributed")
    how = {"processes": False, "n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    case = Case(7, tmp_path)
    with distributed.Client(**how) as client:
        graph = case.build(similarity_threshold=case.threshold, scheduler=client)
        case.check(graph, case.scores >= case.score)
        case.check_lists(case.build(k=2, scheduler=client), 2)


@pytest.mark.parametrize("metric", labelled.METRICS)
@pytest.mark.usefixtures("either_way")
def test_no_pair_at_the_threshold_is_lost_to_the_filter(metric):
    """Long rows with many common columns, of which the filter skips some."""
    rng = np.random.default_rng(0)
    rows = inputs.documents(rng, 400, 2000, 60, signed=True)
    scores = oracle.scores_of(metric, rows)
    for score in np.sort(scores, axis=None)[[-50, -700, -5000]]:
        graph = build(csr_array(rows), threshold=abs(score), metric=metric)
        assert graph.num_edges == (scores >= score - 1e-12 * abs(score)).sum() // 2


@pytest.mark.parametrize(
    ("metric", "powers"), [("cosine", (-300, 300)), ("dot", (-15, 15)), ("euclidean", (-30, 30))]
)
@pytest.mark.usefixtures("either_way")
def test_rows_of_any_lengths_keep_their_lists(metric, powers):
    rng = np.random.default_rng(1)
    rows = inputs.documents(rng, 300, 600, signed=True) * 10 ** rng.uniform(*powers, (300, 1))
    scores, found = oracle.scores_of(metric, rows), build(csr_array(rows), k=4, metric=metric)
    best, own = (
        np.take_along_axis(scores, o, 1) for o in (oracle.lists(scores, 4), found.to_knn()[0])
    )
    np.testing.assert_allclose(own, best, rtol=1e-11)


@pytest.mark.parametrize("metric", labelled.METRICS)
@pytest.mark.usefixtures("either_way")
def test_full_rows_and_near_copies_get_their_weights(metric):
    rng = np.random.default_rng(3)
    rows = inputs.documents(rng, 100, 3000, signed=True).astype(float)
    rows[[30, 70]] += rng.standard_normal((2, 3000)) * [[1e-9], [1]]
    rows[31] = rows[30].round(6) * (1 + 1e-9)
    scores = oracle.scores_of(metric, rows)
    graph = build(csr_array(rows), k=99, metric=metric)
    assert graph.num_edges == 9900
    oracle.check_weights(metric, rows, scores, *oracle.stored(graph))


@pytest.mark.parametrize("metric", labelled.METRICS)
@pytest.mark.usefixtures("either_way")
def test_rows_that_share_no_column_cost_no_score_for_each_pair(metric):
    count = 6000
    rows = csr_array((1 + np.arange(count) % 7, np.arange(count) * 3, np.arange(count + 1)))
    graph = build(rows, k=2, metric=metric)
    assert graph.manifest["candidates"] < 20 * count
    due = [0, 7] if metric == "euclidean" else [0, 1]
    assert (graph.to_knn()[0][8:] == due).all()


@pytest.mark.parametrize("metric", labelled.METRICS)
@pytest.mark.usefixtures("either_way")
def test_the_forecast_its_table_and_the_audit_are_of_the_sparse_rows(metric):
    rows = inputs.documents(np.random.default_rng(2), 900)
    scores, sparse = oracle.scores_of(metric, rows), csr_array(rows)
    threshold = abs(np.sort(scores, axis=None)[-6000])
    forecast = plan(sparse, threshold=threshold, metric=metric)
    assert forecast.dim == 900 and 0.8 < forecast.edges / 3000 < 1.25
    for row in forecast.thresholds:
        due = (scores >= row["threshold"] * (-1 if metric == "euclidean" else 1)).sum() / 2
        assert row["edges"] == pytest.approx(due, rel=0.25, abs=20)
    assert build(sparse, threshold=threshold, metric=metric).verify(sparse)["recall"] == 1
