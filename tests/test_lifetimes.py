"""Threads share one copy of a lazy value, and a native object keeps what it points at."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graphbuild.backends.cpu import instruction_sets
from graphbuild.backends.protocol import Groups, Tiles
from graphbuild.lazy import lazy
from graphbuild.native import _cpu, _io
from graphbuild.vectors.table import Table
from tests import oracle
from tests.backends.cuda.emulator import EmulatedCuda, emulated_gpu
from tests.backends.spaces import encode_small

ROWS = np.random.default_rng(0).standard_normal((300, 8), np.float32)


def table(path, resident):
    made = Table.create(path, np.float32, *ROWS.shape)
    made.write(0, ROWS)
    return made.held(resident)


def at_once(ask, threads=8):
    gate = threading.Barrier(threads)
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda _: (gate.wait(), ask())[1], range(threads)))


def test_threads_that_ask_at_once_get_one_value():
    made = []

    class Slow:
        @lazy
        def value(self):
            made.append(self)
            time.sleep(0.02)
            return object()

    first, second = Slow(), Slow()
    assert set(at_once(lambda: first.value)) == {first.value} != {second.value}
    assert made == [first, second]


def test_threads_share_one_mapping_of_a_table(tmp_path):
    for _ in range(50):
        rows = table(tmp_path / "rows", resident=True)
        assert len(set(at_once(lambda rows=rows: rows.native))) == 1


@pytest.mark.parametrize("resident", [False, True])
def test_a_native_table_outlives_the_table_that_made_it(tmp_path, resident):
    native, taken = table(tmp_path / "rows", resident).native, np.empty_like(ROWS)
    gc.collect()
    native.take(np.arange(len(ROWS)), taken.view(np.uint8))
    assert np.array_equal(taken, ROWS)


def test_a_join_keeps_its_tiles_while_it_runs_and_no_longer(tmp_path):
    space = encode_small(table(tmp_path / "rows", resident=True), tmp_path)
    groups = Groups(np.arange(len(ROWS)), np.array([0, len(ROWS)]))
    tiles = Tiles(groups, groups, np.array([0]), np.array([1]), 0.7)
    join, held = _cpu.Join(instruction_sets()[0]), [weakref.ref(space), weakref.ref(tiles)]
    join.start(space, tiles)
    del space, groups, tiles
    assert all(reference() for reference in held)

    size, state, count = ROWS.size**2, None, 0
    batch = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    while state != _cpu.State.ENDED:
        state, count = join.advance(*batch, count)
    assert 2 * count == oracle.reaching(oracle.cosines(ROWS), 0.7).sum() > 0
    assert not any(reference() for reference in held)
    with pytest.raises(RuntimeError, match="not running"):
        join.advance(*batch, 0)


def test_a_shared_file_never_writes_to_the_next_owner_of_its_descriptor(tmp_path):
    with open(tmp_path / "ours", "wb") as file:
        shared = _io.SharedFile(file.fileno())
    with open(tmp_path / "theirs", "wb"):
        shared.write(0, b"data")
    assert [(tmp_path / name).read_bytes() for name in ("ours", "theirs")] == [b"data", b""]


def test_an_array_over_pinned_memory_keeps_it_allocated():
    buffer = emulated_gpu(EmulatedCuda()).pin(64)
    array, memory = buffer.on_host(), weakref.ref(buffer.owner)
    del buffer
    assert memory()
    del array
    assert not memory()
