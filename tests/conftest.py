import builtins
import errno
import os
import signal
from itertools import count

import pytest

from graphbuild import build_graph_from_config
from graphbuild.config import Settings
from graphbuild.storage import lock


def pytest_configure():
    # A shell's background job starts with Ctrl-C ignored, and would pass that on to its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`-m gpu` selects the tests that use a real GPU, through a fixture or a parameter."""
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = [value.split("-")[0] for value in values if isinstance(value, str)]
        if "real_gpu" in item.fixturenames or "gpu" in names:
            item.add_marker("gpu")


@pytest.fixture
def build_rows(tmp_path):
    """Builds into a new folder: `build_rows(rows, 0.9, recall=0.99)`."""
    numbers = count()

    def build(rows, threshold, **settings):
        settings = {"progress": False, "threads": 2, **settings}
        config = Settings(similarity_threshold=threshold, **settings)
        return build_graph_from_config(rows, tmp_path / f"graph-{next(numbers)}", config)

    return build


@pytest.fixture(params=["in memory", "on disk"])
def either_way(request, monkeypatch):
    """Runs a test of few rows as it is, and again as if they were too many to search in memory."""
    if request.param == "on disk":
        monkeypatch.setattr("graphbuild.pipeline.small.MOST_BYTES", 0)


@pytest.fixture
def mounted(monkeypatch, tmp_path):
    """Below `tmp_path`, nothing can be locked, renamed, or opened to be changed."""

    def unsupported(*arguments):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    def limit(module, name, is_refused):
        def limited(path, *arguments, **options):
            if str(path).startswith(str(tmp_path)) and is_refused(*arguments, **options):
                unsupported()
            return plain(path, *arguments, **options)

        plain = getattr(module, name)
        monkeypatch.setattr(module, name, limited)

    for name in ("rename", "replace", "link", "truncate"):
        limit(os, name, lambda *_: True)
    limit(builtins, "open", lambda mode="r", *_, **__: set(mode) & set("a+"))
    monkeypatch.setattr("os.fsync", unsupported)
    monkeypatch.setattr("fcntl.flock", unsupported)
    monkeypatch.setattr(lock, "SETTLE_SECONDS", 0)
