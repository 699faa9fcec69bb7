"""Graphs behind a URL, on a store in memory that fails when it is told to."""

import itertools
import secrets
import sys
import threading
import traceback
from types import SimpleNamespace

import pytest

from graphbuild import GraphBuildError, InputError, open_graph, storage
from graphbuild.config import Settings
from graphbuild.execute import Threads
from graphbuild.graph.verify import verify_stored
from graphbuild.graph.writer import GraphWriter
from graphbuild.storage import remote
from tests.graph.stored import expected, found, random_tasks, store

fsspec = pytest.importorskip("fsspec")

TASKS = random_tasks(1)
REQUESTS = ("ls", "find", "info", "open", "cat_file", "pipe_file", "cp_file", "rm_file", "makedirs")


@pytest.fixture
def flaky(monkeypatch):
    """Each request first raises the next of `errors`, unless that is None.

    Pauses between retries take no time. `url` is in a new bucket, which has never answered.
    """

    class Flaky(fsspec.get_filesystem_class("memory")):
        protocol, cachable = "flaky", False
        store, pseudo_dirs, errors = {}, [""], iter(())
        clock, bucket = 0.0, f"bucket-{secrets.token_hex(4)}"
        url = f"flaky://{bucket}/graph"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(storage.redact(path).removeprefix("flaky://"))

    def failing(method, fails=True):
        def request(*arguments, **options):
            if hasattr(thread, "busy"):  # The store calls its own methods, which is no request.
                return method(*arguments, **options)
            if fails and (error := next(Flaky.errors, None)):
                raise error
            thread.busy = True
            try:
                return method(*arguments, **options)
            finally:
                del thread.busy

        return request

    def sleep(seconds):
        Flaky.clock += seconds

    thread, requests = threading.local(), {name: failing(getattr(Flaky, name)) for name in REQUESTS}
    requests["rmdir"] = failing(Flaky.rmdir, fails=False)  # Tidying is tried only once.
    fsspec.register_implementation("flaky", type("Flaky", (Flaky,), requests), clobber=True)
    monkeypatch.setattr(remote, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: Flaky.clock))
    return Flaky


def test_a_store_that_fails_two_requests_in_three_still_gets_a_whole_graph(flaky):
    flaky.errors = itertools.cycle([ConnectionResetError(), TimeoutError(), None])
    store(flaky.url, TASKS)
    graph = open_graph(flaky.url)
    assert found(graph) == expected(TASKS)
    verify_stored(graph, Threads(1))
    assert storage.open_folder(flaky.url).names() == ["edges", "manifest.json", "nodes.parquet"]


def test_a_store_that_stays_down_is_waited_for_once_and_the_build_resumes(flaky, caplog):
    def outage():
        flaky.errors = itertools.repeat(ConnectionRefusedError("refused"))
        yield from TASKS["t2"]

    with pytest.raises(GraphBuildError, match=r"does not answer.*refused.*same command"):
        store(flaky.url, {**TASKS, "t2": outage()})
    assert remote.PATIENCE <= flaky.clock < 1.5 * remote.PATIENCE
    flaky.errors = iter(())
    with pytest.raises(InputError, match="unfinished build"):
        open_graph(flaky.url)
    assert found(store(flaky.url, TASKS, ran=(ran := []))) == expected(TASKS)
    assert ran == ["t2"]
    assert "another build" not in caplog.text


@pytest.mark.parametrize("error", [PermissionError, ValueError, ConnectionError])
def test_no_secret_reaches_an_error_or_the_log(flaky, caplog, error):
    secret = "HID" + "DEN"  # A traceback quotes this file.
    url = f"flaky://user:{secret}@{flaky.bucket}/graph?sig={secret}2"
    flaky.errors = itertools.repeat(error(f"cannot open {url}"))
    with pytest.raises(GraphBuildError, match=flaky.url) as caught:
        GraphWriter(url, Settings())
    assert secret not in "".join(traceback.format_exception(caught.value)) + caplog.text


@pytest.mark.parametrize(("extra", "driver"), [("s3", "s3fs"), ("gs", "gcsfs"), ("abfs", "adlfs")])
def test_without_a_driver_the_extra_is_named(monkeypatch, extra, driver):
    monkeypatch.setitem(sys.modules, driver, None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, extra, raising=False)
    with pytest.raises(InputError, match=rf"graphbuild\[{extra}\]"):
        storage.open_folder(f"{extra}://bucket/graph").names()


def test_scratch_must_be_on_a_disk(flaky):
    with pytest.raises(InputError, match="--scratch flaky://bucket/s: "):
        GraphWriter(flaky.url, Settings(scratch="flaky://user:password@bucket/s"))
    assert not flaky.store
