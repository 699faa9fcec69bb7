"""Only one build writes an output, also where a file lock reaches one machine alone."""

import pytest

from graphbuild import GraphBuildError
from graphbuild.storage import lock, open_folder


def test_a_second_build_is_refused_though_its_file_lock_succeeds(tmp_path, monkeypatch):
    monkeypatch.setattr(lock.FileLock, "acquire", lambda *_, **__: None)
    first = lock.Lock(open_folder(tmp_path), 0.05)
    with pytest.raises(GraphBuildError, match="another build"):
        lock.Lock(open_folder(tmp_path), 0.5)
    first.check()
    first.release(remove=True)
    lock.Lock(open_folder(tmp_path), 0.5).release(remove=True)
    assert not list(tmp_path.iterdir())
