"""The ways of Azure's, Google's and the web's drivers, each on a fake file system in memory."""

import secrets
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild import GraphBuildError, InputError, open_graph, storage
from graphbuild.config import Settings
from graphbuild.export.formats import export_graph
from graphbuild.storage import block_cache, remote
from graphbuild.tuning import Tuning
from tests.graph.stored import expected, found, random_tasks, store
from tests.sources.staging import normal, staged

fsspec = pytest.importorskip("fsspec")
TASKS = random_tasks(1)


@pytest.fixture
def fake(monkeypatch):
    """`fake(protocol, *mixins)` registers a file system. Pauses between retries take no time."""
    clock = SimpleNamespace(now=0.0)
    clock.monotonic, clock.sleep = lambda: clock.now, lambda s: setattr(clock, "now", clock.now + s)
    monkeypatch.setattr(remote, "time", clock)

    def register(name, *mixins):
        class Fake(*mixins, fsspec.get_filesystem_class("memory")):
            protocol, cachable = name, False
            store, pseudo_dirs = {}, [""]

            @classmethod
            def _strip_protocol(cls, path):
                return "/" + path.removeprefix(f"{name}://").strip("/")

        monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, name, Fake)
        return Fake()

    return register


class KeepsFolders:
    """As a hierarchical bucket of Google's does, until `rmdir`."""

    def _open(self, path, mode="rb", **options):
        self._note_folders(path) if "w" in mode else None
        return super()._open(path, mode, **options)

    def cp_file(self, source, target, **options):
        self._note_folders(target)
        super().cp_file(source, target, **options)

    def _note_folders(self, path):
        while (path := path.rpartition("/")[0]).count("/") > 1:
            self.pseudo_dirs.extend({path} - {*self.pseudo_dirs})

    def rmdir(self, path):
        assert path.strip("/") != "bucket", "this deletes the bucket"
        super().rmdir(path)


class Gen2(KeepsFolders):
    """adlfs's `rmdir` does nothing to a folder, which is a blob to be deleted."""

    def rmdir(self, path):
        pass

    def rm_file(self, path):
        super().rmdir(path) if path in self.pseudo_dirs else super().rm_file(path)


class NeverRemovesFolders(KeepsFolders):
    def rmdir(self, path):
        raise PermissionError(path)


@pytest.mark.parametrize(
    ("protocol", "kind"), [("gs", KeepsFolders), ("abfs", Gen2), ("gs", NeverRemovesFolders)]
)
def test_an_emptied_folder_is_removed_or_else_overlooked(fake, protocol, kind):
    fs, url = fake(protocol, kind), f"{protocol}://bucket/graph"
    store(url, random_tasks(2))
    with pytest.raises(InputError, match="already holds a graph"):
        store(url, random_tasks(2))
    assert found(store(url, TASKS, overwrite=True, settings={"new": 1})) == expected(TASKS)
    export_graph(url, f"{protocol}://bucket/csr", "csr", Settings())
    with pytest.raises(InputError, match="already exists"):
        export_graph(url, f"{protocol}://bucket/csr", "csr", Settings())
    export_graph(url, f"{protocol}://bucket/csr", "pyg", Settings(overwrite=True))
    assert storage.open_folder(f"{protocol}://bucket").names() == ["csr", "graph"]
    left = [path for path in fs.pseudo_dirs if "_work" in path or ".partial" in path]
    assert bool(left) == (kind is NeverRemovesFolders)


@pytest.mark.parametrize("polls", [3, None], ids=["slow", "never"])
def test_the_manifest_waits_for_copies_that_are_pending(fake, polls):
    pending = {}

    class Pending:
        def cp_file(self, source, target, **options):
            pending[target] = [source, polls]
            self.pipe_file(target, b"")

        def info(self, path, **options):
            if polls and path in pending:
                pending[path][1] -= 1
                if not pending[path][1]:
                    self.pipe_file(path, self.cat_file(pending.pop(path)[0]))
            return super().info(path, **options)

    fs, url = fake("abfs", Pending), "abfs://bucket/graph"
    if not polls:
        with pytest.raises(GraphBuildError, match="still pending"):
            store(url, TASKS)
        assert not fs.exists("/bucket/graph/manifest.json")
        polls = 1
    store(url, TASKS)
    assert not pending and found(open_graph(url)) == expected(TASKS)


class HttpError(Exception):
    def __init__(self, **facts):
        vars(self).update(facts)


def hidden(cause):
    error = FileNotFoundError("https://host/file")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("protocol", "error", "message", "retried"),
    [
        ("gs", HttpError(code=403), "access was denied", False),
        ("gs", HttpError(code=404), "no file matches", False),
        ("gs", HttpError(code=400), "HttpError", False),
        ("gs", HttpError(code=503), "does not answer", True),
        ("https", hidden(HttpError(status=404)), "no file matches", False),
        ("https", hidden(HttpError(status=401)), "access was denied", False),
        ("https", hidden(HttpError(status=503)), "does not answer", True),
        (
            "https",
            hidden(OSError("Cannot connect to host")),
            "does not answer.*Cannot connect",
            True,
        ),
        ("s3", hidden(Exception("NoSuchKey")), "no file matches", False),
    ],
)
def test_a_failure_is_told_by_its_real_cause(fake, protocol, error, message, retried):
    class Failing:
        def info(self, path, **options):
            raise error

    fake(protocol, Failing)
    with pytest.raises(GraphBuildError, match=message):
        staged(f"{protocol}://bucket/rows.npy")
    assert (remote.time.now > 0) == retried


@pytest.mark.parametrize("groups", [1, 12, 600])
@pytest.mark.parametrize("unread", [0, 8000], ids=["plain", "beside a large column"])
def test_a_parquet_input_is_downloaded_once(fake, monkeypatch, groups, unread):
    tuning = Tuning(span_bytes=4 << 20)
    monkeypatch.setattr(block_cache, "BLOCK_BYTES", 256 << 10)
    fetched = []

    class Counting:
        def cat_file(self, path, **span):
            fetched.append(len(data := super().cat_file(path, **span)))
            return data

    rows, sink = normal(6000, 500), pa.BufferOutputStream()
    columns = {"id": np.arange(6000), "embedding": list(rows)}
    columns["image"] = [secrets.token_bytes(unread) for _ in rows]
    pq.write_table(pa.table(columns), sink, row_group_size=6000 // groups, use_dictionary=False)
    fake("gs", Counting).pipe_file("/bucket/rows.parquet", data := sink.getvalue().to_pybytes())
    assert np.array_equal(staged("gs://bucket/rows.parquet", tuning=tuning).rows, rows)
    skippable = unread * len(rows) if groups < 600 else 0
    assert rows.nbytes < sum(fetched) <= 1.07 * len(data) - skippable * 0.8
