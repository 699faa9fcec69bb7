"""`within` and `across` against float64, with every collector, method and back end."""

from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa
import pytest

from graphbuild import build, build_graph_from_config, build_index, dedup, plan
from graphbuild.backends.cpu import CpuBackend, instruction_sets
from graphbuild.config import Settings
from graphbuild.tuning import Tuning
from tests import inputs, oracle
from tests.backends.cuda.emulator import emulated_backend

METRICS = ["cosine", "euclidean", "dot"]
RULES = [("within",), ("across",), ("within", "across")]
SMALL = Tuning(cells=2, group_rows=48, code_width=16, smallest_task=1e4, batch_rows=100)


def labels_of(rng, rows, rule):
    """Tiny groups, one huge one, or a mix."""
    shapes = {
        "tiny": lambda: rng.integers(rows // 3, size=rows),
        "few": lambda: rng.integers(rng.integers(1, 4), size=rows),
        "mixed": lambda: rng.zipf(1.5, rows) % 1000,
    }
    return shapes[rng.choice(["few", "mixed"] if rule == "across" else list(shapes))]()


def allowed(scores, within=None, across=None):
    for labels, same in ((within, False), (across, True)):
        if labels is not None:
            scores[(labels[:, None] == labels) == same] = -np.inf
    return scores


class Case:
    def __init__(self, seed, folder, metric=None, rules=None, rows=420):
        rng = self.rng = np.random.default_rng(seed)
        self.metric, self.folder, self._numbers = metric or METRICS[seed % 3], folder, count()
        self.rows = inputs.clusters(rng, rows, 24).astype(np.float32)
        self.rows[rng.integers(rows, size=40)] = self.rows[0]
        self.rows[rng.integers(rows, size=3)] = 0
        self.labels = {rule: labels_of(rng, rows, rule) for rule in rules or RULES[seed // 3 % 3]}
        self.start = int(rng.integers(1, rows)) if seed % 2 else None
        self.scores = allowed(oracle.scores_of(self.metric, self.rows, self.start), **self.labels)
        values = np.unique(oracle.scores_of(self.metric, self.rows[:100]).round(3))
        self.score = values[-len(values) // 8] + 0.00053
        self.threshold = -self.score if self.metric == "euclidean" else self.score
        self.tuning = [SMALL, Tuning(), replace(SMALL, map_tables=False, fine=True)][
            rng.integers(3)
        ]

    @property
    def sets(self):
        table = pa.table({"embedding": list(self.rows), **self.labels})
        if self.start is None:
            return table, {name: name for name in self.labels}
        return table[: self.start], {"against": table[self.start :]} | {n: n for n in self.labels}

    def build(self, **question):
        data, how = self.sets
        how |= {"metric": self.metric, "progress": False, "tuning": self.tuning, **question}
        return build_graph_from_config(
            data, self.folder / str(next(self._numbers)), Settings(**how)
        )

    def edges(self, graph):
        src, dst, weight = oracle.stored(graph)
        oracle.check_weights(self.metric, self.rows, self.scores, src, dst, weight)
        return list(zip(src.tolist(), dst.tolist(), strict=True))

    def check(self, graph, due):
        assert self.edges(graph) == list(map(tuple, np.argwhere(np.triu(due, 1)).tolist()))

    def check_degrees(self, rule):
        scores, due = self.scores.round(11), self.scores >= self.score
        listed = (np.argsort(np.argsort(-scores, kind="stable")) < 2) & (scores > -np.inf)
        at = {"similarity_threshold": self.threshold}
        question, due = [
            ({"k": 2, "mutual": True}, listed & listed.T),
            (at | {"max_neighbors": 2}, due & (listed | listed.T)),
            (at | {"min_neighbors": 2}, due | listed | listed.T),
        ][rule]
        self.check(self.build(**question), due)

    def check_lists(self, graph, k):
        due = oracle.lists(self.scores.round(11)[: self.start, self.start :], k)
        assert self.edges(graph) is not None and (graph.to_knn()[0] == due).all()


@pytest.mark.parametrize("seed", range(18))
def test_a_graph_has_just_the_allowed_pairs(tmp_path, seed):
    case = Case(seed, tmp_path)
    case.check(graph := case.build(similarity_threshold=case.threshold), case.scores >= case.score)
    assert graph.manifest["format_version"] == 3
    case.check_lists(case.build(k=4), 4)


@pytest.mark.parametrize("seed", range(20, 29))
def test_rules_on_degrees_count_only_the_allowed_pairs(tmp_path, seed):
    Case(seed, tmp_path).check_degrees(seed // 3 % 3)


@pytest.mark.parametrize("backend", [*instruction_sets(), "emulated"])
@pytest.mark.parametrize("rules", RULES[:2])
def test_every_back_end_keeps_to_the_labels(tmp_path, backend, rules):
    case = Case(6, tmp_path, rules=rules, rows=250)
    own = emulated_backend() if backend == "emulated" else CpuBackend(backend)
    case.tuning = SMALL
    graph = case.build(similarity_threshold=case.threshold, backend=own)
    case.check(graph, case.scores >= case.score)
    case.check_lists(case.build(k=3, backend=own), 3)


@pytest.mark.parametrize("seed", range(30, 36))
def test_lsh_set_by_hand_finds_the_allowed_pairs_that_collide(tmp_path, seed):
    case = Case(seed, tmp_path, "cosine", RULES[seed % 3])
    how = {"lsh_splits": 5, "lsh_rounds": 3, "random_seed": 1}
    graph = case.build(similarity_threshold=case.threshold, **how)
    case.check(graph, (case.scores >= case.score) & oracle.collide(case.rows, 5, 3, 1))


@pytest.mark.parametrize("method", ["auto", "cells", "lsh"])
@pytest.mark.parametrize("rule", ["within", "across"])
def test_forecast_and_audit_count_only_the_allowed_pairs(method, rule):
    rng = np.random.default_rng(0)
    rows, labels = inputs.clusters(rng, 3000, 24), {rule: rng.zipf(1.6, 3000) % 500}
    scores = allowed(oracle.cosines(rows), **labels)
    how = {"recall": 0.9, "method": method, "progress": False, **labels}
    graph, due = build(rows, threshold=0.8, **how), oracle.reaching(scores, 0.8)
    recall = oracle.check_subset(graph, scores, due)
    assert recall >= 0.9 and abs(graph.recall - recall) < 0.03
    assert 0.8 < graph.manifest["forecast"]["edges"] / graph.num_edges < 1.25
    found = build(rows, k=5, **how).to_knn()[0]
    assert oracle.recall_of_lists(found, scores, 5) >= 0.9
    assert (np.take_along_axis(scores, found, 1)[found >= 0] > -np.inf).all()
    if method == "auto":
        (row,) = (
            r for r in plan(rows, threshold=0.8, **labels).thresholds if r["threshold"] == 0.7
        )
        assert 0.8 < 2 * row["edges"] / oracle.reaching(scores, 0.7).sum() < 1.25
        assert graph.verify(rows, **labels)["recall"] > 0.88


@pytest.mark.parametrize("seed", range(40, 49))
def test_dedup_drops_a_row_only_for_an_allowed_one(tmp_path, seed):
    case, kept = Case(seed, tmp_path), []
    data, how = case.sets
    result = dedup(data, threshold=case.threshold, metric=case.metric, progress=False, **how)
    for row in range(len(data)):
        others = np.flatnonzero(kept) if case.start is None else slice(None)
        kept.append(not (case.scores[row, others] >= case.score).any())
    assert result["keep"].to_pylist() == kept


@pytest.mark.parametrize("seed", range(50, 56))
def test_an_update_sees_new_rows_and_changed_labels(tmp_path, seed):
    case = Case(seed, tmp_path, rules=RULES[seed // 2 % 3])
    old = case.build(similarity_threshold=case.threshold), case.build(k=3)
    for labels in case.labels.values():
        labels[:20] = labels[20:40]
    case.rows[-5:] *= 1.5
    case.scores = allowed(oracle.scores_of(case.metric, case.rows, case.start), **case.labels)
    graph = case.build(similarity_threshold=case.threshold, previous=old[0])
    case.check(graph, case.scores >= case.score)
    assert graph.manifest["update"]["full_build"] is None or not graph.num_edges
    case.check_lists(case.build(k=3, previous=old[1]), 3)


def test_a_graph_with_other_rules_is_not_carried_over():
    rows, labels = inputs.clusters(np.random.default_rng(0), 90, 8), np.arange(90) % 2
    old = build(rows, threshold=0.8, within=labels)
    for how in ({}, {"across": labels}):
        graph = build(rows, threshold=0.8, previous=old, **how)
        oracle.check(graph, scores := allowed(oracle.cosines(rows), **how), scores >= 0.8)
        assert "--within" in graph.manifest["update"]["full_build"]


@pytest.mark.parametrize("seed", range(61, 79, 2))
def test_an_index_applies_its_labels_to_every_search(tmp_path, seed):
    case = Case(seed, tmp_path)
    start, names = case.start, {name: name for name in case.labels}
    table = pa.table({"id": range(len(case.rows)), "embedding": list(case.rows), **case.labels})
    index = build_index(table[start:-5], metric=case.metric, progress=False, **names)
    index.add(table[:1])
    index.remove([0])
    index.add(table[max(start, len(table) - 5) :])
    for merges in (False, True):
        case.check_lists(graph := build(table[:start], against=index, k=4), 4)
        assert "own codes" in graph.manifest["reason"] and (merges or index.merge())
    graph = build(table[:start], against=index, threshold=case.threshold)
    case.check(graph, case.scores >= case.score)

    old = build(index, threshold=case.threshold)
    index.add(table[:start])
    order = np.roll(np.arange(len(table)), -start)
    case.rows, labels = case.rows[order], {name: own[order] for name, own in case.labels.items()}
    case.scores = allowed(oracle.scores_of(case.metric, case.rows), **labels)
    case.check(build(index, threshold=case.threshold, previous=old), case.scores >= case.score)


@pytest.mark.parametrize("rule", ["within", "across"])
def test_a_daily_dedup_keeps_to_the_labels_of_its_index(tmp_path, rule):
    case = Case(0, tmp_path, rules=[rule])
    table = pa.table({"id": range(420), "embedding": list(case.rows), **case.labels})
    index, how = build_index(**{rule: rule}), {"threshold": case.threshold, "progress": False}
    days = [dedup(table[at:][:140], against=index, add=True, **how) for at in (0, 140, 280)]
    due = dedup(table, **{rule: rule}, **how)
    assert pa.concat_tables(days)["duplicate_of"].to_pylist() == due["duplicate_of"].to_pylist()


def test_dask_workers_keep_to_the_labels(tmp_path):
    distributed = pytest.importorskip("distributed")
    how = {"processes": False, "n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    case = Case(7, tmp_path)
    with distributed.Client(**how) as client:
        graph = case.build(similarity_threshold=case.threshold, scheduler=client)
        case.check(graph, case.scores >= case.score)
        case.check_lists(case.build(k=2, scheduler=client), 2)


@pytest.mark.parametrize("metric", METRICS)
def test_mutual_best_matches_pair_two_tables_one_to_one(metric):
    rows = inputs.clusters(np.random.default_rng(0), 300, 12)
    graph = build(rows[:120], against=rows[120:], k=1, mutual=True, metric=metric)
    best = oracle.scores_of(metric, rows, 120).argmax(axis=1)
    due = [(row, best[row]) for row in range(120) if best[best[row]] == row]
    assert list(zip(*oracle.stored(graph)[:2], strict=True)) == due and len(due) > 8
    assert graph.verify(rows[:120], against=rows[120:])["recall"] == 1
