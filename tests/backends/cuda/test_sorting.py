import numpy as np
import pytest


@pytest.mark.parametrize(
    ("count", "words", "values"),
    [
        (0, 1, 2),
        (1, 1, 2),
        (33, 1, 1),
        (1024, 1, 2**9),
        (1025, 1, 2**32),
        (900, 8, 2),
        (5000, 2, 70),
    ],
)
def test_buckets_are_a_stable_sort_and_its_runs(cuda, count, words, values):
    keys = np.random.default_rng(0).integers(values, size=(count, words), dtype=np.uint32)
    order, starts = cuda.bucket(keys)
    assert order.dtype == starts.dtype == np.int64
    assert order.tolist() == sorted(range(count), key=keys.tolist().__getitem__)
    sizes = np.unique(keys, axis=0, return_counts=True)[1]
    assert starts.tolist() == [0, *np.cumsum(sizes)]


def test_one_round_can_be_sorted_straight_from_the_keys_of_all(cuda):
    keys = np.random.default_rng(0).integers(2**32, size=(300, 4, 2), dtype=np.uint32)[:, 1]
    assert np.array_equal(cuda.bucket(keys)[0], np.lexsort(keys.T[::-1]))
