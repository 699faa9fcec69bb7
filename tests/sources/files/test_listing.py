import gzip
import os
import secrets
import traceback

import numpy as np
import pytest

from graphbuild.errors import GraphBuildError
from graphbuild.sources.resolve import resolve
from graphbuild.tuning import Tuning
from tests.sources.staging import normal, refusal, staged, write
from tests.sources.writers import EVERY, tfrecord

ROWS = normal(30, 4)


def listed(inputs, root):
    return [os.path.relpath(source.name, root) for source in resolve(inputs)]


@pytest.fixture
def tree(tmp_path):
    for name in ("b", "a", "sub/c", "_tmp/d", ".hidden", "_SUCCESS", "sh [1]/e", "_kept/f"):
        write(tmp_path / name, b"")
    return tmp_path


def test_inputs_keep_their_order_and_each_is_sorted(tree):
    assert listed([tree / "sub", f"{tree}/?", tree], tree) == ["sub/c", "a", "b", "sh [1]/e"]
    assert listed(f"{tree}/**", tree) == ["a", "b", "sh [1]/e", "sub/c"]


def test_a_hidden_name_counts_only_where_it_is_spelt_out(tree):
    assert listed([f"{tree}/_k*/*", tree / ".hidden"], tree) == ["_kept/f", ".hidden"]


def test_brackets_in_the_name_of_a_folder_are_not_a_pattern(tree):
    assert listed(f"{tree}/sh [1]/*", tree) == ["sh [1]/e"]
    assert listed(f"{tree}/[ab]", tree) == ["a", "b"]


def test_links_are_followed_once(tree):
    (tree / "sub" / "up").symlink_to(tree)
    (tree / "z").symlink_to(tree / "a")
    assert listed(tree, tree) == ["a", "b", "sh [1]/e", "sub/c"]


def test_a_path_may_be_relative_at_home_a_file_url_or_not_utf8(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    path = tfrecord(tmp_path / os.fsdecode(b"caf\xe9"), range(30), ROWS)
    for inputs in (path.name, f"~/{path.name}", f"file://{path}", bytes(path), np.array(["c*"])):
        assert np.array_equal(staged(inputs).rows, ROWS)


def test_an_input_that_names_no_data_is_refused(tmp_path):
    write(tmp_path / "empty" / "_SUCCESS", b"")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("nowhere")
    assert "no such file" in refusal(tmp_path / "absent")
    assert "no data files" in refusal(tmp_path / "empty")
    assert "a pipe" in refusal(tmp_path / "pipe")
    assert "link: cannot be read" in refusal(tmp_path / "link")
    assert "not a path" in refusal("")


def test_a_file_that_changes_after_it_was_listed_is_not_read_in_part(tmp_path):
    paths = [tfrecord(tmp_path / name, range(n, n + 30), ROWS) for name, n in (("a", 0), ("b", 30))]
    sources = resolve(paths)
    os.truncate(paths[1], os.path.getsize(paths[1]) // 2)
    with pytest.raises(GraphBuildError, match="shrank"):
        staged(sources)
    paths[1].unlink()
    assert "b: cannot be read" in refusal(sources)


@pytest.fixture
def store(tmp_path):
    """The URL of `tmp_path` in a file system that quotes its login when it fails."""
    fsspec = pytest.importorskip("fsspec")
    from fsspec.implementations.local import LocalFileSystem

    secret = secrets.token_hex(8)

    class Vault(LocalFileSystem):
        protocol, cachable = "vault", False

        @classmethod
        def _strip_protocol(cls, path):
            return str(path).rpartition("@host")[2].partition("?sig")[0].rstrip("/")

        def cat_file(self, path, **range):
            if "denied" in path:
                raise PermissionError(f"me:{secret} may not read {path}?sig={secret}")
            return super().cat_file(path, **range)

    fsspec.register_implementation("vault", Vault, clobber=True)
    return f"vault://me:{secret}@host{tmp_path}", secret


@pytest.mark.parametrize("span_bytes", [200, Tuning.span_bytes])
@pytest.mark.parametrize("form", ["tfrecord", "gzip", "parquet-list", "npy", "npy-fortran"])
def test_a_url_is_read_like_a_file(form, span_bytes, store, tmp_path):
    for name, rows in (("a", range(20)), ("b", range(20, 30))):
        EVERY[form](tmp_path / name, list(rows), ROWS[rows])
    write(tmp_path / "_SUCCESS", b"done")
    for url in (store[0], f"{store[0]}/*"):
        assert (
            staged(url, tuning=Tuning(span_bytes=span_bytes)).vectors.digest
            == staged(ROWS).vectors.digest
        )


@pytest.mark.parametrize("policy", ["error", "skip"])
@pytest.mark.parametrize("name", ["absent", "denied", "text", "cut", "twice", "parquet", "npy"])
def test_no_secret_of_a_url_reaches_a_message(name, policy, store, tmp_path, caplog):
    url, secret = store
    sound = tfrecord(tmp_path / "denied", range(30), ROWS).read_bytes()
    files = {"text": b"words", "cut": gzip.compress(sound)[:-20], "twice": sound * 2}
    for other, data in (files | {"parquet": b"PAR1....", "npy": b"\x93NUMPY"}).items():
        write(tmp_path / other, data)
    try:
        staged(f"{url}/{name}?sig={secret}", on_bad_record=policy)
        shown = caplog.text
    except GraphBuildError as error:
        shown = caplog.text + "".join(traceback.format_exception(error))
    assert f"vault://host{tmp_path}/{name}" in shown
    assert secret not in shown


def test_side_files_are_left_out_and_logged_but_any_other_file_stops_the_build(tmp_path, caplog):
    tfrecord(tmp_path / "data", range(30), ROWS)
    for name in ("README.md", "LICENSE", "dataset_info.json"):
        write(tmp_path / name, b"Some words.\n")
    for inputs in (tmp_path, f"{tmp_path}/*", sorted(tmp_path.iterdir())):
        assert staged(inputs).rows.tolist() == ROWS.tolist()
    assert f"Leaving out {tmp_path}/LICENSE, {tmp_path}/README.md" in caplog.text
    for data in (b"Some words.\n", b"Some words.\nAnd 2 more.\n", b"{}", b"\x89PNG" + bytes(40)):
        assert refusal([tmp_path, write(tmp_path / "notes", data)]).startswith(f"{tmp_path}/notes")
