"""Fifty inputs as real producers write them, each with the result it must give."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from graphbuild.errors import InputError
from tests.sources import make_cases
from tests.sources.staging import staged, write

CASES = {
    meta["name"]: (meta, files)
    for meta, files in (*make_cases.containers(), *make_cases.encodings(), *make_cases.faults())
}


def lay_out(name, folder):
    meta, files = CASES[name]
    for path, data in files.items():
        write(folder / path, data)
    return [f"{folder}/{pattern}" for pattern in meta["inputs"]], meta["expect"]


def graph_of_staged_rows(inputs):
    result = staged(inputs)
    rows = result.rows.astype(np.float64)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    units = rows / np.where(norms > 0, norms, 1)
    pairs = np.argwhere(np.triu(units @ units.T >= 0.9, 1))
    return len(rows), [(result.ids[a], result.ids[b]) for a, b in pairs]


def check(name, folder, graph_of):
    inputs, expect = lay_out(name, folder)
    if "error" in expect:
        with pytest.raises(InputError) as caught:
            graph_of(inputs)
        message = str(caught.value).lower().replace(str(folder).lower(), "")
        assert [word for word in expect["error"] if word not in message] == []
    else:
        nodes, pairs = graph_of(inputs)
        edges = sorted(sorted(map(str, pair)) for pair in pairs)
        assert {"nodes": nodes, "edges": edges} == expect


@pytest.mark.parametrize("name", CASES)
def test_each_case_is_staged_as_it_should_be(name, tmp_path):
    check(name, tmp_path, graph_of_staged_rows)


@pytest.mark.parametrize("name", CASES)
def test_each_case_gives_its_graph(name, tmp_path, build_rows):
    def graph_of(inputs):
        graph = build_rows(inputs, 0.9)
        ids = pq.read_table(tmp_path / "graph-0" / "nodes.parquet")["id"].to_pylist()
        edges = pq.read_table(tmp_path / "graph-0" / "edges").to_pylist()
        return graph.num_nodes, [(ids[edge["src"]], ids[edge["dst"]]) for edge in edges]

    check(name, tmp_path, graph_of)
