"""An index is an input like any other, and gives what its live rows would give as a table."""

import gc
import os
import pickle
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild import GraphBuilderConfig, InputError, build, build_index, dedup, open_graph, plan
from graphbuild.backends.cpu import CpuBackend, instruction_sets
from graphbuild.config import Settings
from graphbuild.pipeline import held_graph
from graphbuild.pipeline.recheck import audit_stored
from tests import inputs, oracle
from tests.backends.cuda.emulator import emulated_backend
from tests.segments.corpus import SMALL, Corpus

ROWS = inputs.clusters(np.random.default_rng(1), 900, 72).astype(np.float32)
QUERIES = ROWS[::15] + np.float32(0.02)
METRICS = ["cosine", "euclidean", "dot"]


def filled(tmp_path, metric="cosine", **settings):
    corpus = Corpus(tmp_path, metric, 72, **settings)
    corpus.add([f"r{n}" for n in range(700)], ROWS[:700])
    corpus.add([f"r{n}" for n in range(690, 790)], ROWS[700:800].astype(np.float16))
    return corpus


def table_of(corpus):
    return list(corpus.rows), corpus.matrix


def edges_of(graph):
    return sorted(zip(*graph.to_arrow().select(["src", "dst"]).to_pydict().values(), strict=True))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("backend", [*instruction_sets(), "emulated"])
def test_every_back_end_searches_an_index_exactly(tmp_path, backend, metric):
    corpus = filled(tmp_path, metric)
    own = emulated_backend() if backend == "emulated" else CpuBackend(backend)
    corpus.check_lists(QUERIES[:20], 5, backend=own)
    corpus.check_pairs(QUERIES[:20], 0.002, backend=own, held=True)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("share", [0.0005, 0.02])
def test_many_queries_in_few_cells_lose_no_edge_to_the_cell_bound(tmp_path, metric, share):
    corpus = Corpus(tmp_path, metric, 72, tuning=replace(SMALL, cells=8))
    rng = np.random.default_rng(0)
    rows = ROWS + 4 * rng.normal(size=(8, 72))[rng.integers(8, size=900)]
    corpus.add(list(range(500)), rows[:500])
    corpus.check_pairs(rows[300:] + 0.01, share)
    corpus.check_lists(rows[300:] + 0.01, 3)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_rows_unlike_the_first_ones_lose_no_edge(tmp_path, metric, scale):
    corpus, rng = filled(tmp_path, metric), np.random.default_rng(0)
    other = scale * (5 + inputs.clusters(rng, 60, 72))
    for queries in (other[:30], np.vstack([other[:30], QUERIES[:9]])):
        corpus.check_lists(queries, 4)
        corpus.add(list(map(str, range(30))), other[30:])
        corpus.check_pairs(queries, 0.1)


@pytest.mark.parametrize("dim", [1, 17, 1100, 2100])
@pytest.mark.parametrize("rows", [1, 2, 70])
def test_any_dimension_and_number_of_rows_can_be_indexed(tmp_path, dim, rows):
    corpus, rng = Corpus(tmp_path, "euclidean", dim, True), np.random.default_rng(0)
    corpus.add(list(range(rows)), rng.normal(size=(rows, dim)))
    corpus.check_lists(rng.normal(size=(3, dim)), 2, held=True)


@pytest.mark.parametrize(
    "question",
    [
        {"threshold": 0.9},
        {"threshold": 0.5, "center": True},
        {"threshold": 0.8, "lsh_splits": 6, "lsh_rounds": 3},
        {"threshold": 0.8, "max_neighbors": 2},
        {"threshold": 0.9, "recall": 0.9, "method": "cells"},
        {"k": 3},
    ],
    ids=repr,
)
def test_a_graph_of_an_index_is_that_of_its_live_rows(tmp_path, question):
    corpus, second = filled(tmp_path), QUERIES.astype(float)
    for sets in (
        lambda own: {"data": own},
        lambda own: {"data": second, "against": own},
        lambda own: {"data": own, "against": second},
    ):
        ours, due = (build(**sets(own), **question) for own in (corpus.index, table_of(corpus)))
        assert edges_of(ours) == edges_of(due) and ours.nodes() == due.nodes()
        for key in ("input_digest", "settings", "side_start", "format_version", "zero_vectors"):
            assert ours.manifest[key] == due.manifest[key]
        assert ours.manifest.get("fingerprints_file") == due.manifest.get("fingerprints_file")


