"""Only one build writes an output, also where a file lock reaches one machine alone."""

import pytest

from graphbuild import GraphBuildError
from graphbuild.storage import lock, open_folder
from graphbuild.storage.folder import WORK


def test_a_second_build_is_refused_though_its_file_lock_succeeds(tmp_path):
    first = lock.Lock(open_folder(tmp_path), 0.05)
    (tmp_path / WORK / lock.LOCK).unlink()  # Its lock no longer reaches the next build.
    with pytest.raises(GraphBuildError, match=r"another build \(process"):
        lock.Lock(open_folder(tmp_path), 0.5)
    first.check()
    first.release(remove=True)
    lock.Lock(open_folder(tmp_path), 0.5).release(remove=True)
    assert not list(tmp_path.iterdir())
