"""Whole builds on a real scheduler with two worker processes."""

import os

import numpy as np
import pytest

from graphbuild import InputError, build_graph_from_config, open_graph
from graphbuild.config import Settings
from tests.backends.cuda.emulator import emulated_backend
from tests.execute.builds import SMALL_TASKS, THRESHOLD, Held, clustered, pairs, true_pairs
from tests.inputs import curved
from tests.search.test_candidates import SWEPT, is_swept, rows_of

METHODS = {
    "exact": {"method": "exact"},
    "cells": {"method": "cells", "recall": 0.9},
    "lsh": {"method": "lsh", "recall": 0.9},
    "lsh by hand": {"lsh_splits": 6, "lsh_rounds": 3},
}
VARIANTS = {
    "capped": {"max_neighbors": 3},
    "floored": {"min_neighbors": 3},
    "centred": {"center": True},
    "against": {"against": clustered(500)},
}
WHOLE = ["edges", "fingerprints.bin", "manifest.json", "nodes.parquet"]


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in").mkdir()
    for number, rows in enumerate(np.array_split(clustered(), 3)):
        np.save(tmp_path / f"in/{number}.npy", rows)
    return tmp_path / "in"


def build(inputs, name, **settings):
    config = Settings(
        similarity_threshold=THRESHOLD, tuning=SMALL_TASKS, **{"device": "cpu", **settings}
    )
    return build_graph_from_config(inputs, inputs.parent / name, config)


def held(inputs, cluster, settings):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    output = inputs.parent / "dask"
    return Held(inputs, output, "--device=cpu", "--scheduler", cluster.address, *options)


@pytest.mark.parametrize("kind", [*METHODS, *VARIANTS])
def test_workers_give_the_edges_of_a_local_build(cluster, inputs, kind):
    settings = (METHODS | VARIANTS)[kind]
    graph = build(inputs, "dask", scheduler=cluster.client, **settings)
    assert pairs(graph) == pairs(build(inputs, "local", **settings)) != []
    assert kind != "exact" or pairs(graph) == true_pairs(clustered())
    absent = {"fingerprints.bin"} if kind == "centred" else set()
    assert set(os.listdir(graph.path)) == set(WHOLE) - absent


def test_workers_give_the_swept_candidates_of_a_local_build(cluster, build_rows):
    how = {"lsh_splits": 6, "lsh_rounds": 10, "device": "cpu", "tuning": SWEPT}
    rows = rows_of(0, np.float16)
    local, remote = (build_rows(rows, 0.9, scheduler=s, **how) for s in (None, cluster.client))
    assert is_swept(remote) and remote.manifest["parts"] == local.manifest["parts"]


def test_workers_give_the_approximate_lists_of_a_local_build(cluster, build_rows):
    rule = {"k": 10, "recall": 0.97, "device": "cpu"}
    local, remote = (
        build_rows(curved(), None, scheduler=s, **rule) for s in (None, cluster.client)
    )
    assert np.array_equal(local.to_knn()[0], remote.to_knn()[0])
    assert remote.manifest["plan"]["steps"][0]["tiles"] == "Leaves"


@pytest.mark.parametrize("method", METHODS)
def test_a_build_outlives_its_client_and_then_a_worker(cluster, inputs, method):
    with held(inputs, cluster, METHODS[method]) as first:
        first.kill()
    with held(inputs, cluster, METHODS[method]) as second:
        cluster.workers[0].kill()
        cluster.workers[0].wait()
        result = second.result()
    assert 0 < result["tasks_resumed"] < result["tasks"]
    graph = open_graph(inputs.parent / "dask")
    assert pairs(graph) == pairs(build(inputs, "local", **METHODS[method]))
    assert sorted(os.listdir(graph.path)) == WHOLE


def test_a_bad_record_that_a_worker_reads_is_reported_as_it_is_locally(cluster, inputs):
    np.save(inputs / "3.npy", np.full((2, 24), np.nan, np.float32))
    messages = set()
    for scheduler in (None, cluster.client):
        with pytest.raises(InputError, match=r"3\.npy") as caught:
            build(inputs, "graph", scheduler=scheduler)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize(("free", "uploads"), [(100_000, 0), (1 << 28, 1)])
def test_workers_with_emulated_gpus_upload_rows_once_if_they_fit(cluster, inputs, free, uploads):
    def plug_in():
        from graphbuild.backends import cuda

        cuda._checked[0] = gpu = emulated_backend(free_bytes=free).gpu
        allocate, gpu.sizes = gpu.allocate, []
        gpu.allocate = lambda nbytes: gpu.sizes.append(nbytes) or allocate(nbytes)

    def unplug():
        from graphbuild.backends import cuda

        gpu = cuda._checked.pop(0)
        return len(gpu.cuda.launches), gpu.sizes, gpu.cuda.used

    np.save(path := inputs / "few.npy", vectors := clustered(800))
    cluster.client.run(plug_in)
    try:
        graph = build(path, "gpus", scheduler=cluster.client, device="cuda")
    finally:
        workers = cluster.client.run(unplug).values()
    assert pairs(graph) == true_pairs(vectors)
    for launches, sizes, held in workers:
        assert launches and sizes.count(vectors.nbytes) == uploads and not held
    planned = build(path, "planned", backend=emulated_backend()).manifest["plan"]
    assert graph.manifest["plan"]["cycles"] == pytest.approx(planned["cycles"], rel=0.2)


def test_a_local_cluster_leaves_nothing_but_the_graph(inputs, capfd):
    pytest.importorskip("distributed")
    scratch = inputs.parent / "scratch"
    cluster = {"scheduler": "local", "workers": 2, "device": "auto"}
    graph = build(inputs, "graph", scratch=scratch, progress=False, **cluster)
    assert pairs(graph) == true_pairs(clustered())
    assert (sorted(os.listdir(graph.path)), scratch.exists()) == (WHOLE, False)
    assert capfd.readouterr() == ("", "")