def test_ties_go_to_the_row_that_was_added_first(tmp_path):
    index = build_index((list("abcdefghij"), np.ones((10, 4))))
    index.add((["k", "a"], np.ones((2, 4))))
    assert build(np.ones((1, 4)), against=index, k=11).to_arrow()["dst"].to_pylist() == [
        *"bcdefghijka"
    ]


@pytest.mark.parametrize("metric", METRICS)
def test_lists_score_only_the_first_live_copies_of_a_vector(tmp_path, metric):
    corpus, rows = Corpus(tmp_path, metric, 72), ROWS.copy()
    rows[300:] = rows[np.arange(600) % 2] * 3
    corpus.add(list(range(900)), rows)
    corpus.remove([300, 302, 303, 500])
    for k, first in ((3, [304, 306, 308]), (5, [304, 306, 308, 310, 312]), (1, [304])):
        graph = corpus.check_lists(rows[300:302], k)
        found = [id for id in graph.to_arrow()["dst"].to_pylist()[:k] if id >= 300]
        assert found == first[: len(found)] and len(found) >= k - 1
        assert graph.manifest["candidates"] < 300
    corpus.check_lists(QUERIES, 400)
    corpus.check_pairs(rows[300:302], 0.3)


def test_an_answer_in_memory_is_a_whole_graph_once_its_folder_is_needed(tmp_path):
    corpus, scratch = filled(tmp_path), tmp_path / "scratch"
    queries = pa.table({"id": range(100, 160), "embedding": list(QUERIES)})
    graph = build(queries, against=corpus.index, k=3, scratch=scratch)
    held = graph.to_arrow(), graph.to_knn(), pa.Table.from_batches(graph.edges(batch_size=7))
    assert not scratch.exists() and graph.num_nodes == 850 and "850 nodes" in repr(graph)
    stored = open_graph(graph.path)
    assert held[0] == stored.to_arrow() and held[2] == stored.to_arrow(ids=False)
    assert all(map(np.array_equal, held[1], stored.to_knn()))
    assert pickle.loads(pickle.dumps(graph)).to_scipy().nnz == 180
    assert audit_stored(stored, queries, Settings(against=corpus.index))["recall"] == 1
    del graph
    gc.collect()
    assert not os.listdir(scratch)


def test_an_answer_that_outgrows_memory_goes_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(held_graph, "MOST_EDGES", 100)
    graph = build(QUERIES, against=filled(tmp_path).index, threshold=-1)
    assert not isinstance(graph, held_graph.HeldGraph) and graph.num_edges == 60 * 790


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (([1, 1], QUERIES[:2]), "duplicate ID 1"),
        (np.full((2, 72), np.nan), "record 0"),
        (QUERIES[:, :9], "have 9 values, but the dimension of .* is 72"),
    ],
)
def test_bad_queries_get_the_usual_messages(tmp_path, queries, message):
    with pytest.raises(InputError, match=message):
        build(queries, against=filled(tmp_path).index, k=1)


