import resource
import secrets

import fsspec
import pytest

from graphbuild import GraphBuildError, InputError
from graphbuild.config import Settings
from graphbuild.export.formats import export_graph
from graphbuild.export.groups import write_groups
from graphbuild.export.output import ExportOutput
from tests.export.graphs import random_edges, stored
from tests.graph.stored import listing

EDGES = random_edges(0, 50, 200)
IDS = [f"n{i}" for i in range(50)]


@pytest.fixture
def graph(tmp_path):
    return stored(tmp_path / "graph", EDGES, IDS)


@pytest.fixture
def bucket():
    url = f"memory://{secrets.token_hex(4)}"
    yield url
    fsspec.filesystem("memory").rm(url, recursive=True)


def write(kind, graph, output, **options):
    if kind == "groups":
        return write_groups(graph, output, Settings(**options))
    return export_graph(graph, output, kind, Settings(**options))


def contents(path):
    return listing(path) if path.is_dir() else path.read_bytes()


@pytest.mark.parametrize("kind", ["tsv", "csr", "groups"])
def test_an_output_is_replaced_only_when_asked(tmp_path, graph, kind):
    write(kind, stored(tmp_path / "old", random_edges(1, 9, 9), 9), tmp_path / "out")
    before = listing(tmp_path)
    with pytest.raises(InputError, match="already exists"):
        write(kind, graph, tmp_path / "out")
    assert listing(tmp_path) == before
    write(kind, graph, tmp_path / "out", overwrite=True)
    write(kind, graph, tmp_path / "new/deep/out")
    assert contents(tmp_path / "out") == contents(tmp_path / "new/deep/out")
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize(
    ("kind", "output", "message"),
    [
        ("csr", "mine", 'not an earlier export .it holds "notes.txt"'),
        ("csr", "mine/notes.txt", "is a file"),
        ("tsv", "mine", "is a folder"),
        ("tsv", "mine/notes.txt/below", "cannot write there"),
        ("csr", "graph", "is or holds an input"),
        ("csr", ".", "is or holds an input"),
        ("groups", "graph/nodes.parquet", "part of the graph"),
        ("groups", "graph/edges/groups.parquet", "part of the graph"),
    ],
)
def test_what_is_not_an_export_is_left_alone(tmp_path, graph, kind, output, message):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("keep")
    before = listing(tmp_path)
    with pytest.raises(InputError, match=message):
        write(kind, graph, tmp_path / output, overwrite=True)
    assert listing(tmp_path) == before


def test_a_folder_of_the_users_own_arrays_is_not_taken_for_an_export(tmp_path, graph):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/x.npy").write_bytes(b"the only copy")
    with pytest.raises(InputError, match="not an earlier export"):
        write("csr", graph, tmp_path / "data", overwrite=True)
    assert listing(tmp_path / "data") == {"x.npy": b"the only copy"}


def test_a_full_disk_keeps_the_old_export(tmp_path, graph):
    write("csr", graph, tmp_path / "out")
    before, limits = listing(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))  # Too little for edge_index.npy.
    try:
        with pytest.raises(GraphBuildError, match="The disk is full"):
            write("pyg", graph, tmp_path / "out", overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert listing(tmp_path) == before


@pytest.mark.parametrize("kind", ["tsv", "csr"])
def test_too_little_disk_is_reported_before_the_work(tmp_path, graph, kind):
    graph.num_edges = 10**17  # Reading its edges would call the graph damaged.
    with pytest.raises(GraphBuildError, match=r"needs .* of disk, and [\d.]+ .?B is free"):
        write(kind, graph, tmp_path / "out")


def test_two_exports_cannot_share_an_output(tmp_path, graph):
    with ExportOutput(tmp_path / "out", Settings(overwrite=False)) as first:
        with pytest.raises(GraphBuildError, match=r"out.partial"):
            write("tsv", graph, tmp_path / "out")
        with first.create() as file:
            file.write(b"first")
        first.publish()
    assert (tmp_path / "out").read_text() == "first"


def test_the_current_folder_can_be_the_output(tmp_path, graph, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    write("pyg", graph, ".")
    write("csr", graph, ".", overwrite=True)
    assert set(listing(tmp_path / "here")) == {"indices.npy", "indptr.npy", "weights.npy"}


@pytest.mark.parametrize("kind", ["tsv", "csr", "graphbolt", "groups"])
def test_an_object_store_serves_as_input_and_as_output(tmp_path, graph, bucket, kind):
    stored(f"{bucket}/graph", EDGES, IDS)
    write(kind, graph, tmp_path / "local")
    write(kind, f"{bucket}/graph", tmp_path / "fetched")
    write(kind, f"{bucket}/graph", f"{bucket}/out")
    write(kind, f"{bucket}/graph", f"{bucket}/out", overwrite=True)
    store = fsspec.filesystem("memory")
    store.get(f"{bucket}/out", str(tmp_path / "sent"), recursive=True)
    assert contents(tmp_path / "fetched") == contents(tmp_path / "local")
    assert contents(tmp_path / "sent") == contents(tmp_path / "local")
    assert not [name for name in store.find(bucket) if ".partial" in name]
