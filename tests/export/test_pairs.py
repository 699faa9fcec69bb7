"""A graph's edges as tables: all of them, those of one row, or those near a weight."""

import uuid

import numpy as np
import pyarrow as pa
import pytest

import graphbuild
from graphbuild import GraphBuildError, InputError
from graphbuild.export.pairs import edges_near
from tests import oracle
from tests.export.graphs import random_edges, stored
from tests.graph.stored import edges_of

ROWS = np.random.default_rng(0).integers(-3, 4, (60, 3)).astype(np.float32)
NAMES = [f"row-{n}" for n in range(60)]


def triples(table):
    return sorted(zip(*table.to_pydict().values(), strict=True))


def test_a_table_has_each_edge_once_with_ids_or_node_numbers(tmp_path):
    edges = random_edges(0, 60, 300)
    graph, due = stored(tmp_path / "g", edges, NAMES), triples(pa.table(edges._asdict()))
    assert triples(graph.to_arrow(ids=False)) == due
    assert triples(graph.to_arrow()) == sorted((NAMES[a], NAMES[b], w) for a, b, w in due)


@pytest.mark.parametrize("ids", [["a", "b"], [b"\xff", b"b"], [5, 2**62]], ids=str)
def test_a_result_with_no_edges_keeps_its_columns_and_types(ids):
    full, empty = (graphbuild.build((ids, np.eye(2)), threshold=t) for t in (0, 0.5))
    for get in (
        lambda graph: graph.to_arrow(),
        lambda graph: graph.to_arrow(ids=False),
        lambda graph: graph.neighbors(ids[0]),
    ):
        assert (len(get(full)), len(get(empty)), get(empty).schema) == (1, 0, get(full).schema)
    assert empty.to_arrow().schema.types == [pa.array(ids).type] * 2 + [pa.float32()]


def test_a_data_frame_is_the_table_with_or_without_edges():
    pytest.importorskip("pandas")
    full, empty = (graphbuild.build((["a", "b"], np.eye(2)), threshold=t) for t in (0, 0.5))
    assert full.to_pandas().to_dict("records") == [{"src": "a", "dst": "b", "weight": 0}]
    assert full.to_pandas(ids=False).values.tolist() == [[0, 1, 0]]
    assert empty.to_pandas().empty and empty.to_pandas().dtypes.equals(full.to_pandas().dtypes)


def test_a_table_that_would_not_fit_is_refused_first(tmp_path, monkeypatch):
    graph = stored(tmp_path / "g", random_edges(0, 60, 300), NAMES)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1")  # A job of 1 MiB.
    with pytest.raises(GraphBuildError, match=r"1\.05 MB is free"):
        graph.to_arrow()


@pytest.mark.parametrize(
    ("metric", "threshold", "k"), [("euclidean", 2, None), ("dot", 9, None), ("euclidean", 9, 4)]
)
def test_neighbors_come_best_first_with_ties_to_the_lower_row(metric, threshold, k):
    graph = graphbuild.build((NAMES, ROWS), threshold=threshold, k=k, metric=metric)
    scores, sign = oracle.scores_of(metric, ROWS), -1 if metric == "euclidean" else 1
    for row, ranked in enumerate(oracle.lists(scores, k or 59)[:12]):
        due = ranked[oracle.reaching(scores[row, ranked], sign * threshold)]
        found = graph.neighbors(NAMES[row]).to_pydict()
        assert found["id"] == [NAMES[other] for other in due]
        assert found["weight"] == pytest.approx(sign * scores[row, due])


def test_an_id_is_found_in_any_of_its_spellings_and_an_unknown_one_is_named(tmp_path):
    key, edges = uuid.UUID(int=7), edges_of((0, 1, 0.5))
    numbers, texts = (
        stored(tmp_path / "n", edges, [-7, 3]),
        stored(tmp_path / "t", edges, [str(key), "3"]),
    )
    for id in (3, "3", b"3", np.int16(3)):
        assert numbers.neighbors(id)["id"].to_pylist() == [-7]
        assert texts.neighbors(id)["id"].to_pylist() == [str(key)]
    assert texts.neighbors(key)["id"].to_pylist() == ["3"]
    for id in ("x", 2**70, 4):
        with pytest.raises(InputError, match=f"has the ID '{id}'. It has IDs such as -7"):
            numbers.neighbors(id)
    with pytest.raises(InputError, match="not a list"):
        numbers.neighbors([3])


def test_an_id_that_both_sets_have_means_the_first_sets_row():
    graph = graphbuild.build(np.eye(2), against=np.eye(2)[[1, 0, 0]], threshold=0.5)
    assert [graph.neighbors(id)["id"].to_pylist() for id in range(3)] == [[1, 2], [0], [0]]


@pytest.mark.parametrize("near", [None, 0.0, 0.55, 1.0])
@pytest.mark.parametrize("limit", [1, 7, 5000])
def test_the_edges_near_a_weight_are_the_nearest_of_all(tmp_path, near, limit):
    edges = random_edges(1, 200, 2000)
    edges = edges._replace(weight=edges.weight.round(2))
    rows = triples(pa.table(edges._asdict()))
    due = sorted(rows, key=lambda row: abs(row[2] - (near or 0)))[:limit]
    found = edges_near(stored(tmp_path / "g", edges, 200, parts=5), near, limit)
    found = list(zip(*map(np.ndarray.tolist, found), strict=True))
    assert found == sorted(due, key=lambda row: (-row[2], row))