def test_the_metric_of_an_index_holds_for_every_search_and_another_is_refused(tmp_path):
    index = filled(tmp_path, "euclidean").index
    due = build(ROWS[:700], against=QUERIES, threshold=3.5, metric="euclidean").num_edges
    assert build(index, threshold=3.5).manifest["settings"]["metric"] == "euclidean"
    assert plan(QUERIES, GraphBuilderConfig(similarity_threshold=3.5, against=index)).edges >= due
    for call in (
        lambda: build(QUERIES, against=index.path, k=1, metric="cosine"),
        lambda: dedup(index, threshold=0.9, metric="dot"),
        lambda: index.add((["a"], ROWS[:1]), metric="dot"),
        lambda: index.add(build_index((["a"], ROWS[:1]))),
    ):
        with pytest.raises(InputError, match=r"The metric of .* is \w+, and not"):
            call()
    assert build_index(index, metric="dot").metric == "dot" != build_index(index).metric


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (ROWS[:2], "no IDs"),
        ((["r1"], ROWS[:1, :9]), "dimension"),
        ((["r1", "r1"], ROWS[:2]), "duplicate ID"),
        ((["r1"], np.full((1, 72), 1e38)), "so long"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(tmp_path, batch, message):
    index = filled(tmp_path, "dot").index
    before = {path: path.read_bytes() for path in index.path.iterdir()}
    for call in (index.add, lambda rows: dedup(rows, against=index, threshold=9, add=True)):
        with pytest.raises(InputError, match=message):
            call(batch)
        assert {path: path.read_bytes() for path in index.path.iterdir()} == before


def test_an_index_of_row_numbers_takes_no_batch():
    with pytest.raises(InputError, match="the index has no IDs"):
        build_index(ROWS).add((["a"], ROWS[:1]))


def test_ids_of_different_types_are_compared_as_text():
    index = build_index((range(40), ROWS[:40]))
    assert index.add((["7", "seven"], ROWS[40:42])) == (41, 2, 1, 0)
    assert index.remove([7, 8, 8, 99]) == (39, 0, 2, 1)
    assert index.remove("6").removed == index.remove(pa.array(["9"])).removed == 1
    result = dedup(([100], ROWS[5:6]), against=index, threshold=0.999999)
    assert result.select(["id", "duplicate_of"]).to_pylist() == [{"id": "100", "duplicate_of": "5"}]


def test_a_batch_is_read_by_the_columns_that_were_named_for_the_index():
    table = pa.table({"id": [1, 2, 3], "doc": ["a", "b", "a"], "embedding": list(ROWS[:3])})
    assert build_index(table[:2], id="doc").add(table[2:]) == (2, 1, 1, 0)


@pytest.mark.parametrize("metric", METRICS)
def test_day_by_day_dedup_gives_what_one_dedup_of_all_days_gives(metric):
    rng = np.random.default_rng(0)
    rows = np.vstack([ROWS[:500], ROWS[rng.integers(3, size=150)], np.zeros((3, 72))])
    ids, rows = [f"r{n}" for n in range(len(rows))], rng.permutation(rows)
    how = {"threshold": {"cosine": 0.9, "euclidean": 4, "dot": 75}[metric], "progress": False}
    due, index = dedup((ids, rows), metric=metric, **how), build_index(metric=metric)
    for start, stop in ((0, 1), (1, 200), (200, 210), (210, len(rows))):
        for _ in range(2):
            found = dedup((ids[start:stop], rows[start:stop]), against=index, add=True, **how)
            assert found.drop("weight").to_pydict() == due[start:stop].drop("weight").to_pydict()
            weights = (own["weight"].to_numpy() for own in (found, due[start:stop]))
            assert np.allclose(*weights, 2e-6, equal_nan=True)
    assert 30 < len(index) == due["keep"].to_numpy().sum() < 450


def test_dedup_with_add_prefers_within_the_batch_and_never_drops_a_stored_row():
    index = build_index((["old"], ROWS[:1]))
    batch = pa.table({"id": [*"abc"], "embedding": list(ROWS[[0, 1, 1]]), "score": [9, 1, 2]})
    result = dedup(batch, against=index, threshold=0.999, add=True, prefer="score")
    assert result["duplicate_of"].to_pylist() == ["old", "c", None] and len(index) == 2


def test_dedup_refuses_an_index_on_both_sides_and_add_without_an_index(tmp_path):
    index = build_index((["a"], ROWS[:1]), output=tmp_path / "index")
    with pytest.raises(InputError, match="both sides"):
        dedup(index.path, against=index, threshold=0.9)
    for against in (None, ROWS, tmp_path / "typo"):
        with pytest.raises(InputError, match="one index that --against names"):
            dedup((["b"], ROWS[:1]), against=against, threshold=0.9, add=True)


@pytest.mark.parametrize("source", ["index", "table"])
def test_if_rows_were_only_added_the_old_parts_are_not_written_again(tmp_path, source):
    corpus, path = filled(tmp_path), tmp_path / "graph"
    rows = {"index": lambda: corpus.index, "table": lambda: table_of(corpus)}[source]
    build(rows(), threshold=0.9, output=path)

    def stamps():
        return {p.name: (p.stat().st_ino, p.stat().st_mtime_ns) for p in path.glob("edges/*")}

    for day in range(2):
        before = stamps()
        corpus.add([f"{day}-{n}" for n in range(30)], ROWS[800 + 30 * day :][:30])
        graph = build(rows(), threshold=0.9, previous=path, output=path, overwrite=True)
        assert before.items() < stamps().items() and graph.manifest["update"]["added"] == 30
        oracle.check(graph, scores := oracle.cosines(corpus.matrix), oracle.reaching(scores, 0.9))


def test_a_damaged_old_part_stops_an_update(tmp_path):
    corpus = filled(tmp_path)
    old = corpus.build(corpus.index, similarity_threshold=0.9)
    part = next(old.path.glob("edges/*"))
    part.write_bytes(part.read_bytes()[:-9] + bytes(9))
    corpus.add(["new"], ROWS[:1])
    with pytest.raises(Exception, match=f"{part.name} cannot be read"):
        corpus.build(corpus.index, similarity_threshold=0.9, previous=old)


@pytest.mark.parametrize("question", [{"k": 4}, {"threshold": 0.95}], ids=repr)
def test_lists_and_stricter_graphs_follow_an_index_too(tmp_path, question):
    corpus = filled(tmp_path)
    old = build(
        corpus.index, **question | {"threshold": 0.9} if "threshold" in question else question
    )
    corpus.add(["r5", "new"], ROWS[850:852])
    graph = build(corpus.index, previous=old, **question)
    assert edges_of(graph) == edges_of(build(table_of(corpus), **question))
    assert graph.manifest["update"]["full_build"] is None


def test_dask_workers_search_an_index(tmp_path):
    distributed = pytest.importorskip("distributed")
    how = {"processes": False, "n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**how) as client:
        for in_memory in (False, True):
            (folder := tmp_path / str(in_memory)).mkdir()
            corpus = filled(folder, "dot", in_memory=in_memory)
            corpus.check_lists(QUERIES, 3, scheduler=client)
            corpus.check_pairs(QUERIES, scheduler=client)


def test_the_daily_example_runs_and_a_day_can_be_repeated(tmp_path, monkeypatch, capsys):
    days = [tmp_path / f"day{day}.parquet" for day in range(3)]
    for day, path in enumerate(days):
        ids = np.arange(300) + 300 * day
        pq.write_table(pa.table({"id": ids, "embedding": list(ROWS[ids])}), path)
    for some in (days[:1], days[1:], days[2:]):
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path), *map(str, some)])
        runpy.run_path(Path(__file__).parents[2] / "examples/daily_dedup.py")
    kept = ROWS[dedup(ROWS, threshold=0.95)["keep"].to_numpy()]
    scores = oracle.cosines(kept)
    oracle.check(open_graph(tmp_path / "graph"), scores, oracle.reaching(scores, 0.8))
    assert f"has {len(kept)} rows" in capsys.readouterr().out.splitlines()[-1]
