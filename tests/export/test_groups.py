import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.sparse.csgraph import connected_components

from graphbuild import InputError
from graphbuild.config import Settings
from graphbuild.export.groups import write_groups
from tests.export.graphs import random_edges, stored, symmetric
from tests.graph.stored import edges_of


@pytest.mark.parametrize(
    ("nodes", "count"), [(1, 0), (50, 0), (300, 100), (300, 170), (300, 900), (70_000, 40_000)]
)
@pytest.mark.parametrize("threads", [1, 3])
def test_groups_are_scipys_components(tmp_path, nodes, count, threads):
    edges = random_edges(count + threads, nodes, count)
    graph = stored(tmp_path / "graph", edges, nodes)
    done = write_groups(graph.path, tmp_path / "groups.parquet", Settings(threads=threads))

    groups, label = connected_components(symmetric(edges, nodes))
    _, lowest, sizes = np.unique(label, return_index=True, return_counts=True)
    rows = pq.read_table(tmp_path / "groups.parquet").to_pydict()
    numbers = np.array(rows.pop("group"))
    assert np.array_equal(numbers, numbers[lowest[label]]) and len(set(numbers)) == groups
    assert rows == {
        "id": list(range(nodes)),
        "size": sizes[label].tolist(),
        "first": lowest[label].tolist(),
    }
    assert (done["groups"], done["largest"]) == (groups, sizes.max())


@pytest.mark.parametrize(
    "ids", [["a", "é", "", "d"], [b"\xff", b"", b"c", b"d"], [9, -1, 2**62, 0]]
)
def test_ids_keep_their_type_and_a_chain_is_one_group(tmp_path, ids):
    graph = stored(tmp_path / "graph", edges_of((2, 3, 0.9), (1, 3, 0.9)), ids)
    write_groups(graph, tmp_path / "groups.parquet", Settings())
    rows = pq.read_table(tmp_path / "groups.parquet").to_pydict()
    assert (rows["id"], rows["first"]) == (ids, [0, 1, 1, 1])


def test_the_budget_that_a_refusal_names_is_accepted(tmp_path):
    graph = stored(tmp_path / "graph", random_edges(0, 10, 10), 10)
    with pytest.raises(InputError, match=r"Try --memory \d+MB") as refusal:
        write_groups(graph, tmp_path / "groups.parquet", Settings(memory=10_000_000))
    assert [path.name for path in tmp_path.iterdir()] == ["graph"]
    least = int(str(refusal.value).split("--memory ")[1].partition("MB")[0])
    assert (
        write_groups(graph, tmp_path / "groups.parquet", Settings(memory=least * 10**6))["nodes"]
        == 10
    )
