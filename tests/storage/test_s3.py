"""The folder, the writer and the reader against a real S3 server."""

import os
from urllib.parse import quote

import numpy as np
import pytest

from graphbuild import (
    GraphBuildError,
    InputError,
    build,
    build_index,
    dedup,
    open_graph,
    open_index,
    storage,
)
from graphbuild.config import Settings
from graphbuild.execute import Threads
from graphbuild.graph.verify import verify_stored
from graphbuild.graph.writer import GraphWriter
from graphbuild.storage import remote
from graphbuild.tuning import Tuning
from tests import inputs, oracle
from tests.graph.stored import expected, found, random_tasks, store
from tests.storage.server import KEY

OLD, NEW = random_tasks(1), random_tasks(2, tasks=2)


@pytest.mark.parametrize("place", ["", "/a b/[graph]/"])
def test_a_graph_is_replaced_only_with_overwrite_and_leaves_no_other_object(s3, bucket, place):
    url = f"s3://{bucket}{place}"
    store(url, OLD)
    with pytest.raises(InputError, match="--overwrite"):
        store(url, NEW)
    store(url, NEW, overwrite=True)
    assert found(open_graph(url)) == expected(NEW)
    names = [
        "edges/part-00000.parquet",
        "edges/part-00001.parquet",
        "manifest.json",
        "nodes.parquet",
    ]
    assert s3.find(bucket) == [f"{bucket}{place.rstrip('/')}/{name}" for name in names]


def test_verify_finds_a_flipped_byte_and_a_missing_object(s3, bucket):
    graph = store(f"s3://{bucket}/g", OLD)
    verify_stored(graph, Threads(2))
    data = bytearray(s3.cat_file(name := f"{bucket}/g/edges/part-00000.parquet"))
    data[99] ^= 1
    s3.pipe_file(name, bytes(data))
    s3.rm_file(f"{bucket}/g/edges/part-00002.parquet")
    with pytest.raises(GraphBuildError, match=r"00000.*checksum\n.*00002.parquet is missing"):
        verify_stored(graph, Threads(2))


def test_a_file_of_many_blocks_goes_up_and_comes_back(bucket, tmp_path):
    folder, data = storage.open_folder(f"s3://{bucket}/g"), os.urandom(17 << 20)
    with folder.create("big", tmp_path) as write:
        write(data)
    folder.copy_all([("big", "copy")])
    with folder.open("copy") as file:
        assert file.read() == data
        file.seek(-5, os.SEEK_END)
        assert file.read(99) == data[-5:]


def test_a_pattern_names_files_with_their_sizes(s3, bucket):
    for name in ("in/a-1", "in/a-22", "in/deep/b", "inner/c"):
        s3.pipe_file(f"{bucket}/{name}", name.encode())

    def sizes(pattern):
        return {url: entry.size for url, entry in remote.Store(pattern).expand().items()}

    root = f"s3://{bucket}/in"
    assert sizes(f"{root}/a-?") == sizes(f"{root}/a-1")
    assert sizes(f"{root}/a-?") == {f"{root}/a-1": 6}
    assert list(sizes(root)) == [f"{root}/{name}" for name in ("a-1", "a-22", "deep/b")]
    assert sizes(f"{root}/none") == sizes(f"{root}/none*") == {}


def test_other_objects_and_a_second_build_are_refused(s3, bucket):
    s3.pipe_file(f"{bucket}/data/thesis", b"mine")
    for place, message in [("data", "not a graph"), ("data/thesis", "is a file")]:
        with pytest.raises(InputError, match=message):
            GraphWriter(f"s3://{bucket}/{place}", Settings(overwrite=True))
    first = GraphWriter(f"s3://{bucket}/g", Settings(tuning=Tuning(lease_seconds=0.1)))
    with first, pytest.raises(GraphBuildError, match="another build"):
        GraphWriter(f"s3://{bucket}/g", Settings())
    assert s3.find(bucket) == [f"{bucket}/data/thesis"]


def test_a_misspelt_bucket_is_refused_and_not_made(s3):
    with pytest.raises(InputError, match="No such file or bucket"):
        GraphWriter("s3://misspelt/graph", Settings())
    assert not s3.exists("misspelt")


def test_a_wrong_secret_is_refused_at_once_and_not_shown(server, bucket):
    if not server.minio:
        pytest.skip("moto accepts any key")
    with pytest.raises(InputError, match="Check the credentials") as caught:
        GraphWriter(f"s3://{KEY}:{quote('not/the-one', safe='')}@{bucket}/g", Settings())
    assert "the-one" not in str(caught.value)


def test_an_index_at_a_url_is_changed_searched_and_followed(s3, bucket):
    url, rows = f"s3://{bucket}/corpus", inputs.clusters(np.random.default_rng(0), 200, 16)
    build_index((range(150), rows[:150]), output=url)
    build(url, threshold=0.9, output=f"s3://{bucket}/graph")
    early = build(rows[:3], against=(index := open_index(url)), k=1)
    index.add((range(150, 200), rows[150:]))
    how = {"previous": f"s3://{bucket}/graph", "output": f"s3://{bucket}/graph", "overwrite": True}
    graph = build(url, threshold=0.9, **how)
    assert graph.num_edges == np.triu(oracle.reaching(oracle.cosines(rows), 0.9)).sum()
    verify_stored(graph, Threads(2))
    assert open_index(url).remove([0]).rows == len(index) == 199 and early.nodes().num_rows == 153
    assert dedup(([7, 999], rows[:2]), against=url, threshold=1, add=True)["keep"].to_pylist() == [
        True,
        False,
    ]
    index.merge()
    assert len(s3.find(f"{bucket}/corpus")) == 4
