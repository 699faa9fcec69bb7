import json
import os

import pytest

from graphbuild import GraphBuildError, InputError, open_graph
from graphbuild.storage.records import seal
from tests.graph.stored import edges_of, expected, found, random_tasks, store

TASKS = random_tasks(1)


def edited(out, **changes):
    manifest = json.loads((out / "manifest.json").read_text())
    (out / "manifest.json").write_text(json.dumps(seal(manifest | changes)))
    return out


@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_edges_come_once_in_batches_of_at_most_the_size_asked_for(tmp_path, size):
    graph = store(tmp_path, TASKS)
    assert max(len(batch) for batch in graph.edges(batch_size=size)) == min(size, 100)
    assert found(graph, batch_size=size) == expected(TASKS)
    with pytest.raises(InputError, match="batch_size"):
        graph.edges(batch_size=0)


@pytest.mark.parametrize("ids", [["a", "é", ""], [b"\xff", b"\0", b"c"], [-5, 2**62, 0]])
def test_original_ids_keep_their_type(tmp_path, ids):
    graph = store(tmp_path, {"t": [edges_of((0, 2, 0.5), (1, 2, 1.0))]}, ids=ids)
    assert graph.nodes().to_pydict() == {"node": [0, 1, 2], "id": ids}
    assert found(graph, ids=True) == sorted([(ids[0], ids[2], 0.5), (ids[1], ids[2], 1.0)])


def test_what_is_not_a_graph_is_named_for_what_it_is(tmp_path):
    (tmp_path / "file").write_text("{}")
    for name, message in [("absent", "no graph here"), ("file", "is a file"), ("", "not a graph")]:
        with pytest.raises(InputError, match=message):
            open_graph(tmp_path / name)


def test_a_later_format_asks_for_an_upgrade_and_is_not_overwritten(tmp_path):
    store(tmp_path, TASKS)
    edited(tmp_path, format_version=4)
    for action in (open_graph, lambda out: store(out, TASKS, overwrite=True)):
        with pytest.raises(InputError, match=r"format version 4.*Upgrade"):
            action(tmp_path)


def test_keys_that_a_later_release_adds_are_ignored(tmp_path):
    parts = [{**part, "new": 1} for part in store(tmp_path, TASKS).manifest["parts"]]
    assert found(open_graph(edited(tmp_path, parts=parts, new=[1]))) == expected(TASKS)


@pytest.mark.parametrize(
    "change",
    [
        {"nodes": "200"},
        {"edges": -1},
        {"parts": []},
        {"nodes_file": None},
        {"parts": [{"name": "../nodes.parquet", "edges": 1, "bytes": 1, "crc32c": 1}]},
    ],
)
def test_a_damaged_manifest_is_refused(tmp_path, change):
    store(tmp_path, TASKS)
    with pytest.raises(GraphBuildError, match=f'damaged: "{next(iter(change))}"'):
        open_graph(edited(tmp_path, **change))


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 50)])
def test_a_missing_or_short_part_is_an_error_and_never_fewer_edges(tmp_path, damage):
    graph = store(tmp_path, TASKS)
    damage(tmp_path / "edges/part-00001.parquet")
    with pytest.raises(GraphBuildError, match=r"part-00001\.parquet cannot be read"):
        found(graph)


def test_a_graph_shows_its_counts_and_names_stay_text(tmp_path):
    summary = {"method": "lsh", "recall": 0.991, "recall_low": 0.98, "recall_high": 0.999}
    graph = store(tmp_path / "<b>", TASKS, summary=summary)
    assert "200 nodes, 300 edges, lsh, recall 0.9910 (95% interval 0.9800 to 0.9990)" in repr(graph)
    assert "&lt;b&gt;" in graph._repr_html_()
    assert "<b>" not in graph._repr_html_()
