import json

import graphbuild
from tests.sources.staging import normal
from tests.sources.writers import tfrecord

ROWS = normal(12, 4)


def test_the_manifest_says_which_file_gave_which_nodes_and_holds_no_path(tmp_path):
    inputs = [
        tfrecord(tmp_path / "a", [1, 2, 3], ROWS[:3]),
        tfrecord(tmp_path / "b", [3], ROWS[:1]),
    ]
    graph = graphbuild.build(inputs, threshold=0.9, against=ROWS, on_duplicate_id="last")
    assert graph.manifest["sources"] == [
        {"name": "a", "first_node": 0, "nodes": 2},
        {"name": "b", "first_node": 2, "nodes": 1},
        {"name": None, "first_node": 3, "nodes": 12},
    ]
    assert tmp_path.name not in json.dumps(graph.manifest)
