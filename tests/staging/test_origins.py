import json

import numpy as np
import pytest

import graphbuild
from tests.sources.formats import tfrecord
from tests.sources.staging import normal, staged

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


@pytest.mark.parametrize(("name", "warns"), [("v_{}.npy", True), ("v_{:02}.npy", False)])
def test_shards_stay_in_text_order_with_a_warning_if_their_numbers_differ(
    name, warns, tmp_path, caplog
):
    paths = [tmp_path / name.format(shard) for shard in range(12)]
    for path, row in zip(paths, ROWS, strict=True):
        np.save(path, row[None])
    assert staged(paths).rows.tolist() == ROWS.tolist()
    assert not caplog.text
    assert staged(tmp_path).rows.tolist() == ROWS[np.argsort(list(map(str, paths)))].tolist()
    assert (f"v_10.npy is read before {tmp_path}/v_2.npy" in caplog.text) == warns
