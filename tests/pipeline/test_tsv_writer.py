import secrets

import fsspec
import numpy as np
import pytest

from graphbuild import GraphBuilderConfig, InputError, build_graph_from_config, nsl
from graphbuild.export.tsv import TsvFormat
from graphbuild.graph.parts import Parts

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


def test_an_id_that_a_tsv_cannot_hold_is_refused_before_the_join(tmp_path, monkeypatch):
    monkeypatch.setattr(Parts, "write", lambda *_: pytest.fail("the join has started"))
    with pytest.raises(InputError, match="of node 1 holds a tab"):
        build(tmp_path / "graph.tsv", (["a", "b\tc"], VECTORS[:2]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("settings", [{"center": True}, {"max_neighbors": 2}, {"min_neighbors": 9}])
def test_a_tsv_holds_the_graph_that_a_folder_would(tmp_path, settings):
    inputs = np.vstack([VECTORS + 0.5, np.zeros(4)])
    wanted = build(tmp_path / "graph", inputs, **settings).to_scipy().toarray()
    build(tmp_path / "graph.tsv", inputs, **settings)
    src, dst, weight = np.loadtxt(tmp_path / "graph.tsv").T
    assert len(weight) == np.count_nonzero(wanted) > 0
    np.testing.assert_allclose(weight, wanted[src.astype(int), dst.astype(int)], atol=2e-6)


def test_an_id_on_both_sides_is_warned_of(tmp_path, caplog):
    build(tmp_path / "graph.tsv", (["a", "b"], VECTORS[:2]), against=(["c", "a"], VECTORS[:2]))
    assert "1 IDs are on both sides" in caplog.text
    assert nsl.read_tsv_graph(tmp_path / "graph.tsv")["b"]["a"] == 1


def test_a_tsv_can_be_built_into_an_object_store():
    store, url = fsspec.filesystem("memory"), f"memory://{secrets.token_hex(4)}"
    build(f"{url}/graph.tsv")
    nsl.build_graph(VECTORS, f"{url}/graph.tsv")
    (text,) = store.cat(url, recursive=True, on_error="omit").values()
    store.rm(url, recursive=True)
    assert sorted(text.decode().splitlines()) == LINES


def test_an_unfinished_tsv_of_version_0_1_0_starts_afresh_with_a_notice(tmp_path, caplog):
    (work := tmp_path / "graph.tsv.partial/graph/_work").mkdir(parents=True)
    (work / "graphbuild.build").write_text('{"version": "0.1.0"}')
    build(tmp_path / "graph.tsv")
    assert "another version's unfinished build. Starting afresh." in caplog.text
    assert lines_of(tmp_path / "graph.tsv") == LINES
    assert [path.name for path in tmp_path.iterdir()] == ["graph.tsv"]
