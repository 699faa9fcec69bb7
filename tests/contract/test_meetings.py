"""The kernel of leaves and local joins gives each shortlist the best of what its tiles hold."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graphbuild.backends.codes import quantise
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.meetings import ASKS, FRESH, LISTED, ROLE_BITS, Meetings, Members
from graphbuild.native._cpu import NO_ENTRY


def random_codes(rng, count, width):
    """Most are as long as a code may be, and some are copies."""
    points = rng.standard_normal((count, width)) * rng.choice([3, 400 / width**0.5, 99], (count, 1))
    return quantise(points[rng.integers(count, size=count)]).codes


def squares(a, b):
    a, b = a.astype(np.float64), b.astype(np.float64)
    return (np.add.outer((a * a).sum(1), (b * b).sum(1)) - 2 * a @ b.T).astype(np.int64)


def random_tiles(rng, count, sizes, roles):
    tiles = [rng.choice(count, size, replace=False) for size in sizes]
    members = np.concatenate(tiles) << ROLE_BITS | rng.choice(roles, sum(sizes))
    return Meetings(members.astype(np.uint32), np.cumsum([0, *sizes]))


def met(tiles, count):
    pairs = np.zeros((count, count), bool)
    for own in np.split(tiles.members, tiles.starts[1:-1]):
        asks, listed, fresh = (own & role > 0 for role in (ASKS, LISTED, FRESH))
        at = np.ix_(own >> ROLE_BITS, own >> ROLE_BITS)
        pairs[at] |= np.outer(asks, listed) & np.logical_or.outer(fresh, fresh)
    return pairs & ~np.eye(count, dtype=bool)


def best(ranks, pairs, size, stamp=0):
    keys = np.where(pairs, ranks << 32 | 4 * np.arange(len(ranks)) + stamp, NO_ENTRY)
    return np.sort(keys, axis=1)[:, :size]


def listed(lists):
    pairs, (owners, places) = np.zeros((len(lists),) * 2, bool), np.nonzero(lists != NO_ENTRY)
    pairs[owners, (lists[owners, places] & 0xFFFFFFFF) >> 2] = True
    return pairs


@pytest.mark.parametrize(
    ("width", "size"), [(16, 8), (48, 16), (64, 24), (80, 32), (208, 40), (128, 72), (32, 232)]
)
def test_a_shortlist_is_the_best_of_all_that_it_met(any_backend, width, size):
    rng = np.random.default_rng(width)
    codes = random_codes(rng, count := 1300, width)
    roles = [FRESH | role for role in (ASKS, LISTED, *[ASKS | LISTED] * 12)]
    tiles = random_tiles(rng, count, [0, 1, 2, 15, 16, 17, 33, 49, 64, 65, 300, 1200, 40], roles)
    lists = np.full((count, size), NO_ENTRY)
    any_backend.meet(Members(codes, lists, stamp=6), tiles)
    assert np.array_equal(lists, best(squares(codes, codes), met(tiles, count), size, 2))
    any_backend.meet(Members(codes, again := lists.copy(), stamp=3), tiles)
    assert np.array_equal(again, lists)


def test_members_that_are_not_fresh_meet_those_that_are(any_backend):
    rng = np.random.default_rng(0)
    codes, lists = random_codes(rng, count := 1500, 32), np.full((1500, 24), NO_ENTRY)
    roles = [ASKS, ASKS | FRESH, LISTED, *[ASKS | LISTED] * 9, *[ASKS | LISTED | FRESH] * 3]
    tiles = random_tiles(rng, count, [1400, *rng.integers(1, 90, 60)], roles)
    any_backend.meet(Members(codes, lists), tiles)
    allowed = met(tiles._replace(members=tiles.members | FRESH), count)
    assert not (listed(lists) & ~allowed).any()
    assert np.array_equal(lists, best(squares(codes, codes), met(tiles, count) | listed(lists), 24))


def test_slots_and_the_rest_of_a_code_are_heeded(any_backend):
    rng = np.random.default_rng(0)
    codes, slots = random_codes(rng, 200, 48), rng.permutation(200).astype(np.int32)
    tiles = random_tiles(rng, 200, [70, 120], [ASKS | LISTED | FRESH])
    lists, rests = np.full((200, 16), NO_ENTRY), 7 * (codes[:, 47].astype(int) + 128)
    any_backend.meet(Members(codes[np.argsort(slots)], lists, slots, rest=47, rest_weight=7), tiles)
    ranks = squares(codes, codes) + np.add.outer(rests, rests)
    assert np.array_equal(lists[slots], best(ranks, met(tiles, 200), 16))


def test_under_the_inner_product_long_rows_rank_higher(any_backend):
    rng = np.random.default_rng(0)
    codes, lengths = random_codes(rng, 300, 32), (2.0 ** rng.integers(-9, 1, 300)).astype("f4")
    tiles, lists = random_tiles(rng, 300, [300], [7]), np.full((300, 200), NO_ENTRY)
    any_backend.meet(Members(codes, lists, lengths=lengths, right_angle=30_000.5), tiles)
    products = (30_000.5 - squares(codes, codes)) * lengths
    np.fill_diagonal(products, -np.inf)
    assert np.array_equal((lists & 0xFFFFFFFF) >> 2, np.argsort(-products, 1, "stable")[:, :200])


def test_leaves_are_the_same_everywhere_and_a_crowd_stays_linear(any_backend):
    rng = np.random.default_rng(0)
    codes = random_codes(rng, 3000, 32)
    codes[:2000] = codes[0]
    tiles = random_tiles(rng, 3000, [3000], [7])._replace(leaf=20, fan=2)
    lists, plain = np.full((2, 3000, 8), NO_ENTRY)
    any_backend.meet(Members(codes, lists), tiles)
    assert CpuBackend("portable").meet(Members(codes, plain), tiles) < 3000 * 150
    assert np.array_equal(lists, plain) and (lists[:2000] >> 32 == 0).all()


@pytest.mark.parametrize(("width", "count", "fan"), [(16, 1, 1), (48, 37, 6), (208, 600, 40)])
def test_the_nearest_leaders_come_in_order(any_backend, width, count, fan):
    rng = np.random.default_rng(count)
    codes, leaders = random_codes(rng, 101, width), random_codes(rng, count, width)
    codes[0] = -leaders[0]
    wanted = np.argsort(squares(codes, leaders), axis=1, kind="stable")[:, :fan]
    assert np.array_equal(any_backend.nearest_leaders(codes, leaders, fan), wanted)


@pytest.mark.parametrize("size", [24, 200])
def test_threads_that_share_shortlists_lose_no_entry(size):
    rng, backend = np.random.default_rng(0), CpuBackend()
    codes = random_codes(rng, 400, 16)
    batches = [random_tiles(rng, 400, [20] * 150, [7]) for _ in range(4)]
    wanted = best(squares(codes, codes), np.any([met(b, 400) for b in batches], axis=0), size)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(100):
            members = Members(codes, np.full((400, size), NO_ENTRY))
            list(pool.map(backend.meet, [members] * 4, batches))
            assert np.array_equal(members.lists, wanted)
