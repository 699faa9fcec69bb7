"""An export that is stopped at any step loses no output, and the same command finishes it."""

import itertools
import os
import shutil
import signal

import numpy as np
import pytest

from graphbuild import InputError
from graphbuild.config import Settings
from graphbuild.export.output import ExportOutput
from graphbuild.export.target import FolderContents
from graphbuild.pipeline.tsv_writer import TsvWriter
from graphbuild.vectors.table import Table
from tests.graph.stored import begun, edges_of, listing, vectors_for
from tests.stopping import killed_at

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def a_file(out, text, overwrite):
    with ExportOutput(out, Settings(overwrite=overwrite)) as output:
        with output.create() as file:
            file.write(text)
        output.publish()


def a_folder(out, text, overwrite):
    with ExportOutput(
        out,
        Settings(overwrite=overwrite),
        contents=FolderContents("a|old|new|mark", "mark", ("mark",)),
    ) as output:
        for name in ("mark", "a", text.decode()):
            with output.create(output.draft / name) as file:
                file.write(text)
        output.publish()


def the_current_folder(out, text, overwrite):
    out.mkdir(exist_ok=True)
    os.chdir(out)
    a_folder(out, text, overwrite)


def a_tsv_build(out, text, overwrite):
    with TsvWriter(out, Settings(overwrite=overwrite, threads=1)) as writer:
        vectors = vectors_for(writer, [text.decode(), "other"])
        Table.create(vectors.rows.path, np.float32, 2, 1).write(0, np.ones(2))
        parts = begun(writer, vectors).parts()
        done = parts.finished() or {"t": parts.write("t", [edges_of((0, 1, 1.0))], {})}
        writer.commit(vectors, parts, done, {})


def whole(out):
    """What a reader would take for the output."""
    if not out.is_dir():
        return out.read_bytes() if out.exists() else None
    files = {name: data for name, data in listing(out).items() if not name.startswith(".partial")}
    return files if "mark" in files else None


@pytest.mark.parametrize("replacing", [False, True], ids=["new", "replacing"])
@pytest.mark.parametrize(
    "stop",
    [pytest.param(signal.SIGKILL, marks=pytest.mark.slow), signal.SIGINT],
    ids=["kill", "Ctrl-C"],
)
@pytest.mark.parametrize(
    "write",
    [a_file, a_folder, the_current_folder, pytest.param(a_tsv_build, marks=pytest.mark.slow)],
)
def test_the_same_command_finishes_after_a_stop_at_any_step(
    tmp_path, monkeypatch, write, stop, replacing
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # No power is cut, and it is slow.
    write(tmp_path / "old", b"old", False)
    write(tmp_path / "new", b"new", False)
    old, new, home = whole(tmp_path / "old"), whole(tmp_path / "new"), tmp_path / "home"
    out, seen = home / "out", []
    for step in itertools.count():
        os.chdir(tmp_path)
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        if replacing:
            write(out, b"old", False)
        if not killed_at(step, lambda: write(out, b"new", replacing), stop):
            break
        seen.append(left := whole(out))
        assert left in (old, new, None)
        if replacing and left is None:
            assert stop == signal.SIGKILL, "Ctrl-C left neither output in place"
            with ExportOutput(out, Settings(overwrite=True), contents=FolderContents(".*")):
                pass  # Even a run that writes nothing brings the finished output back.
            assert whole(out) == new
        if replacing or left != new or any(home.rglob("*.partial")):
            write(out, b"new", replacing)
        assert (
            whole(out) == new and os.listdir(home) == ["out"] and not any(home.rglob("*.partial"))
        )
    assert new in seen and (old if replacing else None) in seen


def test_where_nothing_can_be_renamed_a_kill_loses_neither_output(tmp_path, mounted):
    out, contents = tmp_path / "out", FolderContents(".*")
    for step in itertools.count():
        a_folder(out, b"old", True)
        if not killed_at(step, lambda: a_folder(out, b"new", True)):
            break
        with ExportOutput(out, Settings(overwrite=True), contents=contents):
            pass
        files = whole(out)
        assert len(files) == 3 and len(set(files.values())) == 1
    assert step > 20


def test_what_a_stopped_export_left_is_no_leave_to_replace_another_file(tmp_path):
    (tmp_path / "out.partial").mkdir()
    (tmp_path / "out").write_bytes(b"own")
    with pytest.raises(InputError, match="already exists"):
        a_file(tmp_path / "out", b"new", overwrite=False)
    assert listing(tmp_path) == {"out": b"own"}
