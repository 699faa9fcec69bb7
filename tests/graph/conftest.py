import builtins
import errno
import os

import pytest

from graphbuild.graph import lock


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
