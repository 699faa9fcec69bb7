"""Memory, copies and launches, which the emulator can count."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.protocol import CellRule, Groups, KeyRule, Planes, Tiles
from graphbuild.errors import GraphBuildError
from tests.backends.cuda.cases import (
    all_pairs,
    allocations,
    assert_join_is_right,
    clustered,
    groups_of,
    joined,
    space_of,
    table,
    with_copies,
)
from tests.backends.cuda.emulator import EmulatedCuda, emulated_backend, emulated_gpu
from tests.backends.spaces import encode_small


def test_rows_codes_and_keys_each_larger_than_the_budget_stay_within_it(any_gpu, tmp_path):
    count, memory = 8000, 120_000
    space = space_of(clustered(count, 16, topics=300, spread=0.1), tmp_path)
    keys = np.random.default_rng(0).integers(9, size=(count, 8), dtype=np.uint32)
    rule = KeyRule(table(keys, tmp_path / "keys"), 1, 3)
    assert min(space.rows.nbytes, space.codes.nbytes, rule.keys.nbytes) > memory
    tiles = all_pairs(groups_of([32] * 250), 0.97, rule=rule, step=83)
    backend = CudaBackend(any_gpu, memory, threads=1)
    with allocations(any_gpu) as held:
        assert assert_join_is_right(backend, space, tiles) > 500
        backend.hash_rows(clustered(count, 16), Planes(np.ones((3, 9, 16)), np.zeros((3, 9))))
        for some in (keys, keys[:1000]):
            assert np.array_equal(backend.bucket(some)[0], np.lexsort(some.T[::-1]))
    assert memory / 2 < max(held) <= memory


def test_a_giant_bucket_comes_in_bounded_batches_within_the_budget(any_gpu, tmp_path):
    space, memory = space_of(np.ones((200, 4), np.float32), tmp_path), 1 << 19
    backend, tiles = CudaBackend(any_gpu, memory, threads=1), all_pairs(groups_of([200]), 1.0)
    with allocations(any_gpu) as held:
        sizes = [len(batch.src) for batch in backend.join(space, tiles, {})]
    assert sum(sizes) == 200 * 199 // 2 and len(sizes) > 1
    assert max(held) <= memory


def test_one_thread_computes_while_another_waits_for_its_copy(tmp_path):
    space, tiles = space_of(clustered(100, 8), tmp_path), all_pairs(groups_of([100]), 0.8)
    backend = emulated_backend()
    cuda, copying, computed = backend.gpu.cuda, threading.Event(), threading.Event()
    synchronize = cuda.eventSynchronize

    def slow_copy(stream):
        if cuda.launches[-1:] == ["pack_runs"] and not copying.is_set():
            copying.set()
            assert computed.wait(60)
        synchronize(stream)

    cuda.eventSynchronize = slow_copy
    with ThreadPoolExecutor(1) as pool:
        held_up = pool.submit(joined, backend, space, tiles)
        assert copying.wait(60)
        edges = joined(backend, space, tiles)
        computed.set()
        assert held_up.result() == edges != []


def test_a_second_task_uploads_neither_rows_nor_codes_again(tmp_path):
    space = space_of(clustered(2000, 16), tmp_path)
    right = with_copies(groups_of([1, 999, 1000]), space, tmp_path)
    left = Groups(right.nodes[:1], right.starts[:2])
    tiles, backend = Tiles(left, right, np.array([1]), np.array([3]), 0.999), emulated_backend()
    joined(backend, space, tiles)
    first = backend.gpu.cuda.copied
    joined(backend, space, replace(tiles))
    assert backend.gpu.cuda.copied - first < 1000 < space.rows.nbytes < first


def test_the_same_groups_in_another_space_use_that_spaces_codes(tmp_path):
    backend, tiles = emulated_backend(), all_pairs(groups_of([600]), 0.93)
    for seed in range(2):
        (tmp_path / str(seed)).mkdir()
        space = space_of(clustered(600, 16, seed=seed), tmp_path / str(seed))
        assert assert_join_is_right(backend, space, tiles)


def test_memory_is_given_back_when_the_builds_back_end_is_gone(tmp_path):
    backend = emulated_backend()
    cuda, space = backend.gpu.cuda, space_of(clustered(600, 16), tmp_path)
    thread = threading.Thread(
        target=joined, args=(backend, space, all_pairs(groups_of([600]), 0.95))
    )
    thread.start()
    thread.join()
    assert cuda.used > 0
    del backend, thread
    assert cuda.used == 0


def test_calls_that_name_no_table_share_one_stream():
    backend, codes = emulated_backend(), np.eye(16, dtype=np.int8)
    with allocations(backend.gpu) as held:
        for _ in range(5):
            assert backend.assign_cells(codes, codes).tolist() == list(range(16))
    assert len(held) == 1


def test_a_new_table_at_an_old_ones_path_is_uploaded_and_takes_its_room(tmp_path):
    backend, used = emulated_backend(), set()
    for seed in range(3):
        space = space_of(clustered(300, 16, seed=seed), tmp_path)
        assert assert_join_is_right(backend, space, all_pairs(groups_of([300]), 0.9))
        del space
        gc.collect()
        used.add(backend.gpu.cuda.used)
    assert len(used) == 1


def test_thousands_of_tiny_buckets_are_one_launch_of_each_kernel(tmp_path):
    space, groups = space_of(clustered(5000, 8), tmp_path), groups_of([2, 3] * 1000)
    tiles = Tiles(groups, groups, np.arange(2000), np.arange(2000) + 1, 0.8)
    backend = emulated_backend()
    assert assert_join_is_right(backend, space, tiles)
    launches = backend.gpu.cuda.launches
    assert launches.count("filter_32") == launches.count("cosine_pairs_float32") == 1


@pytest.mark.parametrize("memory", [10_000, 100_000])
def test_a_pass_that_overflows_is_run_again_and_loses_no_pair(tmp_path, memory):
    space, tiles = space_of(clustered(300, 8), tmp_path), all_pairs(groups_of([200, 100]), 0.8)
    backend = emulated_backend(memory, threads=1)
    assert assert_join_is_right(backend, space, tiles) > 4000
    launches = backend.gpu.cuda.launches
    assert launches.count("filter_32") > launches.count("count_by_word") > 1


def test_any_order_of_warps_and_lanes_gives_the_same_edges_in_the_same_order(tmp_path):
    space = space_of(clustered(300, 8), tmp_path)
    rule = CellRule(space.codes.read(0, 3), -1, 2**20)
    tiles = all_pairs(groups_of([150, 80, 70]), 0.85, rule=rule)
    first, *others = (joined(emulated_backend(seed=seed), space, tiles) for seed in range(4))
    assert first and others == [first] * 3


def test_rows_go_to_the_gpu_once_for_their_codes_and_the_join(tmp_path):
    backend, rows = emulated_backend(), table(clustered(300, 400), tmp_path / "rows")
    space = encode_small(rows, tmp_path, backend=backend)
    assert assert_join_is_right(backend, space, all_pairs(groups_of([300]), 0.86))
    assert backend.gpu.cuda.launches.count("scale_float32") == 1


def test_cells_that_are_far_apart_never_reach_the_filter(tmp_path):
    rows = np.repeat(np.eye(2, 8, dtype=np.float32), 50, axis=0) + clustered(100, 8) / 50
    space = space_of(rows, tmp_path)
    groups = Groups(np.arange(100), np.array([0, 50, 100]), np.arange(2, dtype=np.int32))
    rule = CellRule(space.codes.take(np.array([0, 50])), -1, space.limit(0.9))
    backend = emulated_backend()
    assert not joined(backend, space, Tiles(groups, groups, *np.array([[1, 2], [2, 2]]), 0.9, rule))
    assert "trim" in backend.gpu.cuda.launches and "filter_32" not in backend.gpu.cuda.launches


def test_rows_are_streamed_if_another_process_took_their_room(tmp_path):
    backend = emulated_backend(16 << 20)
    backend.gpu.cuda.free_bytes = 300_000
    space = space_of(clustered(400, 200), tmp_path)
    assert assert_join_is_right(backend, space, all_pairs(groups_of([40, 60]), 0.83))


def test_a_full_device_is_a_clear_error():
    backend = emulated_backend()
    backend.gpu.cuda.free_bytes = 0
    with pytest.raises(GraphBuildError, match=r"ran out of memory.*--device cpu"):
        backend.bucket(np.zeros((5, 1), np.uint32))


def test_any_thread_can_use_either_of_two_devices_and_keeps_its_own_current(tmp_path):
    cuda = EmulatedCuda()
    cuda.setDevice(7)
    mine = cuda.ctxGetCurrent()
    backends = [CudaBackend(emulated_gpu(cuda, index)) for index in range(2)]
    space, tiles = space_of(clustered(60, 8), tmp_path), all_pairs(groups_of([60]), 0.8)
    with ThreadPoolExecutor(1) as pool:
        assert all(pool.map(lambda b: assert_join_is_right(b, space, tiles), backends * 2))
    assert all(assert_join_is_right(backend, space, tiles) for backend in backends)
    assert cuda.ctxGetCurrent() == mine
