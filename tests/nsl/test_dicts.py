import pytest

from graphbuild import InputError, nsl


def test_add_edge_says_what_is_new_and_keeps_the_larger_weight():
    graph = {}
    edges = (["a", "b", "0.5"], ("a", "b", 0.25), ["a", "b", 0.75], ["b", "a"], ["a", "c", 0])
    assert [nsl.add_edge(graph, edge) for edge in edges] == [True, False, False, True, True]
    assert graph == {"a": {"b": 0.75, "c": 0}, "b": {"a": 1}}


def test_both_directions_get_the_larger_weight():
    graph = {"a": {"b": 0.25, "a": 1.0}, "b": {"a": 0.5, "c": -1.0}}
    assert nsl.add_undirected_edges(graph) is None
    assert graph == {"a": {"b": 0.5, "a": 1.0}, "b": {"a": 0.5, "c": -1.0}, "c": {"b": -1.0}}


def test_a_written_graph_replaces_the_file_and_reads_back(tmp_path):
    path = tmp_path / "graph"
    path.write_text("old")
    nsl.write_tsv_graph(path, {"é": {"b": 0.1234567, 7: 20}})
    assert path.read_text("utf-8") == "é\tb\t0.123457\né\t7\t20.000000\n"
    assert nsl.read_tsv_graph(path) == {"é": {"b": 0.123457, "7": 20}}


def test_an_id_with_a_tab_leaves_the_old_file(tmp_path):
    (tmp_path / "graph").write_text("old")
    with pytest.raises(InputError, match="so a TSV cannot"):
        nsl.write_tsv_graph(tmp_path / "graph", {"a": {"b\tc": 1}})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_missing_file_raises_what_nsl_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        nsl.read_tsv_graph(tmp_path / "absent")
