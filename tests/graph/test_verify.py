import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from graphbuild import GraphBuildError, open_graph
from graphbuild.execute import Threads
from graphbuild.graph.verify import verify_stored
from tests.graph.stored import edges_of, expected, random_tasks, store

TASKS = random_tasks(1)


def verify(out, **options):
    verify_stored(open_graph(out), Threads(2), **options)


@pytest.mark.parametrize("name", ["edges/part-00001.parquet", "nodes.parquet", "manifest.json"])
def test_one_flipped_bit_anywhere_is_caught(tmp_path, name):
    store(tmp_path, TASKS)
    sound = (tmp_path / name).read_bytes()
    for place in np.linspace(0, len(sound) - 1, 40, dtype=int):
        damaged = bytearray(sound)
        damaged[place] ^= 1
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(GraphBuildError, match=name):
            verify(tmp_path)
    (tmp_path / name).write_bytes(sound)
    verify(tmp_path)


def test_missing_short_and_stray_parts_are_all_listed(tmp_path):
    store(tmp_path, TASKS)
    (tmp_path / "edges/part-00000.parquet").rename(tmp_path / "edges/copy.parquet")
    (tmp_path / "edges/part-00002.parquet").write_bytes(b"PAR1")
    (tmp_path / "edges/.DS_Store").touch()
    with pytest.raises(GraphBuildError) as caught:
        verify(tmp_path)
    missing, short, stray = str(caught.value).splitlines()[1:-1]
    assert "part-00000.parquet is missing" in missing
    assert "part-00002.parquet has 4 bytes" in short
    assert "copy.parquet is not in the manifest" in stray


@pytest.mark.parametrize(
    ("edge", "promise"),
    [
        ((3, 3, 0.9), "src < dst"),
        ((-1, 3, 0.9), "0 <= src"),
        ((3, 200, 0.9), "dst <= 199"),
        ((3, 150, 1.0000001), "weight <= 1"),
        ((3, 150, np.nan), "weight <= 1"),
        ((3, 150, 0.49999), "weight >= 0.5"),
        ((3, 99, 0.9), "100 <= dst"),
    ],
)
def test_an_edge_that_breaks_a_promise_is_named(tmp_path, edge, promise):
    store(tmp_path, {"t": [edges_of((0, 100, 0.5), edge)]}, summary={"side_start": 100})
    with pytest.raises(GraphBuildError, match=rf"\({edge[0]}, {edge[1]}, .*{promise}"):
        verify(tmp_path)


@pytest.mark.parametrize("room", [10**9, 2000], ids=["one pass", "several passes"])
def test_a_pair_stored_twice_is_found_in_little_memory(tmp_path, monkeypatch, room):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=room))
    verify(store(tmp_path / "sound", TASKS).path, memory=500)
    for edge in expected(TASKS)[::50]:
        graph = store(tmp_path / str(edge), {**TASKS, "again": [edges_of(edge)]})
        with pytest.raises(GraphBuildError, match=rf"\({edge[0]}, {edge[1]}\) is stored more"):
            verify(graph.path, memory=500)
