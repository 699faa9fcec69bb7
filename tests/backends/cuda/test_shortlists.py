"""Shortlists on the GPU: their kernels against NumPy and the CPU, and whole builds."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.gpu.idle_lists import CpuLists
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.gpu_costs import GpuCosts
from graphbuild.backends.meetings import ASKS, FRESH, LISTED, Links, Members
from graphbuild.backends.protocol import Groups, Space
from graphbuild.metrics.cosine import COSINE
from graphbuild.native._cpu import NO_ENTRY
from graphbuild.planning.leaves import Shape
from graphbuild.tuning import Tuning
from graphbuild.vectors.stack import Stack
from tests.backends.cuda.cases import units
from tests.backends.cuda.emulator import EmulatedCuda, emulated_gpu
from tests.backends.cuda.test_failing import Failing
from tests.contract.test_meetings import best, met, random_codes, random_tiles, squares
from tests.inputs import curved
from tests.search.test_leaves import check, steps

EVERY = ASKS | LISTED | FRESH


def kept_lists(gpu, codes, size, rows=None, memory=None, **ranking):
    """Empty ones on the GPU, and on the CPU."""
    count, codes = len(codes), Stack.of_array(codes)
    rows = Stack.of_array(np.ones((count, 4), np.float32) if rows is None else rows)
    groups = Groups(np.arange(count), np.array([0, count]), codes=codes)
    given = Space(rows, codes, 1.0, 0.0, COSINE), groups, Members(None, None, **ranking), size
    both = CudaBackend(gpu, memory, 16).keep_lists(*given), CpuLists(*given)
    for lists in both:
        lists.write(0, np.full((count, size), NO_ENTRY))
    return both


@pytest.mark.parametrize(("width", "size"), [(16, 8), (208, 24), (528, 72)])
def test_a_shortlist_is_the_best_of_all_that_it_met(any_gpu, width, size):
    rng = np.random.default_rng(width)
    codes, roles = random_codes(rng, count := 300, width), [ASKS, LISTED, ASKS | LISTED]
    tiles = random_tiles(rng, count, [0, 1, 2, 33, 290, 40], [*roles, ASKS | FRESH, EVERY, EVERY])
    lists, _ = kept_lists(any_gpu, codes, size)
    for _ in range(2):
        lists.meet(tiles)
        wanted = best(squares(codes, codes), met(tiles, count), size)
        assert np.array_equal(lists.read(0, count), wanted)
    assert np.array_equal(lists.take(np.array([7, 3, 7])), wanted[[7, 3, 7]])


def test_streams_that_offer_the_same_entries_at_once_lose_and_repeat_none(any_gpu):
    rng, count = np.random.default_rng(0), 64
    codes, tiles = random_codes(rng, count, 16), random_tiles(rng, count, [count], [EVERY])
    lists, _ = kept_lists(any_gpu, codes, 56)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(60):
            lists.write(0, np.full((count, 56), NO_ENTRY))
            list(pool.map(lists.meet, [tiles] * 4))
            wanted = best(squares(codes, codes), met(tiles, count), 56)
            assert np.array_equal(lists.read(0, count), wanted)


def test_an_entry_that_a_cpu_stamped_is_not_listed_twice(any_gpu):
    rng = np.random.default_rng(0)
    codes, tiles = random_codes(rng, 12, 16), random_tiles(rng, 12, [12], [EVERY])
    lists, _ = kept_lists(any_gpu, codes, 8)
    lists.write(0, best(squares(codes, codes), met(tiles, 12), 8, stamp=2))
    lists.meet(tiles)
    assert np.array_equal(lists.read(0, 12), best(squares(codes, codes), met(tiles, 12), 8))


@pytest.mark.parametrize("seed", range(4))
def test_a_local_join_is_the_cpus_with_hubs_short_lists_and_small_bands(any_gpu, seed):
    rng, count = np.random.default_rng(seed), 280
    codes = rng.integers(-20, 20, (count, 32), np.int8)
    codes[rng.integers(count, size=3)] //= 9  # Near to all others.
    lengths = {"lengths": rng.random(count, np.float32), "right_angle": 9e3} if seed % 2 else {}
    ours, true = kept_lists(any_gpu, codes, 8, memory=[None, 1 << 20][seed // 2], **lengths)
    tiles = random_tiles(rng, count, [200, *rng.integers(1, 6, 30)], [EVERY])
    rule = Links(int(rng.choice([3, 8])), 9, 90 * (seed % 2), int(rng.integers(20)), 44)
    for lists in (ours, true):
        lists.meet(tiles)
        before = lists.read(0, count).copy()
        lists.join(rule)
    assert np.array_equal(ours.read(0, count), true.read(0, count))
    assert not np.array_equal(before, true.read(0, count))


def test_only_the_best_heads_come_back_and_a_tie_is_told(any_gpu):
    rng, count, k = np.random.default_rng(0), 60, 3
    rows = rng.standard_normal((count, 9)).astype(np.float32)
    rows[40:50] = rows[30:40]
    lists, _ = kept_lists(any_gpu, random_codes(rng, count, 16), 56, rows)
    lists.meet(random_tiles(rng, count, [57], [EVERY]))
    heads = (lists.read(0, count) & 0xFFFFFFFF) >> 2
    true = np.take_along_axis(units(rows) @ units(rows).T, heads.clip(max=count - 1), axis=1)
    true = -np.sort(np.where(heads < count, -true, np.inf), axis=1)[5:]
    found, is_empty = lists.scored((5, count), 56, k), np.isinf(true[:, 0])
    assert np.allclose(found.scores, true[:, :k], atol=1e-6) and is_empty.any()
    assert (
        np.array_equal(found.tied, (true[:, k - 1] == true[:, k]) & ~is_empty) and found.tied.any()
    )
    assert (found.positions[is_empty] >= count).all()


ROWS = curved(1300, 24, 9)
LEAVES = {"k": 4, "recall": 0.97, "tuning": Tuning(leaves=True)}


@pytest.fixture
def few_pairs(monkeypatch):
    """Among so few rows the plan would be to compare all pairs."""
    all_pairs = Shape.all_pairs

    def dear(*args):
        leaves = all_pairs(*args)
        return replace(leaves, cycles=1e4 * leaves.cycles)

    monkeypatch.setattr(Shape, "all_pairs", dear)


def on_cpu(gpu):
    """The CPU with that GPU's plans, as when it has taken over."""
    backend = CpuBackend()
    backend.costs, backend.refines = GpuCosts(gpu.card), False
    return backend


