"""Shards in an S3 server become a graph in it."""

import json
import os
import signal

import numpy as np
import pytest

from benchmarks.datasets import write_shards
from graphbuild import GraphBuilderConfig, build_graph_from_config, cli, open_graph
from graphbuild.storage import remote
from tests.execute.builds import THRESHOLD, Held, clustered, pairs, true_pairs
from tests.storage.server import KEY, SECRET


@pytest.fixture
def shards(s3, bucket, tmp_path):
    write_shards(clustered(), tmp_path / "shards", 4)
    (tmp_path / "shards/_SUCCESS").touch()
    s3.put(str(tmp_path / "shards"), f"{bucket}/shards", recursive=True)
    return f"{bucket}/shards"


def assert_only_the_true_graph(s3, bucket):
    assert pairs(open_graph(f"s3://{bucket}/graph")) == true_pairs(clustered())
    names = {name.split("/")[2] for name in s3.find(f"{bucket}/graph")}
    assert names == {"edges", "fingerprints.bin", "manifest.json", "nodes.parquet"}


def test_a_build_outlasts_a_restart_of_the_server_and_shows_no_secret(
    server, s3, bucket, shards, tmp_path, monkeypatch, capsys
):
    login = f"s3://{KEY}:{SECRET}@"
    output = f"{login}{bucket}/graph"
    with monkeypatch.context() as only_the_url:
        only_the_url.setenv("AWS_SECRET_ACCESS_KEY", "another")
        build = Held(login + shards, output, "--scratch", tmp_path / "scratch")
    with build:
        server.stop()
        build.go()
        build.read_until("Trying again")
        server.start()
        result = build.result()
    assert_only_the_true_graph(s3, bucket)
    assert not (tmp_path / "scratch").exists()

    shown = [build.messages, json.dumps(result), s3.cat(f"{bucket}/graph/manifest.json").decode()]
    for words in (
        ["info", output],
        ["verify", output, "--inputs", login + shards],
        ["export", output, "--format", "tsv", "-o", str(tmp_path / "graph.tsv")],
        ["report", output, "-o", str(tmp_path / "report.html")],
    ):
        for form in ([], ["--json", *["--overwrite"] * ("-o" in words)]):
            assert cli.main([*words, *form]) == 0
    assert cli.main(["build", login + shards, "-o", output, "--threshold", "0.5"]) == 2
    assert cli.main(["info", f"{output}-absent"]) == 2
    shown += [*capsys.readouterr(), (tmp_path / "report.html").read_text()]
    assert len((tmp_path / "graph.tsv").read_text().splitlines()) == 2 * result["edges"]
    assert [text for text in shown if KEY in text or "up+secret" in text] == []


def test_a_killed_build_resumes_from_the_store_and_its_scratch_files_go(
    s3, bucket, shards, tmp_path, monkeypatch
):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    command = f"s3://{shards}/*.tfrecord", f"s3://{bucket}/graph"
    with Held(*command, "--threads", 1) as killed:
        killed.kill()
    assert os.listdir(temporary)
    assert cli.main(["info", command[1]]) == 2
    with Held(*command) as resumed:
        result = resumed.result()
    assert 0 < result["tasks_resumed"] < result["tasks"]
    assert_only_the_true_graph(s3, bucket)
    assert not os.listdir(temporary)


def test_ctrl_c_stops_a_build_that_waits_for_its_server(server, bucket, shards):
    with Held(f"s3://{shards}", f"s3://{bucket}/graph") as build:
        server.stop()
        build.go()
        build.read_until("Trying again")
        build.send_signal(signal.SIGINT)
        assert build.wait(remote.PATIENCE / 2) == 1
        assert build.stderr.read().endswith("Stopped. Run the same command to carry on.\n")


def test_dask_workers_read_from_the_store_and_write_to_it(s3, bucket):
    pytest.importorskip("distributed")
    with s3.open(f"{bucket}/rows.npy", "wb") as file:
        np.save(file, clustered())
    config = GraphBuilderConfig(similarity_threshold=THRESHOLD, scheduler="local", workers=1)
    build_graph_from_config(f"s3://{bucket}/rows.npy", f"s3://{bucket}/graph", config)
    assert_only_the_true_graph(s3, bucket)
