import errno
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from graphbuild.native import _io
from graphbuild.vectors.shared_file import SharedFile


def test_threads_that_write_and_threads_that_map_keep_each_others_bytes(tmp_path):
    rng = np.random.default_rng(0)
    data = np.frombuffer(rng.bytes(9_000_001), np.uint8)
    cuts = [0, *sorted(rng.integers(4_000_000, size=2000).tolist()), len(data)]
    pieces = rng.permutation(list(itertools.pairwise(cuts))).tolist()
    with SharedFile.create(tmp_path / "file", len(data)).opened() as file:

        def write(piece):
            file.write(
                piece[0], data[slice(*piece)], busy=piece[0] % 2 == 1 or piece[1] == cuts[-1]
            )

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(write, pieces))
        file.write(len(data), b"past the end", busy=True)
    assert (tmp_path / "file").read_bytes() == data.tobytes() + b"past the end"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_mapped_pages_are_let_go_at_once(tmp_path):
    with SharedFile.create(tmp_path / "file", 20 << 20).opened() as file:
        if not file.local:
            pytest.skip("this file system is not mapped")
        file.write(1000, bytes(19 << 20), busy=True)
        mapping = Path("/proc/self/smaps").read_text().split(str(tmp_path / "file"))[1]
    assert mapping.split("Rss:")[1].split()[0] == "0"


def test_a_page_that_the_file_cannot_back_is_no_crash(tmp_path):
    """As on a full disk, a store to this page would raise SIGBUS."""
    with SharedFile.create(tmp_path / "file", 1 << 20).opened() as file:
        os.truncate(tmp_path / "file", 0)
        file.write(500_000, b"data", busy=True)
    assert (tmp_path / "file").read_bytes() == bytes(500_000) + b"data"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_an_os_error():
    with open("/dev/full", "r+b") as full, pytest.raises(OSError) as caught:
        _io.SharedFile(full.fileno()).write(0, b"data")
    assert caught.value.errno == errno.ENOSPC


def test_a_file_that_is_not_known_to_be_local_is_written_without_being_readable(tmp_path):
    file = SharedFile.create(tmp_path / "file", 0)  # An empty file cannot be mapped either.
    file.write(2, np.uint8([7]))
    assert (tmp_path / "file").read_bytes() == b"\0\0\7"
    with pytest.raises(OSError):
        os.pread(file._descriptor, 1, 0)
