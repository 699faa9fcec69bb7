import numpy as np
import pytest

from graphbuild.native import _io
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


def test_ids_with_one_hash_are_told_apart(monkeypatch):
    monkeypatch.setattr(_io, "hash_ids", lambda offsets, _: np.zeros(len(offsets) - 1, np.uint64))
    assert staged((list("abc"), normal(3, 2))).ids == list("abc")
    assert staged((list("abcb"), normal(4, 2)), on_duplicate_id="last").ids == list("acb")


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
