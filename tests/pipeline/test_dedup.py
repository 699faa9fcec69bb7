"""`graphbuild.dedup`, against a plain loop over float64 scores."""

import datetime
import json
import os
import re
import signal
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuild
from graphbuild import InputError
from graphbuild.checks import checked
from graphbuild.config import Settings
from graphbuild.pipeline.dedup import dedup_to
from graphbuild.tuning import Tuning
from tests import oracle
from tests.execute.builds import SMALL_TASKS, THRESHOLD, clustered
from tests.stopping import killed_at

METRICS = ["cosine", "euclidean", "dot"]
TINY = Tuning(dedup_edges=8, dedup_copies=2)  # Many passes, and copies that are not searched for.
CHAIN = np.array([[np.cos(angle), np.sin(angle)] for angle in (0, 0.4, 0.8)])  # Neighbours: 0.92.


def plain_loop(scores, least, prefer=None):
    """For each row, the row that it is a duplicate of, or None."""
    order = sorted(range(len(scores)), key=lambda row: 0 if prefer is None else -prefer[row])
    kept, result = [], [None] * len(scores)
    for row in order:
        if near := [other for other in kept if oracle.reaching(scores[row, other], least)]:
            result[row] = min(near, key=lambda other: (-scores[row, other], other))
        else:
            kept.append(row)
    return result


def check(table, metric, rows, scores, due, first=0):
    """`first` is the node that has the ID 0 among the rows that can be matched."""
    found = table["duplicate_of"].to_pylist()
    assert table["id"].to_pylist() == list(range(len(due)))
    assert table["keep"].to_pylist() == [other is None for other in due]
    assert table["weight"].is_null().to_pylist() == [other is None for other in due]
    src = np.flatnonzero([other is not None for other in due])
    dst, best = (np.array([column[row] for row in src], int) + first for column in (found, due))
    # Rounding may part two cosines that are equal on paper, in either direction.
    gaps = abs(scores[src, dst] - scores[src, best])
    assert (dst == best).all() or (metric == "cosine" and gaps.max() < 1e-15)
    oracle.check_weights(metric, rows, scores, src, dst, table["weight"].to_numpy()[src])


def case(seed, metric):
    """Rows and a threshold that some pair meets exactly. Odd seeds have ties, copies and zeros."""
    rng = np.random.default_rng([seed, METRICS.index(metric)])
    shape = (rng.integers(40, 160), rng.integers(2, 5))
    rows = rng.integers(-2, 3, shape).astype(np.float32) if seed % 2 else rng.normal(size=shape)
    scores = oracle.scores_of(metric, rows)
    least = np.quantile(scores[scores > -np.inf], rng.uniform(0.6, 0.99), method="lower")
    prefer = [None, rng.integers(4, size=len(rows)), rng.normal(size=len(rows))][seed % 3]
    return rows, scores, least, prefer


def threshold_of(least, metric):
    return float(0 - least if metric == "euclidean" else least)


def tuned(folder, data, threshold, prefer=None, tuning=TINY, inputs=None, **settings):
    settings = {"progress": False, "threads": 2, "overwrite": True, "tuning": tuning, **settings}
    config = checked(Settings(similarity_threshold=threshold, **settings))
    dedup_to(folder / "keep.parquet", data, config, prefer, inputs)
    return pq.read_table(folder / "keep.parquet")


SEEDS = [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 30))]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_result_is_a_plain_loops_and_no_two_kept_rows_are_linked(tmp_path, seed, metric):
    rows, scores, least, prefer = case(seed, metric)
    table = tuned(tmp_path, rows, threshold_of(least, metric), prefer, metric=metric)
    check(table, metric, rows, scores, plain_loop(scores, least, prefer))
    kept = table["keep"].to_numpy()
    assert not oracle.reaching(scores[kept][:, kept], least).any() and not kept.all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", [1, 2])
def test_few_rows_are_searched_with_no_plan(caplog, seed, metric):
    rows, scores, least, prefer = case(seed, metric)
    how = {"threshold": threshold_of(least, metric), "prefer": prefer, "metric": metric}
    check(graphbuild.dedup(rows, **how), metric, rows, scores, plain_loop(scores, least, prefer))
    assert "Forecast" not in caplog.text


