import csv
import secrets

import fsspec
import numpy as np
import pytest

from graphbuild import GraphBuilderConfig, InputError, build_graph_from_config, nsl
from graphbuild.export.tsv import TsvFormat

VECTORS = np.random.default_rng(0).normal(size=(150, 4))
UNITS = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
COSINES = UNITS @ UNITS.T
LINES = sorted(f"{a}\t{b}\t{COSINES[a, b]:f}" for a, b in np.argwhere(COSINES >= 0.8) if a != b)


def build(output, inputs=VECTORS, **settings):
    return build_graph_from_config(inputs, output, GraphBuilderConfig(**settings))


def lines_of(path):
    return sorted(path.read_text().splitlines())


def test_a_tsv_path_gets_a_tsv_and_nothing_else(tmp_path):
    graph = build(tmp_path / "graph.tsv")
    assert lines_of(tmp_path / "graph.tsv") == LINES
    assert (graph.num_nodes, 2 * graph.num_edges, graph.recall) == (150, len(LINES), 1)
    assert [path.name for path in tmp_path.iterdir()] == ["graph.tsv"]
    with pytest.raises(InputError, match="is a TSV"):
        graph.edges()


def test_a_tsv_is_replaced_only_when_asked(tmp_path):
    build(tmp_path / "graph.tsv")
    with pytest.raises(InputError, match="already exists"):
        build(tmp_path / "graph.tsv", similarity_threshold=1)
    assert lines_of(tmp_path / "graph.tsv") == LINES
    build(tmp_path / "graph.tsv", similarity_threshold=1, overwrite=True)
    assert lines_of(tmp_path / "graph.tsv") == []


def test_a_build_stopped_while_printing_keeps_the_old_file_and_resumes(tmp_path, monkeypatch):
    def interrupted(self, file, *_):
        file.write(b"half a li")
        raise KeyboardInterrupt

    (tmp_path / "graph.tsv").write_text("old")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TsvFormat, "write", interrupted)
        build(tmp_path / "graph.tsv", overwrite=True)
    assert lines_of(tmp_path / "graph.tsv") == ["old"]
    manifest = build(tmp_path / "graph.tsv", overwrite=True).manifest
    assert manifest["tasks_resumed"] == manifest["tasks"] > 0
    assert lines_of(tmp_path / "graph.tsv") == LINES
    assert [path.name for path in tmp_path.iterdir()] == ["graph.tsv"]


def test_an_id_that_a_tsv_cannot_hold_is_refused_before_the_join(tmp_path, caplog):
    with pytest.raises(InputError, match="of node 1 holds a tab"):
        build(tmp_path / "graph.tsv", (["a", "b\tc"], VECTORS[:2]))
    assert not list(tmp_path.iterdir()) and "Forecast" not in caplog.text
    build(tmp_path / "graph.tsv", (["a", "b"], VECTORS[:2]))
    assert "Forecast" in caplog.text  # A build announces it before it searches.


@pytest.mark.parametrize(
    "settings",
    [{"center": True}, {"max_neighbors": 2, "similarity_threshold": 0.8}, {"min_neighbors": 9}],
)
def test_a_tsv_holds_the_graph_that_a_folder_would(tmp_path, settings):
    inputs = np.vstack([VECTORS + 0.5, np.zeros(4)])
    wanted = build(tmp_path / "graph", inputs, **settings).to_scipy().toarray()
    build(tmp_path / "graph.tsv", inputs, **settings)
    src, dst, weight = np.loadtxt(tmp_path / "graph.tsv").T
    assert len(weight) == np.count_nonzero(wanted) > 0
    np.testing.assert_allclose(weight, wanted[src.astype(int), dst.astype(int)], atol=2e-6)


def test_an_id_on_both_sides_is_refused(tmp_path):
    with pytest.raises(InputError, match="1 IDs are on both sides"):
        build(tmp_path / "graph.tsv", (["a", "b"], VECTORS[:2]), against=(["c", "a"], VECTORS[:2]))


def test_a_tsv_can_be_built_into_an_object_store():
    store, url = fsspec.filesystem("memory"), f"memory://{secrets.token_hex(4)}"
    build(f"{url}/graph.tsv")
    nsl.build_graph(VECTORS, f"{url}/graph.tsv")
    (text,) = store.cat(url, recursive=True, on_error="omit").values()
    store.rm(url, recursive=True)
    assert sorted(text.decode().splitlines()) == LINES


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1, 1e4])
def test_a_weight_of_any_size_keeps_its_digits(tmp_path, metric, scale):
    rows = np.random.default_rng(0).standard_normal((30, 4)) * scale
    build(tmp_path / "graph.tsv", rows, metric=metric, k=3)
    src, dst, weight = np.loadtxt(tmp_path / "graph.tsv").T
    a, b = rows[src.astype(int)], rows[dst.astype(int)]
    wanted = (a * b).sum(axis=1) if metric == "dot" else np.linalg.norm(a - b, axis=1)
    np.testing.assert_allclose(weight, wanted, rtol=5.1e-7)


@pytest.mark.parametrize("odd", ['"Heroes" (live)', '"unclosed', "", "a\0"])
def test_an_id_that_readers_would_disagree_on_is_refused(tmp_path, odd):
    with pytest.raises(InputError, match="a TSV cannot hold it"):
        build(tmp_path / "graph.tsv", ([odd, "b"], VECTORS[:2]))
    with pytest.raises(InputError, match="a TSV cannot hold it"):
        nsl.write_tsv_graph(tmp_path / "graph.tsv", {odd: {"b": 1}})


def test_the_csv_module_reads_the_ids_and_weights_that_were_written(tmp_path):
    graph = {'5" disk': {" a ": 3e-9, "it's": 0.25}}
    nsl.write_tsv_graph(tmp_path / "graph.tsv", graph)
    with open(tmp_path / "graph.tsv", newline="") as file:
        lines = list(csv.reader(file, delimiter="\t"))
    assert lines == [['5" disk', " a ", "3e-09"], ['5" disk', "it's", "0.250000"]]
