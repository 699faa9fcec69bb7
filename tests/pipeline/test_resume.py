"""Whole builds that are stopped midway, and what comes next."""

import os
import signal

import numpy as np
import pytest

from graphbuild import GraphBuilderConfig, GraphBuildError, build_graph_from_config, open_graph
from graphbuild.config import Settings
from tests.execute.builds import SMALL_TASKS, THRESHOLD, Held, clustered, pairs, true_pairs

WHOLE = ["edges", "fingerprints.bin", "manifest.json", "nodes.parquet"]


@pytest.fixture
def paths(tmp_path):
    np.save(tmp_path / "rows.npy", clustered())
    return tmp_path / "rows.npy", tmp_path / "graph"


def build(paths, **settings):
    config = Settings(similarity_threshold=THRESHOLD, tuning=SMALL_TASKS, **settings)
    return build_graph_from_config(*paths, config)


def test_a_second_process_is_refused_and_the_first_finishes(paths):
    with Held(*paths) as first:
        with pytest.raises(GraphBuildError, match="another build is writing"):
            build(paths, overwrite=True)
        first.result()
    assert pairs(open_graph(paths[1])) == true_pairs(clustered())


def test_inputs_that_change_under_the_same_name_size_and_time_are_noticed(paths, caplog):
    with Held(*paths) as first:
        first.kill()
    before = paths[0].stat()
    np.save(paths[0], changed := clustered()[::-1])
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    graph = build(paths)
    assert "the inputs have changed" in caplog.text
    assert graph.manifest["tasks_resumed"] == 0
    assert pairs(graph) == true_pairs(changed)


def test_a_build_that_was_told_to_end_resumes_on_a_mounted_store(paths, request):
    with Held(*paths, "--threads", 1, "--device", "cpu") as first:
        first.send_signal(signal.SIGTERM)
        first.go()
        first.read_until("Run the same command")
    request.getfixturevalue("mounted")
    graph = build(paths, threads=3, memory="700MB")
    assert graph.manifest["tasks_resumed"] > 0
    assert pairs(graph) == true_pairs(clustered())
    assert sorted(os.listdir(paths[1])) == WHOLE


def test_an_unfinished_build_of_version_0_1_0_starts_afresh_with_a_notice(tmp_path, caplog):
    (work := tmp_path / "graph/_work").mkdir(parents=True)
    (work / "graphbuild.build").write_text('{"version": "0.1.0", "inputs": "", "settings": {}}')
    config = GraphBuilderConfig(similarity_threshold=THRESHOLD)
    graph = build_graph_from_config(clustered(), tmp_path / "graph", config)
    assert "graphbuild's version was 0.1.0" in caplog.text
    assert pairs(graph) == true_pairs(clustered()) and not work.exists()