def test_few_rows_get_their_diagnostics(either_way):
    rows = np.random.default_rng(0).normal(2, 1, (300, 16))
    rows[7] = 0
    summary = json.loads(graphbuild.dedup(rows, threshold=0.9).schema.metadata[b"graphbuild.dedup"])
    assert [note["kind"] for note in summary["diagnostics"]] == ["zero_vectors", "narrow_cone"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", [0, 1])
def test_against_a_second_set_a_row_is_dropped_if_it_has_a_match(either_way, seed, metric):
    rows, _, least, _ = case(seed, metric)
    scores, threshold = oracle.scores_of(metric, rows, 30), threshold_of(least, metric)
    best = scores[:30, 30:].argmax(axis=1)
    due = [
        at if oracle.reaching(scores[row, 30 + at], least) else None for row, at in enumerate(best)
    ]
    settings = {"against": rows[30:], "threshold": threshold, "metric": metric}
    check(graphbuild.dedup(rows[:30], **settings), metric, rows, scores, due, first=30)
    stored = graphbuild.dedup(graphbuild.build(rows[:30], **settings))
    check(stored, metric, rows, scores, due, first=30)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_stored_graph_serves_its_threshold_and_with_its_inputs_a_stricter_one(seed, metric):
    rows, scores, least, prefer = case(seed, metric)
    looser = np.quantile(scores[scores > -np.inf], 0.55, method="lower")
    graph = graphbuild.build(rows, threshold=threshold_of(looser, metric), metric=metric)
    table = graphbuild.dedup(graph.path, prefer=prefer)
    check(table, metric, rows, scores, plain_loop(scores, looser, prefer))
    table = graphbuild.dedup(
        graph, threshold=threshold_of(least, metric), prefer=prefer, inputs=rows
    )
    check(table, metric, rows, scores, plain_loop(scores, least, prefer))


def test_float64_settles_what_float32_weights_cannot(either_way):
    rows = np.array([[-1 - 1e-9], [1], [0], [10], [11.5 + 1e-9]])
    settings = {"threshold": 1.5, "metric": "euclidean"}
    graph = graphbuild.build(rows, threshold=1.6, metric="euclidean")
    for table in (
        graphbuild.dedup(rows, **settings),
        graphbuild.dedup(graph, inputs=rows, **settings),
    ):
        assert table["duplicate_of"].to_pylist() == [None, None, 1, None, None]


def test_the_ends_of_a_chain_are_both_kept_unless_its_middle_is_preferred():
    data = (["a", "b", "c"], CHAIN)
    assert graphbuild.dedup(data, threshold=0.9)["duplicate_of"].to_pylist() == [None, "a", None]
    table = graphbuild.dedup(data, threshold=0.9, prefer=[0, 1, 0])
    assert table["duplicate_of"].to_pylist() == ["b", None, "b"]


def test_a_long_chain_in_order_is_decided_with_room_for_few_edges(tmp_path):
    table = tuned(tmp_path, np.arange(600.0)[:, None], 2, metric="euclidean")
    assert table["keep"].to_pylist() == [True, False, False] * 200


def test_a_vector_that_occurs_very_often_makes_no_edges(caplog):
    rows = np.random.default_rng(0).normal(size=(200_000, 8)).astype(np.float32)
    rows[100:] = rows[7]
    table = graphbuild.dedup(rows, threshold=0.999, memory="400MB")
    assert table["duplicate_of"].to_pylist() == [None] * 100 + [7] * 199_900
    assert "Forecast: 0 edges" in caplog.text


def test_centering_is_the_builds_and_a_stored_graph_remembers_it():
    rows = np.random.default_rng(0).normal(5, 1, (80, 3))
    scores = oracle.cosines(rows - rows.mean(axis=0))
    graph = graphbuild.build(rows, threshold=0.8, center=True)
    for table in (
        graphbuild.dedup(rows, threshold=0.9, center=True),
        graphbuild.dedup(graph, threshold=0.9, inputs=rows),
    ):
        check(table, "cosine", rows, scores, plain_loop(scores, 0.9))


def test_edges_that_min_neighbors_added_drop_no_row():
    graph = graphbuild.build(CHAIN, threshold=0.95, min_neighbors=1)
    assert graph.num_edges == 2 and graphbuild.dedup(graph)["keep"].to_pylist() == [True] * 3
    rows = np.array([[0], [1 + 1e-9]])
    close = graphbuild.build(rows, threshold=1, metric="euclidean", min_neighbors=1)
    with pytest.raises(InputError, match="--inputs"):
        graphbuild.dedup(close)
    assert graphbuild.dedup(close, inputs=rows)["keep"].to_pylist() == [True, True]


@pytest.mark.parametrize(
    "settings", [{"recall": 0.6, "method": "cells"}, {"lsh_splits": 12, "lsh_rounds": 2}], ids=str
)
def test_an_approximate_search_says_how_many_pairs_may_be_left(caplog, settings):
    rows = np.random.default_rng(0).normal(size=(3000, 10)).astype(np.float32)
    table, scores = graphbuild.dedup(rows, threshold=0.9, **settings), oracle.cosines(rows)
    kept, summary = table["keep"].to_numpy(), json.loads(table.schema.metadata[b"graphbuild.dedup"])
    left = oracle.reaching(scores[kept][:, kept], 0.9).sum() // 2
    assert 0 < left <= summary["pairs_left"] < 4 * left
    assert f"up to {summary['pairs_left']:,} pairs" in caplog.text
    originals = table["duplicate_of"].drop_null().to_numpy()
    assert kept[originals].all() and oracle.reaching(scores[~kept, originals], 0.9).all()


@pytest.mark.parametrize(
    "prefer",
    [
        [2**62, 2**62 + 1, 2**62],
        np.array([0, 2**63, 1], np.uint64),
        np.array([0, 1, 0], np.float16),
        [False, True, False],
        [float("nan"), -np.inf, None],
        [datetime.date(2020, 1, day) for day in (1, 3, 2)],
        np.array(["2020", "2022", "NaT"], "datetime64[s]"),
        pa.chunked_array([[0.5], [0.7, 0.1]]),
    ],
    ids=lambda prefer: str(prefer)[:20].strip(),
)
def test_any_ordered_values_can_be_preferred_and_missing_ones_come_last(prefer):
    table = graphbuild.dedup(CHAIN, threshold=0.9, prefer=prefer)
    assert table["keep"].to_pylist() == [False, True, False]


def test_a_frames_columns_are_named_by_keywords():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"key": list("abc"), "vec": list(CHAIN), "stars": [1, 5, 2]})
    for prefer in ("stars", frame["stars"]):
        table = graphbuild.dedup(frame, threshold=0.9, id="key", embedding="vec", prefer=prefer)
        assert table["duplicate_of"].to_pylist() == ["b", None, "b"]
    graph = graphbuild.build(frame, threshold=0.9, id="key", embedding="vec")
    assert graph.to_pandas()[["src", "dst"]].values.tolist() == [["a", "b"], ["b", "c"]]
    assert graphbuild.dedup(graph, prefer="stars", inputs=frame) == table


