"""An input that changes between its listing and the end of its reading is never used."""

import os

import pytest

from graphbuild import GraphBuildError
from graphbuild.execute.threads import Threads
from graphbuild.sources.resolve import resolve
from graphbuild.staging.pieces import Reader
from tests.sources.staging import normal, staged
from tests.sources.writers import EVERY

OLD, NEW = normal(40, 8), normal(40, 8, seed=1)


def replace(path, successor):
    os.replace(successor, path)


def rewrite(path, successor):
    """In place, and with its time set back."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # The clock of files is coarse.
        path.write_bytes(successor.read_bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def spoil(path, successor):
    path.write_bytes(b"\xff" * (path.stat().st_size + 1))


class Midway(Threads):
    """Calls `change` after the inputs have been inspected, just before their rows are read."""

    def __init__(self, change):
        super().__init__(2)
        self.change = change

    def limited(self, threads):
        return self

    def map(self, run, *arguments):
        if isinstance(run, Reader):
            self.change()
        return super().map(run, *arguments)


@pytest.mark.parametrize("policy", ["error", "skip"])
@pytest.mark.parametrize("change", [replace, rewrite, spoil])
@pytest.mark.parametrize("form", ["tfrecord", "gzip", "parquet-list", "npy"])
def test_a_file_that_changes_midway_is_named(tmp_path, form, change, policy):
    for name, rows in (("old", OLD), ("new", NEW)):
        EVERY[form](tmp_path / name, list(range(40)), rows)
    executor = Midway(lambda: change(tmp_path / "old", tmp_path / "new"))
    with pytest.raises(GraphBuildError, match="old: it was replaced or changed"):
        staged(tmp_path / "old", executor=executor, on_bad_record=policy)


@pytest.mark.parametrize("rows", [NEW, NEW[:9]], ids=["as long", "shorter"])
def test_an_object_that_is_replaced_after_its_listing_is_named(tmp_path, rows):
    memory = pytest.importorskip("fsspec").filesystem("memory")

    def upload(rows):
        EVERY["tfrecord"](tmp_path / "local", list(range(len(rows))), rows)
        memory.pipe_file(f"{tmp_path}/shard", (tmp_path / "local").read_bytes())

    upload(OLD)
    sources = resolve(f"memory:/{tmp_path}/sh*")
    upload(rows)
    with pytest.raises(GraphBuildError, match=r"shard: .*changed while it was being read"):
        staged(sources)
