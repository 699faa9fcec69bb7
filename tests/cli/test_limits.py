"""A machine that lacks memory, threads, disk or stderr gets a message that says so."""

import errno
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import threadpoolctl

from graphbuild.execute.blas import single_threaded_blas
from tests.execute.builds import clustered

BUILD = "build rows.parquet --threshold 0.9"
WRITERS = [f"{BUILD} -o out", f"{BUILD} -o out.tsv", "export graph --format csr -o out"]
WRITERS += ["export graph --format tsv -o out", "groups graph -o out", "report graph -o out"]
WRITERS += ["dedup graph -o out", "dedup rows.parquet --threshold 0.9 -o out"]


@pytest.fixture
def graph(cli):
    rows = clustered(300)
    pq.write_table(pa.table({"id": np.arange(300), "embedding": list(rows)}), "rows.parquet")
    assert cli(f"{BUILD} -o graph").status == 0


def failed(ran, cause, status=1):
    assert ran.status == status and cause in ran.err and not ran.out, ran
    assert sorted(os.listdir()) == ["graph", "rows.parquet"]
    return True


@pytest.mark.parametrize(
    "error",
    [
        pa.ArrowMemoryError("malloc of size 64 failed"),
        OSError("Couldn't deserialize thrift: std::bad_alloc"),
        OSError("ZSTD decompression failed: Allocation error : not enough memory"),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "line", [f"{BUILD} --on-bad-record skip -o out", "groups graph -o out", "verify graph"]
)
def test_a_failed_allocation_is_not_called_damage(cli, graph, monkeypatch, line, error):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", fail)
    assert failed(cli(line), "out of memory")


@pytest.mark.parametrize("line", WRITERS)
def test_a_thread_that_cannot_start_is_one_message(cli, graph, monkeypatch, line):
    def fail(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", fail)
    assert failed(cli(line), "thread could not be started")


@pytest.mark.parametrize("line", WRITERS)
def test_a_disk_that_is_full_from_any_moment_is_named_and_leaves_nothing(
    cli, graph, monkeypatch, line
):
    """The first few folders and files are made, and then there is no room for another."""

    def limit(owner, name, makes):
        def limited(path, *arguments, **options):
            if makes(*arguments) and "out" in str(path) and not os.path.exists(path):
                if not room:
                    raise OSError(errno.ENOSPC, "No space left on device")
                room.pop()
            return plain(path, *arguments, **options)

        plain = getattr(owner, name)
        monkeypatch.setattr(owner, name, limited)

    limit(Path, "mkdir", lambda *_: True)
    limit(os, "open", lambda flags, *_: flags & os.O_CREAT)
    limit(Path, "write_bytes", lambda *_: True)
    for count in range(7):
        room = [None] * count
        ran = cli(line.replace("-o ", f"-o {Path.cwd()}/"))
        assert failed(ran, "No space left") and "cannot write there" not in ran.err


@pytest.mark.parametrize(
    "line", [f"{BUILD} -o out", "groups graph -o out", "plan rows.parquet --threshold 0.9"]
)
def test_a_read_only_scratch_folder_is_blamed_and_not_the_output(cli, graph, monkeypatch, line):
    def mkdir(path, *arguments, plain=Path.mkdir, **options):
        if "frozen" in str(path):
            raise OSError(errno.EROFS, "Read-only file system")
        plain(path, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", mkdir)
    assert failed(cli(f"{line} --scratch frozen"), "frozen: cannot make a scratch folder", 2)


@pytest.mark.parametrize(
    ("line", "status", "lines"),
    [
        (f"graphbuild {BUILD} -o out --json", 0, 1),
        ("graphbuild info none", 2, 0),
        ("graphbuild.nsl", 2, 0),
    ],
)
def test_with_stderr_closed_stdout_holds_the_result_alone(graph, line, status, lines):
    command = ["sh", "-c", f'exec "$0" -m {line} 2>&-', sys.executable]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stdout.splitlines())) == (status, lines)


def test_blas_gets_its_threads_back_when_the_last_of_two_builds_ends():
    def threads():
        return {
            pool["num_threads"]
            for pool in threadpoolctl.threadpool_info()
            if pool["user_api"] == "blas"
        }

    with threadpoolctl.threadpool_limits(2, "blas"):
        before, first, second = threads(), single_threaded_blas(), single_threaded_blas()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == before != {1}