@pytest.mark.parametrize("ids", [["a", "é", ""], [b"\xff", b"", b"c"], [9, -1, 2**62], []], ids=str)
def test_with_nothing_to_drop_the_table_keeps_its_columns_and_types(tmp_path, ids):
    kind = pa.array(ids or ["a"]).type
    table = graphbuild.dedup((ids, np.eye(3)[: len(ids)]), threshold=0.9, scratch=tmp_path)
    assert table.schema.names == ["id", "keep", "duplicate_of", "weight"]
    assert table.schema.types == [kind, pa.bool_(), kind, pa.float32()]
    assert table["id"].to_pylist() == ids and table["duplicate_of"].null_count == len(ids)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("built", "settings", "message"),
    [
        (None, {}, "Give threshold=0.9"),
        (None, {"threshold": 0.9, "k": 2}, "Leave out k"),
        (None, {"threshold": 0.9, "max_neighbors": 2}, "Leave out max_neighbors"),
        (None, {"threshold": 0.9, "perfer": [1]}, "Did you mean prefer"),
        (None, {"threshold": 0.9, "prefer": [1, 2]}, "2 values, and there are 3 rows"),
        (None, {"threshold": 0.9, "prefer": np.array(list("abc"))}, "type string"),
        (None, {"threshold": 0.9, "prefer": CHAIN}, "one score for each row"),
        (None, {"threshold": 0.9, "inputs": CHAIN}, "goes with a stored graph"),
        ({"k": 1}, {}, "built with --k"),
        ({"max_neighbors": 1}, {}, "built with --max-neighbors"),
        ({}, {"threshold": 0.8}, "lacks the pairs that only reach 0.8"),
        ({"metric": "euclidean"}, {"threshold": 1}, "lacks the pairs that only reach 1"),
        ({}, {"threshold": 0.95}, "stricter.*--inputs"),
        ({}, {"threshold": 0.95, "inputs": CHAIN[::-1]}, "are not those"),
        ({}, {"prefer": "stars"}, "column.*--inputs"),
        ({}, {"metric": "dot"}, "built with metric='cosine'"),
        ({}, {"against": CHAIN}, "built from one set"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_answered_is_refused_with_its_cause(built, settings, message):
    data = CHAIN if built is None else graphbuild.build(CHAIN, threshold=0.9, **built)
    with pytest.raises(InputError, match=message):
        graphbuild.dedup(data, **settings)


@pytest.mark.parametrize("given", ["data", "graph", "graph and inputs"])
def test_the_budget_that_a_refusal_names_is_accepted(given):
    data = graphbuild.build(CHAIN, threshold=0.9) if "graph" in given else CHAIN
    dedup = partial(
        graphbuild.dedup, data, threshold=0.9, inputs=CHAIN if "inputs" in given else None
    )
    with pytest.raises(InputError, match=r"Try --memory \d+MB") as refusal:
        dedup(memory="50MB")
    table = dedup(memory=re.search(r"\d+MB", str(refusal.value))[0])
    assert table["keep"].to_pylist() == [True, False, True]


@pytest.mark.parametrize("name", ["format1", "format1-two-sets", "format2-dot"])
def test_a_graph_of_an_earlier_release_is_deduplicated(name):
    graph = graphbuild.open_graph(Path(__file__).parents[1] / "graph" / name)
    scores, side = np.full((graph.num_nodes,) * 2, -np.inf), graph.manifest["side_start"]
    src, dst, weight = oracle.stored(graph)
    scores[src, dst] = scores[dst, src] = weight
    due = [other is None for other in plain_loop(scores, weight.min())]
    due = due if side is None else [row not in src for row in range(side)]
    assert graphbuild.dedup(graph)["keep"].to_pylist() == due and not all(due)


def test_the_output_may_be_a_url():
    fsspec = pytest.importorskip("fsspec")
    dedup_to("memory://dedup/keep.parquet", CHAIN, checked(Settings(similarity_threshold=0.9)))
    with fsspec.open("memory://dedup/keep.parquet") as file:
        assert pq.read_table(file)["keep"].to_pylist() == [True, False, True]


def test_a_stopped_search_leaves_no_table_and_the_same_call_carries_on(tmp_path):
    rows = clustered(600)
    run = partial(tuned, tmp_path, rows, THRESHOLD, tuning=SMALL_TASKS, threads=1)

    def records_left():
        return {path for path in tmp_path.rglob("*.parts/*.json") if path.stat().st_size}

    def stop_once_more_is_done(earlier, stop):
        """Stops the call later each time, and returns the task of each record that it left."""
        steps = count(0, 3)
        while not (records := records_left()) - earlier.keys():
            assert killed_at(next(steps), run, stop)
        assert os.listdir(tmp_path) == ["keep.parquet.partial"]
        return {record: json.loads(record.read_text())["task"] for record in records}

    first = stop_once_more_is_done({}, signal.SIGKILL)
    second = stop_once_more_is_done(first, signal.SIGINT)
    assert first.keys() < second.keys() and len(set(second.values())) == len(second)
    scores = oracle.cosines(rows)
    check(run(), "cosine", rows, scores, plain_loop(scores, THRESHOLD))
    assert os.listdir(tmp_path) == ["keep.parquet"]
