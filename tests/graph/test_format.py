"""Graphs as 0.1.0, 0.4.0, 0.5.0 and 0.7.0 wrote them. Every release opens them: never rebuild.

The input of format1/ is `ids()` and `rows()`, at threshold 0.5. That of format1-two-sets/ is
`two_sets()`, at 0.99. That of format2-*/ is `spiral()`, and that of format3/ is `banded()`, with
the settings in their tests.
"""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from graphbuild import GraphBuilderConfig, build_graph_from_config, cli, open_graph
from tests import oracle
from tests.graph.stored import found

STORED = Path(__file__).with_name("format1")
DOCS = Path(__file__).parents[2] / "docs/format.md"
POINTS = 100


def ids():
    return [f"pöint {number}" for number in range(POINTS)] + ["zero"]


def rows():
    """Points on a circle, 3.6 degrees apart: each is within 60 degrees of 16 on either side."""
    angles = np.arange(POINTS) * 2 * np.pi / POINTS
    return np.vstack([np.column_stack([np.cos(angles), np.sin(angles)]), [0, 0]])


def two_sets():
    angles = np.arange(900) ** 2 % 907 / 907
    return np.split(np.column_stack([np.cos(angles), np.sin(angles)]), [100])


def spiral():
    turns = np.arange(1, 61)
    return np.column_stack([np.cos(turns), np.sin(turns)]) * turns[:, None]


def banded():
    return sparse.csr_array(sparse.diags([1.0, 2.0, 3.0, 4.0], [0, 1, 2, 3], (40, 100_000)))


def test_the_stored_graph_of_labelled_sparse_rows_is_verified_and_updated(tmp_path):
    graph, labels = open_graph(STORED.with_name("format3")), np.arange(40) % 2
    scores = np.where(labels[:, None] == labels, oracle.cosines(banded()[:, :50].toarray()), -1)
    oracle.check(graph, scores, scores >= 0.3)
    assert graph.num_edges == 38 and graph.verify(banded(), within=labels)["recall"] == 1
    config = GraphBuilderConfig(similarity_threshold=0.3, within=labels, previous=graph)
    assert build_graph_from_config(banded(), tmp_path, config).manifest["update"]["kept"] == 40
    assert [key for key in graph.manifest if f"`{key}`" not in DOCS.read_text()] == []


def test_the_stored_lists_are_the_nearest_of_their_input():
    graph, scores = (
        open_graph(STORED.with_name("format2-lists")),
        oracle.scores_of("euclidean", spiral()),
    )
    indices, distances = graph.to_knn()
    assert graph.directed and np.array_equal(indices, oracle.lists(scores, 4))
    np.testing.assert_allclose(distances, -np.take_along_axis(scores, indices, 1), rtol=1e-6)
    assert cli.main(["verify", str(graph.path)]) == 0


def test_the_stored_fingerprints_let_an_update_keep_the_rows(tmp_path):
    stored = STORED.with_name("format2-fingerprints")
    assert cli.main(["verify", str(stored)]) == 0
    more = np.vstack([spiral(), [[0.5, 0.25]]])
    config = GraphBuilderConfig(k=4, metric="euclidean", previous=stored)
    graph = build_graph_from_config(more, tmp_path, config)
    assert graph.manifest["update"]["kept"] == 60
    assert np.array_equal(graph.to_knn()[0], oracle.lists(oracle.scores_of("euclidean", more), 4))


def test_the_stored_graph_of_inner_products_has_the_edges_of_its_input():
    graph, scores = open_graph(STORED.with_name("format2-dot")), spiral() @ spiral().T
    src, dst = np.nonzero(np.triu(scores >= 1500, 1))
    np.testing.assert_allclose(found(graph), np.column_stack([src, dst, scores[src, dst]]), 1e-6)
    assert not graph.directed and cli.main(["verify", str(graph.path)]) == 0


def test_the_stored_graph_of_two_sets_has_the_edges_of_its_input():
    graph = open_graph(STORED.with_name("format1-two-sets"))
    scores = oracle.cosines(np.vstack(two_sets()), side_start=100)
    src, dst = np.nonzero(np.triu(oracle.reaching(scores, 0.99)))
    wanted = np.column_stack([src, dst, scores[src, dst]])
    np.testing.assert_allclose(found(graph), wanted, rtol=0, atol=1e-6)
    assert graph.nodes()["side"].to_pylist() == [0] * 100 + [1] * 800
    assert cli.main(["verify", str(graph.path)]) == 0


def test_the_stored_graph_has_the_edges_of_its_input():
    graph = open_graph(STORED)
    assert (graph.num_nodes, graph.num_edges, graph.method, graph.recall) == (101, 1600, "exact", 1)
    assert graph.nodes()["id"].to_pylist() == ids()
    cosines = rows() @ rows().T
    src, dst = np.nonzero(np.triu(cosines >= 0.5, 1))
    wanted = np.column_stack([src, dst, cosines[src, dst]])
    np.testing.assert_allclose(found(graph), wanted, rtol=0, atol=1e-6)


@pytest.mark.parametrize("command", ["info", "verify", "report", "groups", "export --format csr"])
def test_every_command_takes_the_stored_graph(tmp_path, command):
    output = [] if command in ("info", "verify") else ["-o", str(tmp_path / "out")]
    assert cli.main([*command.split(), str(STORED), *output]) == 0


def test_a_new_graph_keeps_the_stored_one_s_columns_and_keys_and_the_docs_name_them(tmp_path):
    config = GraphBuilderConfig(similarity_threshold=0.5)
    graph = build_graph_from_config((ids(), rows()), tmp_path, config)
    for name in ("nodes.parquet", "edges/part-00000.parquet"):
        assert pq.read_schema(tmp_path / name) == pq.read_schema(STORED / name)
    assert json.loads((STORED / "manifest.json").read_text()).keys() <= graph.manifest.keys()
    assert [key for key in graph.manifest if f"`{key}`" not in DOCS.read_text()] == []
