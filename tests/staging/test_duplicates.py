import struct

import numpy as np
import pytest

from graphbuild.native import _io
from graphbuild.sources.records.ids import Ids
from graphbuild.tuning import Tuning
from tests.sources.staging import normal, refusal, staged


@pytest.mark.parametrize("slices", [1, 3, 16])
@pytest.mark.parametrize("expected", [0, 5000])
def test_the_slices_find_exactly_the_repeated_hashes(slices, expected, tmp_path):
    rng = np.random.default_rng(0)
    pool = np.append(rng.integers(2**62, size=20_000), [0, 2**62 - 1]).astype(np.uint64) << 2
    hashes = np.concatenate([rng.choice(pool, 20_000), pool[-2:], pool[-2:]])
    hashes.tofile(tmp_path / "hashes")
    found = []
    for index in range(slices):
        seen = _io.SeenHashes(index, slices, expected)
        seen.add(
            [(str(tmp_path / "hashes"), 0, 800), (str(tmp_path / "hashes"), 800, hashes.nbytes)]
        )
        found += seen.take_repeated().tolist()
    values, counts = np.unique(hashes, return_counts=True)
    assert found == values[counts > 1].tolist()


def colliding_id(number):
    """Its fifth word cancels what its first leaves in the first lane of csrc/io/hash.hpp."""
    high, low = divmod((0x243F6A8885A308D3 ^ number) * 0x9E3779B97F4A7C15, 2**64)
    return struct.pack("<Q24xQ24x", number, high ^ low)


def test_ids_with_one_hash_are_told_apart():
    a, b, c = map(colliding_id, range(3))
    ids = Ids.of_strings([a, b, c])
    assert len(set(_io.hash_ids(ids.offsets, ids.data))) == 1
    assert staged(([a, b, c], normal(3, 2))).ids == [a, b, c]
    assert staged(([a, b, c, b], normal(4, 2)), on_duplicate_id="last").ids == [a, c, b]


@pytest.mark.parametrize("memory", [1, 1 << 30])
def test_the_first_repeat_is_named_at_any_budget(memory):
    ids = [*range(300), 123, *range(300)]
    message = refusal((ids, normal(601, 2)), memory=memory, tuning=Tuning(least_hash_bytes=2000))
    assert message.startswith(
        "the array, record 300: duplicate ID 123, also in the array, record 123."
    )


def test_one_id_in_every_row_leaves_one_node():
    rows = normal(100_000, 1)
    result = staged((np.zeros(len(rows), int), rows), on_duplicate_id="last", memory=1)
    assert (result.rows.tolist(), result.dropped["duplicate_ids"]) == ([rows[-1].tolist()], 99_999)