@pytest.mark.parametrize(
    ("metric", "two_sets"),
    [
        ("cosine", False),
        *(
            pytest.param(*own, marks=pytest.mark.slow)
            for own in [("euclidean", True), ("euclidean", False), ("dot", False), ("dot", True)]
        ),
    ],
)
def test_a_build_gives_the_lists_that_the_cpu_finds_by_the_same_plan(
    any_gpu, build_rows, few_pairs, metric, two_sets
):
    rows = np.vstack([ROWS, ROWS[:40], np.zeros_like(ROWS[:3])])
    rows, against = (rows[::2], rows[1::2]) if two_sets else (rows, None)
    ours, true = (
        build_rows(rows, None, metric=metric, against=against, backend=backend, **LEAVES)
        for backend in (CudaBackend(any_gpu), on_cpu(any_gpu))
    )
    assert ours.manifest["plan"]["steps"] == true.manifest["plan"]["steps"]
    assert steps(ours)[0] == "Leaves" and (metric != "cosine" or "LocalJoin" in steps(ours))
    assert np.array_equal(ours.to_knn()[0], true.to_knn()[0])
    assert check(ours, rows, 4, metric, against) >= 0.95
    assert metric == "dot" or ours.manifest["candidates"] < true.manifest["candidates"]


@pytest.mark.slow
def test_wherever_the_card_fails_the_cpu_finds_the_same_lists(build_rows, few_pairs, warnings):
    def lists(card):
        backend = CudaBackend(emulated_gpu(card), falls_back=True)
        return build_rows(ROWS, None, backend=backend, threads=1, **LEAVES).to_knn()[0]

    true = lists(sound := Failing())
    for kernel in ("square_for_ranks", "link_tiles", "pick_words", "best_heads"):
        card = Failing()
        card.sound = len(sound.launches) - 1 - sound.launches[::-1].index(kernel)
        assert np.array_equal(lists(card), true)
    assert all("THE CPU TAKES OVER" in warning for warning in warnings()) and warnings()


@pytest.mark.slow
def test_a_card_with_no_room_for_the_lists_leaves_them_to_the_cpu(build_rows, few_pairs, warnings):
    gpu = emulated_gpu(card := EmulatedCuda())
    short, true = (
        build_rows(ROWS, None, backend=backend, **LEAVES).to_knn()[0]
        for backend in (CudaBackend(gpu, 400_000, 2), on_cpu(gpu))
    )
    assert np.array_equal(short, true) and "link_tiles" not in card.launches
    assert warnings() == ["The GPU is short of memory, so the CPU finds these lists."]
